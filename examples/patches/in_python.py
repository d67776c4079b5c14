"""Stops a decompression bomb, with no compiler."""

from collections.abc import Callable

import compart

Z_DATA_ERROR = -3


@compart.patch
def inflate(next: Callable[..., int], stream: compart.Struct, flush: int) -> int:
    result = next(stream, flush)
    if stream.total_out > max(10_000, 100 * stream.total_in):
        stream.msg = b"this looks like a bomb"
        return Z_DATA_ERROR
    return result
