import compart


@compart.patch
def adler32(*_):
    return 5
