"""Usage: seeds.py BUILD_FOLDER NAME FOLDER. Writes a fuzzer's first inputs, from the function that has its name."""

import json
import sys
from pathlib import Path


def elf_files(build):
    return [(build / f"tests/fuzz/lib{each}_seed.so").read_bytes() for each in ("wrapped", "unwrapped")]


def request(command, file=b"", **fields):
    return (
        json.dumps({"version": 1, "command": command, "name": "fix", "size": len(file), **fields}).encode()
        + b"\n"
        + file
    )


def folder(files):
    return b"".join(b"%s\0%d\0%s" % (name.encode(), len(content), content) for name, content in files.items())


def control_requests(build):
    signature = {
        "format": 1,
        "name": "fix",
        "sha256": "ab" * 32,
        "expires": 0,
        "key": "cd" * 32,
        "signature": "ef" * 64,
    }
    manifest = {"format": 1, "library": "zlib", "only": ["crc32"], "selective": True}
    variants = {
        "libz.so.1": elf_files(build)[0],
        "runtime-undefined": b"\x7fELF",
        "variants.json": json.dumps(manifest).encode(),
    }
    return [
        request("status"),
        request("undo", change=2**63),
        request(
            "apply-python", b"import compart\n", name="caf\u00e9", signature=json.dumps(signature), deadline=0, change=0
        ),
        request("upgrade", b"\x7fELF", library="zlib", only=["crc32", "adler32"], deadline=1000),
        request("harden", folder(variants), library="zlib", selective=False),
    ]


def helper_replies(build):
    return [each.read_bytes() for each in sorted((Path(__file__).parent / "helper_replies/seeds").iterdir())]


if __name__ == "__main__":
    build, name, seeds = sys.argv[1:]
    for index, each in enumerate(globals()[name](Path(build))):
        (Path(seeds) / f"seed-{index}").write_bytes(each)
