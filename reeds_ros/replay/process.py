"""Another process as the kernel sees it: its cores, its CPU time and its memory."""

import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path


class Process:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.cores: frozenset[int] = frozenset()
        self.peak_private_bytes: int | None = None
        self._cpu_clock = (~pid << 3) | 2  # as clock_getcpuclockid makes it
        self._cpu_ns = 0

    def pids(self) -> list[int]:
        return [self.pid]

    def pin(self, cores: frozenset[int]) -> None:
        if cores == self.cores:
            return
        self.cores = cores
        with suppress(FileNotFoundError):
            for thread in os.listdir(f"/proc/{self.pid}/task"):  # noqa: PTH208 - on the hot path
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread), cores)

    def cpu_ns(self) -> int:
        """The CPU time of all its threads, or 0 once it is gone."""
        try:
            return time.clock_gettime_ns(self._cpu_clock)
        except OSError:
            return 0

    def take_cpu_ns(self) -> int:
        """Since the last call."""
        before_ns = self._cpu_ns
        self._cpu_ns = self.cpu_ns() or before_ns
        return self._cpu_ns - before_ns

    def note_memory(self, borrowed_bytes: int) -> None:
        """Call before `borrowed_bytes` grows, or an earlier peak is read too low."""
        with suppress(OSError):
            status = Path(f"/proc/{self.pid}/status").read_bytes()
            if peak := re.search(rb"^VmHWM:\s*(\d+) kB", status, re.MULTILINE):
                private_bytes = int(peak[1]) * 1024 - borrowed_bytes
                self.peak_private_bytes = max(self.peak_private_bytes or 0, private_bytes)

    def ask_for_stack(self) -> None:
        """A Python host then logs it."""
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGUSR1)
