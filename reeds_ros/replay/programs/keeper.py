"""Runs a command, logs what it prints, and ends all that it started when its owner goes.

The keeper is a process in a session of its own, so it outlives an owner that is killed.
"""

import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError, socket_pair
from reeds_ros.replay.programs.tree import Tree

_PR_SET_CHILD_SUBREAPER = 36
_KILLING_S = 5.0
_READ_BYTES = 1 << 16
_QUOTED_CHARACTERS = 300


class Kept:
    """The owner's end. The keeper holds `held_fd` until the command's processes are gone."""

    def __init__(
        self,
        words: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        label: str,
        held_fd: int,
    ) -> None:
        ours, theirs = socket_pair()
        with theirs:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=(theirs.fileno(), held_fd),
                start_new_session=True,
            )
        self.tree = Tree(self._keeper.pid)
        self._channel = Channel(ours, PATIENCE_S)
        self._channel.send(0, json.dumps([words, str(folder), dict(environment), label]).encode())
        self._news = select.poll()
        self._news.register(self._channel, select.POLLIN)
        self._ending: tuple[int | None, str] | None = None

    def ending(self, wait_s: float = 0) -> tuple[int | None, str] | None:
        """Once the command has ended: its exit code, and the last line that it printed."""
        if not self._ending and self._news.poll(wait_s * 1000):
            try:
                exit_code, line = json.loads(self._channel.receive().body)
            except ClosedError:
                exit_code, line = self._keeper.wait(), ""
            self._ending = exit_code, line
        return self._ending

    def close(self) -> None:
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self._keeper.wait(2 * _KILLING_S)


class _Log:
    """Instances share their algorithm's log, so each line gets a label."""

    def __init__(self, fd: int, label: str) -> None:
        os.set_blocking(fd, False)
        self.last_line = ""
        self._fd = fd
        self._label = label.encode()
        self._begun = b""

    def relay(self, *, is_last: bool = False) -> None:
        with suppress(BlockingIOError):
            self._begun += os.read(self._fd, _READ_BYTES)
        *lines, self._begun = self._begun.split(b"\n")
        if self._begun and (is_last or len(self._begun) > _READ_BYTES):
            lines, self._begun = [*lines, self._begun], b""
        if said := [line for line in lines if line.strip()]:
            self.last_line = said[-1].decode(errors="replace").strip()[:_QUOTED_CHARACTERS]
        with suppress(OSError):  # a full disk must not cost the processes their keeper
            os.write(sys.stdout.fileno(), b"".join(self._label + line + b"\n" for line in lines))


def _reap(exit_codes: dict[int, int | None]) -> bool:
    """Whether any child is left. Only the codes of the keys of `exit_codes` are kept."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in exit_codes:
                exit_codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def _watch(owner: Channel, pid: int, output_fd: int, log: _Log, signals_fd: int) -> None:
    exit_codes: dict[int, int | None] = {pid: None}
    has_told = False
    fds = [owner.fileno(), output_fd, signals_fd]
    while owner.fileno() not in (ready := select.select(fds, [], [])[0]):
        if signals_fd in ready:
            os.read(signals_fd, _READ_BYTES)
        # A script may well leave its node running and exit with 0.
        has_ended = not _reap(exit_codes) or bool(exit_codes[pid])
        log.relay(is_last=has_ended)
        if has_ended and not has_told:
            owner.send(0, json.dumps([exit_codes[pid], log.last_line]).encode())
            has_told = True


def main(socket_fd: str) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signals_fd, wake_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake_fd, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGTERM):  # caught, so that the command ignores neither
        signal.signal(number, signal.default_int_handler)
    owner = Channel.from_fd(int(socket_fd), PATIENCE_S)
    words, folder, environment, label = json.loads(owner.receive().body)
    output_fd, printing_fd = os.pipe()
    log, tree = _Log(output_fd, label), Tree(os.getpid())
    try:
        command = subprocess.Popen(
            words,
            cwd=folder,
            env=environment,
            stdout=printing_fd,
            stderr=printing_fd,
            process_group=0,
        )
        _watch(owner, command.pid, output_fd, log, signals_fd)
    finally:
        deadline_s = time.monotonic() + _KILLING_S
        while _reap({}) and time.monotonic() < deadline_s:
            tree.send_signal(signal.SIGKILL)
            time.sleep(0.001)
        log.relay(is_last=True)


if __name__ == "__main__":
    with suppress(ClosedError, KeyboardInterrupt):
        main(*sys.argv[1:])
