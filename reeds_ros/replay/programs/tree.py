"""All the processes below one, as the kernel sees them: what they cost, and whether they rest."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field

from reeds_ros.replay.process import Process

_LOOK_EVERY_S = 0.5
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
_STATE, _PARENT, _CHILDREN_TICKS = 0, 1, slice(13, 15)  # in /proc/PID/stat, after the name

# An interpreter that has warmed up reaches the same wait with a few calls fewer on its stack.
_NEAR_BYTES = 128
_LEAST_ADDRESS = 1 << 16


@dataclass(frozen=True)
class Place:
    """Where a thread waits: its stack pointer and program counter, or zeros if those are hidden.

    `awaited` is the first argument of its system call, such as a condition variable's address.
    """

    stack: int = 0
    counter: int = 0
    awaited: int = field(default=0, compare=False)

    def resembles(self, other: "Place") -> bool:
        # A condition variable takes turns between two words.
        is_same_object = self.awaited // 8 == other.awaited // 8 and self.awaited > _LEAST_ADDRESS
        is_near = abs(self.stack - other.stack) <= _NEAR_BYTES
        return self.counter == other.counter and (is_same_object or is_near)


class Tree:
    """The root must be a subreaper, so that no process can leave. It is not counted itself."""

    def __init__(self, root_pid: int) -> None:
        self.processes: dict[int, Process] = {}
        self.peak_bytes = 0
        self._root_pid = root_pid
        self._strangers: set[int] = set()
        self._threads: list[str] = []
        self._newest_pid = b""
        self._looked_s = 0.0
        self._cpu_ns = 0

    def look(self) -> None:
        """Finds the processes and threads that have come and gone."""
        self._newest_pid, self._looked_s = _newest_pid(), time.monotonic()
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        self._strangers &= pids
        kept = {pid: each for pid, each in self.processes.items() if pid in pids}
        new = pids - self._strangers - kept.keys()
        parents = {pid: int(stat[_PARENT]) for pid in new if (stat := _stat(pid))}
        while born := [p for p, up in parents.items() if up in kept or up == self._root_pid]:
            for pid in born:
                kept[pid] = Process(pid)
                del parents[pid]
        # One whose parent has just died is the root's by the next look.
        self._strangers |= {pid for pid, up in parents.items() if up in pids or not up}
        self.processes, self._threads = kept, []
        for pid in kept:
            with suppress(OSError):
                threads = os.listdir(f"/proc/{pid}/task")  # noqa: PTH208
                self._threads += [f"/proc/{pid}/task/{thread}/" for thread in threads]

    def places(self) -> dict[str, Place] | None:
        """Where each thread waits, or None if any of them runs or wants to."""
        if _newest_pid() != self._newest_pid or time.monotonic() > self._looked_s + _LOOK_EVERY_S:
            self.look()
        places = {}
        for index, thread in enumerate(self._threads):
            try:
                place = _place(thread)
            except OSError:  # it has ended
                self.look()
                return None
            if place is None:
                self._threads.insert(0, self._threads.pop(index))  # the likeliest next time
                return None
            places[thread] = place
        return places

    def take_cpu_ns(self) -> int:
        """Since the last call, and with that of processes that have ended."""
        before_ns, reaped_ticks = self._cpu_ns, 0
        for pid in (self._root_pid, *self.processes):
            reaped_ticks += sum(map(int, _stat(pid)[_CHILDREN_TICKS]))
        living_ns = sum(each.cpu_ns() for each in self.processes.values())
        self._cpu_ns = max(before_ns, living_ns + reaped_ticks * _TICK_NS)
        return self._cpu_ns - before_ns

    def note_memory(self) -> None:
        for each in self.processes.values():
            each.note_memory(0)
        total_bytes = sum(each.peak_private_bytes or 0 for each in self.processes.values())
        self.peak_bytes = max(self.peak_bytes, total_bytes)

    def pin(self, cores: frozenset[int]) -> None:
        for each in self.processes.values():
            each.pin(cores)

    def send_signal(self, number: signal.Signals) -> None:
        self.look()
        for pid in self.processes:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def _read(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, 4096)
    finally:
        os.close(fd)


def _newest_pid() -> bytes:
    return _read("/proc/loadavg").split()[-1]


def _stat(pid: int) -> list[bytes]:
    try:
        return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except OSError:
        return []


def _place(thread: str) -> Place | None:
    try:
        call = _read(thread + "syscall").split()
    except (PermissionError, FileNotFoundError):  # the kernel may keep it to itself
        state = _read(thread + "stat").rpartition(b")")[2].split()[_STATE]
        return None if state in b"RD" else Place()
    is_in_page_fault = call[0] == b"-1" and call[-1] != b"0x0"  # a zombie has zeros
    if call[0] == b"running" or is_in_page_fault:
        return None
    return Place(int(call[-2], 16), int(call[-1], 16), int(call[1], 16))
