"""One seeded fault. Its victim is first stopped and seen to be stopped, which proves the hit."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from random import Random
from signal import SIGCONT, SIGKILL, SIGSTOP

import psutil
from faults_processes import Command, descendants, describe, send, status, until

_STALL_S = (0.1, 2.0)
_ALL_AT_ONCE = 1 / 3

# Files that may be cut, each with how many of its first bytes are safe.
Exposed = Mapping[Path, int]


class Kind(StrEnum):
    KILL = "kill"
    STALL = "stall"
    CUT = "cut"


class MissedError(Exception):
    """The work was over before the fault came."""


def whole(paths: Iterable[Path]) -> Exposed:
    return {path: 0 for path in paths if path.is_file() and not path.is_symlink()}


@dataclass
class Fault:
    """`haste` shortens the wait for its moment. Once it has struck, `story` says how.

    A part sets `is_reported` if the command rightly told of a failure, and did not go on by itself.
    After a kill of a whole recording, `unwritten_s` is the age of the oldest data that it lost.
    """

    kind: Kind
    random: Random
    haste: float = 1.0
    story: str = "before the fault"
    struck_s: float = 0.0
    killed_all: bool = False
    is_reported: bool = False
    unwritten_s: float | None = None
    # The command line of each, by process id.
    killed: dict[int, list[str]] = field(default_factory=dict)

    def has_killed(self, command: Command) -> bool:
        return command.process.pid in self.killed

    def strike(
        self,
        command: Command,
        within_s: float,
        exposed: Callable[[], Exposed],
        *,
        power_cut: bool = True,
        is_at_work: Callable[[], bool] = lambda: True,
    ) -> None:
        """A `power_cut` kills every process before a file is cut. Otherwise they go on."""
        time.sleep(delay_s := self.random.uniform(0, within_s) * self.haste)
        takes_all = self.kind == Kind.KILL and self.random.random() < _ALL_AT_ONCE
        while command.is_running and is_at_work():
            victims = _stop_all() if takes_all or self.kind == Kind.CUT else self._stop_one()
            files = _with_room(exposed()) if self.kind == Kind.CUT else {}
            if victims and (files or self.kind != Kind.CUT):
                self.struck_s = time.time()
                self.story = f"{self.kind} of {', '.join(map(describe, victims))}"
                self.story += f" after {delay_s:.3f} s"
                self.killed_all = takes_all or (self.kind == Kind.CUT and power_cut)
                self._hit(victims, files)
                return
            for victim in victims:
                send(victim, SIGCONT)
            time.sleep(0.003)
        raise MissedError

    def cut(self, files: Exposed) -> str:
        path = self.random.choice(sorted(files))
        os.truncate(path, size := self.random.randrange(files[path], path.stat().st_size))
        return f"{path} cut at byte {size}"

    def _stop_one(self) -> list[psutil.Process]:
        living = descendants()
        return [each for each in self.random.sample(living, min(1, len(living))) if _stop(each)]

    def _hit(self, victims: list[psutil.Process], files: Exposed) -> None:
        if self.kind == Kind.KILL or self.killed_all:
            self.killed = {victim.pid: victim.cmdline() for victim in victims}
            for victim in victims:
                send(victim, SIGKILL)
            until(lambda: all(status(v) == psutil.STATUS_ZOMBIE for v in victims), "their death")
        if self.kind == Kind.STALL:
            time.sleep(self.random.uniform(*_STALL_S))
        if self.kind == Kind.CUT:
            if not (files := _with_room(files)):  # a last system call has taken it away
                raise MissedError
            self.story += f"; {self.cut(files)}"
        for victim in victims:
            send(victim, SIGCONT)


def _with_room(files: Exposed) -> Exposed:
    return {
        path: safe for path, safe in files.items() if path.exists() and path.stat().st_size > safe
    }


def _stop(process: psutil.Process) -> bool:
    """False if it has ended."""
    send(process, SIGSTOP)
    at_rest = psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE
    until(lambda: status(process) in at_rest, f"the stop of {describe(process)}", 0.001)
    return status(process) == psutil.STATUS_STOPPED


def _stop_all() -> list[psutil.Process]:
    stopped: list[psutil.Process] = []
    while others := [each for each in descendants() if each not in stopped]:
        stopped += filter(_stop, others)
    return stopped
