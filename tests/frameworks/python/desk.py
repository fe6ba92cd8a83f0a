"""The folder that `host/cli/tests/cli/frameworks.rs` runs these tests in."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

SANDPLUG = os.environ["SANDPLUG"]
SLEEPER = f"sleep 600.{os.getpid()}"


def sandboxes():
    return json.loads(subprocess.check_output([SANDPLUG, "sandbox", "list", "--json"]))


def sleeper_runs():
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (path / "cmdline").read_bytes() == SLEEPER.replace(" ", "\0").encode() + b"\0":
                return True
    return False


def eventually(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def steps(*kinds):
    return {"steps": [{"do": kind, "text": kind} for kind in kinds]}
