"""The `sandplug` command, which the native module holds."""

import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _native

# With `-I -S`, nothing of the user's can print into the compiler's output.
_RUN_NATIVE_ALONE = (
    "import sys; sys.path.append(sys.argv[1]); import _native; "
    "_native.run_command(sys.argv[2:], [])"
)


def main() -> NoReturn:
    """Hands this process over to the command, which ends it."""
    # The command has its own handler, and Python's could never run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    folder = str(Path(_native.__file__).parent)
    _native.run_command(sys.argv[1:], [sys.executable, "-I", "-S", "-c", _RUN_NATIVE_ALONE, folder])
