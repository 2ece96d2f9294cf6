"""The processes of one pass. None of them, and nothing that they start, outlives it."""

import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from reeds_ros.lending import descriptors
from reeds_ros.replay.programs.launching import module_words

# Long enough for a dying process to log its stack, and for a finished one to close its files.
_DYING_S = 1.0
_CLOSING_S = 10.0


class Children:
    def __init__(self) -> None:
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._polite: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            for pid in list(self._processes) if error_type else ():
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGTERM if pid in self._polite else signal.SIGKILL)
            deadline_s = time.monotonic() + (3 * _DYING_S if error_type else _CLOSING_S)
            for pid in list(self._processes):
                self.stop(pid, deadline_s - time.monotonic())
        finally:  # a second Ctrl-C only cuts the waiting short
            for pid in list(self._processes):
                self.stop(pid, 0)

    def start(
        self,
        module: str,
        sockets: Sequence[socket.socket],
        arguments: Sequence[str],
        log: Path,
        environment: Mapping[str, str],
        *,
        polite: bool = False,
    ) -> int:
        """Runs `python -m module OUR_PID FD... ARGUMENT...`, and closes `sockets` here.

        A `polite` child is asked to end before it is killed.
        """
        command = module_words(module, os.getpid(), *(each.fileno() for each in sockets))
        pid = self.run([*command, *arguments], sockets, log, environment)
        if polite:
            self._polite.add(pid)
        return pid

    def run(
        self,
        command: Sequence[str],
        sockets: Sequence[socket.socket],
        log: Path,
        environment: Mapping[str, str],
        folder: Path | None = None,
    ) -> int:
        """Runs any program, which inherits `sockets`, and closes them here."""
        with log.open("ab") as output:
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[each.fileno() for each in sockets],
                env=environment,
                process_group=0,
            )
        for each in sockets:
            each.close()
        return self.adopt(process)

    def adopt(self, process: subprocess.Popen[bytes]) -> int:
        """It must lead a process group."""
        self._processes[process.pid] = process
        return process.pid

    def has_ended(self, pid: int) -> bool:
        return pid not in self._processes or _ends_within(pid, 0)

    def stop(self, pid: int, grace_s: float = _DYING_S) -> int | None:
        """Returns its exit code if it ended by itself within `grace_s`."""
        if pid not in self._processes:
            return None
        ended = _ends_within(pid, grace_s)
        # Before the wait: until then no other group can have this id.
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        process = self._processes.pop(pid)
        process.kill()  # in case it has left its group
        exit_code = process.wait()
        return exit_code if ended else None

    def clear_after_the_dead(self) -> None:
        """A dead process's own children could keep its socket open, and its death unnoticed."""
        for pid in self._processes:
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                with suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)


def _ends_within(pid: int, timeout_s: float) -> bool:
    """Unlike waiting, this leaves the process unreaped."""
    pidfd = descriptors.pidfd(pid)
    try:
        poll = select.poll()
        poll.register(pidfd, select.POLLIN)
        return bool(poll.poll(max(0.0, timeout_s) * 1000))
    finally:
        os.close(pidfd)
