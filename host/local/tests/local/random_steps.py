"""Changes a tree at random, and describes it. The arguments: seed, steps, whether with times."""

import os
import random
import shutil
import stat
import sys
from pathlib import Path

TOPS = ["/home/user", "/home/user", "/home/user", "/tmp", "/var/cache", "/usr/local/share/t"]
pick = random.Random(int(sys.argv[1])).choice


def place() -> Path:
    return Path(pick(TOPS), *(pick("abc") for _ in range(pick([1, 1, 2, 3]))))


def append(path: Path, _: Path) -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
    with os.fdopen(os.open(path, flags), "wb") as file:
        file.write(bytes(path))


STEPS = [
    append,
    append,
    os.rename,
    os.rename,
    os.link,
    os.symlink,
    lambda path, _: path.mkdir(parents=True),
    lambda path, _: path.mkdir(parents=True),
    lambda path, _: path.unlink(),
    lambda path, _: path.rmdir(),
    lambda path, _: stat.S_ISDIR(os.lstat(path).st_mode) and shutil.rmtree(path),
    lambda path, _: path.chmod(pick([0o700, 0o755, 0o2750, 0o1777])),
    lambda path, value: os.setxattr(path, "user.a", bytes(value)),
    lambda path, _: os.truncate(path, pick([0, 5, 1 << 20])),
    lambda path, _: os.utime(path, ns=(1, 2), follow_symlinks=False),
    lambda path, _: pick(range(4)) or os.mkfifo(path),
]


def describe(path: Path, first_names: dict) -> None:
    found = os.lstat(path)
    facts = [path, oct(found.st_mode), found.st_nlink, found.st_uid, found.st_dev == HOME_DEVICE]
    facts.append(first_names.setdefault((found.st_dev, found.st_ino), path))
    if sys.argv[3] == "true":
        facts += [found.st_mtime_ns, facts[-1] == path and found.st_atime_ns]
    if stat.S_ISLNK(found.st_mode):
        facts.append(path.readlink())
    elif stat.S_ISREG(found.st_mode):
        with path.open("rb") as file:
            facts += [found.st_size, file.read().strip(b"\0")[:200]]
    names = os.listxattr(path, follow_symlinks=False)
    print(facts, [os.getxattr(path, name) for name in names if name.startswith("user.")])
    if stat.S_ISDIR(found.st_mode):
        for entry in sorted(path.iterdir()):
            describe(entry, first_names)


HOME_DEVICE = Path("/home/user").stat().st_dev
Path(TOPS[-1]).mkdir(exist_ok=True)
for _ in range(int(sys.argv[2])):
    try:
        pick(STEPS)(place(), place())
        print(end="0 ")
    except OSError as error:
        print(error.errno, end=" ")
seen = {}
for top in sorted(set(TOPS)):
    for entry in sorted(Path(top).iterdir()):
        describe(entry, seen)
