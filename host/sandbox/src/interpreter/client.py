"""KERNEL_SOURCE create|list|restart|remove|run ID: one call to a sandbox's Python kernels.

A context is a file that holds its folder, and a kernel that listens under its id. A file with no
kernel is a context that has lost its state. `run` prints the lines that kernels.rs reads.
"""

from __future__ import annotations

import array
import binascii
import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import time

DIED, WAS_DEAD, UNKNOWN = 10, 11, 12
SHARED = "shared"
RECORDS = "/tmp/.sandplug-contexts"
PIPE_BYTES = 1 << 20
STDIN = 0


class Context:
    def __init__(self, name: str) -> None:
        self.address = f"\0sandplug-kernel-{name}"
        self.record = f"{RECORDS}/{name}"

    def exists(self) -> bool:
        return os.path.exists(self.record)

    def folder(self) -> str:
        with open(self.record, encoding="utf-8", errors="replace") as record:
            return record.read()

    def connect(self) -> socket.socket | None:
        link = socket.socket(socket.AF_UNIX)
        return None if link.connect_ex(self.address) else link

    def start(self, folder: str) -> None:
        """The kernel leaves our family, so that nothing which is sent to us reaches it."""
        import subprocess

        argv = [sys.executable, "-c", sys.argv[1], self.address[1:], folder]
        nothing = subprocess.DEVNULL
        subprocess.run(argv, stdin=nothing, stdout=nothing, start_new_session=True, check=True)
        with open(self.record, "w", encoding="utf-8", errors="replace") as record:
            record.write(folder)

    def stop(self) -> None:
        while link := self.connect():
            send_signal(link, signal.SIGKILL)
            link.close()
            time.sleep(0.01)

    def restart(self) -> None:
        self.stop()
        self.start(self.folder())


def kernel_of(link: socket.socket) -> int:
    pid, _, _ = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(pid)


def send_signal(link: socket.socket, number: int) -> None:
    """To the kernel, and to what its cells have started."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(os.getpgid(kernel_of(link)), number)


def emit(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def drain(pipes: dict[int, bytes]) -> None:
    for pipe, name in pipes.items():
        with contextlib.suppress(BlockingIOError):
            if data := os.read(pipe, PIPE_BYTES):
                emit(b'{"%s":"%s"}\n' % (name, binascii.b2a_base64(data, newline=False)))


def relay(link: socket.socket, request: bytes) -> bool:
    """Runs a cell in its turn. Returns whether the kernel has come through it."""
    if STDIN in select.select([link.fileno(), STDIN], [], [])[0]:
        return True
    _, rights, _, _ = link.recvmsg(1, socket.CMSG_SPACE(8))
    if not rights:
        return False
    pipes = dict(zip(array.array("i", rights[0][2]), (b"stdout", b"stderr")))
    link.sendall(request)
    messages = link.makefile("rb")
    watched, deadline = [link.fileno(), *pipes], None
    while deadline is None or time.monotonic() < deadline:
        ready, _, _ = select.select(watched, [], [], deadline and 0.1)
        drain(pipes)
        if link.fileno() in ready:
            # The kernel waits for an answer to each line, which keeps lines and output in order.
            line = messages.readline()
            if line == b"ended\n" or not line.endswith(b"\n"):
                return line == b"ended\n"
            if line == b"started\n":
                watched.append(STDIN)
            else:
                emit(line)
            link.sendall(b".")
        if STDIN in ready:
            watched.remove(STDIN)
            send_signal(link, signal.SIGINT)
            deadline = time.monotonic() + json.loads(request)["grace"]
    return False


def run(context: Context, link: socket.socket, lock: int) -> int:
    request = sys.stdin.buffer.readline()
    fcntl.flock(lock, fcntl.LOCK_UN)
    with contextlib.suppress(ConnectionError):
        if relay(link, request):
            return 0
    fcntl.flock(lock, fcntl.LOCK_EX)
    # A restart may be what ended it.
    send_signal(link, signal.SIGKILL)
    # A dying kernel may close its links before it stops listening.
    other = context.connect()
    if other and kernel_of(other) == kernel_of(link):
        context.restart()
    elif context.exists() and not other:
        context.start(context.folder())
    return DIED


def main(verb: str, name: str) -> int:
    os.makedirs(RECORDS, exist_ok=True)
    lock = os.open(RECORDS, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if verb == "list":
        print(json.dumps([[it, Context(it).folder()] for it in sorted(os.listdir(RECORDS))]))
        return 0
    if verb == "create":
        name = os.urandom(8).hex()
        print(name, end="")
    context = Context(name)
    if not context.exists():
        if verb != "create" and (verb, name) != ("run", SHARED):
            return 0 if verb == "remove" else UNKNOWN
        context.start(os.getcwd())
    if verb == "restart":
        context.restart()
    elif verb == "remove":
        context.stop()
        os.remove(context.record)
    elif verb == "run":
        if link := context.connect():
            return run(context, link, lock)
        context.restart()
        return WAS_DEAD
    return 0


sys.exit(main(*sys.argv[2:]))
