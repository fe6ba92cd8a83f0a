"""Python's part of `tests/bench/src/transfer.rs`: SANDBOX."""

import sys
from time import perf_counter

from sandplug import Host

sandbox = Host().open_sandbox(sys.argv[1])
piece = b"\7" * 2**20
content = piece * 256


def whole():
    sandbox.write("big", content)
    return len(sandbox.read("big"))


def streamed():
    with sandbox.write_stream("big") as writer:
        for _ in range(256):
            writer.write(piece)
    return sum(map(len, sandbox.read_stream("big")))


for way in sys.stdin:
    started = perf_counter()
    assert {"whole": whole, "streamed": streamed}[way.strip()]() == len(content)
    print(perf_counter() - started, flush=True)
