"""Starts the programs in the dnncuda package. They must work where importing that package fails."""

import os
import sys
from pathlib import Path
from typing import NoReturn


def _start(name: str) -> NoReturn:
    program = Path(__file__).parent.parent / "dnncuda" / "bin" / name
    os.execv(program, [name, *sys.argv[1:]])


def check() -> NoReturn:
    _start("dnncuda-check")


def run() -> NoReturn:
    # A script is to run under this Python, even if its environment is not active.
    if any(word.endswith(".py") for word in sys.argv[1:]):
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    _start("dnncuda-run")
