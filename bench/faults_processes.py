"""The fault campaign's commands, each under a deadline, and all that they start."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp
from typing import TypeVar

import psutil

from reeds_ros.replay.programs.launching import APART

DEADLINE_S = 300.0
_PR_SET_CHILD_SUBREAPER = 36

Found = TypeVar("Found")


class WrongError(Exception):
    """Something is lost, or is not as it would have been without the fault."""


class HungError(Exception):
    pass


class LeftRunningError(Exception):
    pass


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongError(otherwise)


def until(find: Callable[[], Found | None], what: str, every_s: float = 0.02) -> Found:
    deadline_s = time.monotonic() + DEADLINE_S
    while not (found := find()):
        if time.monotonic() > deadline_s:
            raise HungError(f"{what} did not come in {DEADLINE_S:g} s")
        time.sleep(every_s)
    return found


def adopt_orphans() -> None:
    """So that no descendant gets out of sight when its parent dies."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl")


def status(process: psutil.Process) -> str:
    with suppress(psutil.NoSuchProcess):
        if process.is_running():
            return process.status()
    return psutil.STATUS_ZOMBIE


def descendants() -> list[psutil.Process]:
    """Those that live, parents before their children."""
    found = psutil.Process().children(recursive=True)
    return [each for each in found if status(each) != psutil.STATUS_ZOMBIE]


def describe(process: psutil.Process) -> str:
    with suppress(psutil.NoSuchProcess):
        words = process.cmdline()
        if process.name().startswith("python") and words:
            return words[words.index("-m") + 1] if "-m" in words else words[-1][:45]
        return process.name()
    return "a process"


def send(process: psutil.Process, number: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def expect_none_left() -> None:
    try:
        until(lambda: not descendants(), "their end")
    except HungError:
        raise LeftRunningError(", ".join(map(describe, descendants()))) from None


def clear_away() -> None:
    """Kills what is left, and reaps it, which adds its CPU time to ours."""
    while children := psutil.Process().children():
        for child in children:
            child.kill()
            os.waitpid(child.pid, 0)


class Command:
    """`reeds WORDS...` in the background. Its log and its temporary files go into `folder`."""

    def __init__(self, folder: Path, *words: object) -> None:
        self.name = f"reeds {words[0]}"
        descriptor, log = mkstemp(".log", f"{words[0]}-", folder)
        self._log = Path(log)
        with os.fdopen(descriptor, "wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "reeds_ros.cli", *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | APART | {"TMPDIR": str(folder)},
            )

    @property
    def output(self) -> str:
        return self._log.read_text()

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def wait_for(self, find: Callable[[], Found | None], what: str) -> Found:
        """For something that must come while it runs."""

        def look() -> Found | None:
            expect(self.is_running, f"{self.name} ended before {what}: {self.output}")
            return find()

        return until(look, what, 0.1)

    def wait_to_begin(self, has_begun: Callable[[], object]) -> None:
        until(lambda: has_begun() or not self.is_running, f"the start of {self.name}", 0.002)

    def finish(self, *exit_codes: int) -> int:
        """It must end with one of them, by default 0, and all that it started must end too."""
        until(lambda: not self.is_running, f"the end of {self.name}", 0.005)
        code = self.process.returncode
        is_orderly = code in (exit_codes or (0,)) and "Traceback" not in self.output
        expect(is_orderly, f"{self.name} ended with {code}: {self.output}")
        expect_none_left()
        return code

    def working_time_s(self, has_begun: Callable[[], object]) -> float:
        """From the first sign of its work to its end, which leaves out Python's start."""
        self.wait_to_begin(has_begun)
        began_s = time.monotonic()
        self.finish()
        return time.monotonic() - began_s
