"""What the lender holds an algorithm in a sandbox to, and how it measures one."""

import os
import signal
import time
from contextlib import suppress

from reeds_ros.replay.process import Process
from reeds_ros.replay.programs.tree import Tree
from reeds_ros.replay.replies import InstanceError
from reeds_ros.sandbox.limits import MB, Limits
from reeds_ros.tasks import TASKS, Status

_LOOK_EVERY_S = 0.5
_HEAD_START_S = 10  # of outputs, since one may come before any time has passed


class BoxedProcess(Process):
    """All the processes of a sandbox, so that a helper's work is billed too."""

    def __init__(self, pid: int) -> None:
        super().__init__(pid)
        self._tree, self._look_at_s = Tree(pid), 0.0

    def pids(self) -> list[int]:
        return list(self._tree.processes)

    def pin(self, cores: frozenset[int]) -> None:
        self.cores = cores
        self._looked().pin(cores)

    def take_cpu_ns(self) -> int:
        return self._looked().take_cpu_ns()

    def note_memory(self, borrowed_bytes: int) -> None:
        self._tree.look()
        self._tree.note_memory()
        private_bytes = self._tree.peak_bytes - borrowed_bytes
        self.peak_private_bytes = max(self.peak_private_bytes or 0, private_bytes)

    def ask_for_stack(self) -> None:
        for pid in self._tree.processes:
            with suppress(OSError):
                if not os.readlink(f"/proc/{pid}/exe").endswith("/bwrap"):  # noqa: PTH115
                    os.kill(pid, signal.SIGUSR1)

    def _looked(self) -> Tree:
        if time.monotonic() > self._look_at_s:
            self._tree.look()
            self._look_at_s = time.monotonic() + _LOOK_EVERY_S
        return self._tree


class Budget:
    """Of time and of outputs. It grows with the time replayed."""

    def __init__(self, limits: Limits, task: str, start_ns: int) -> None:
        self._limits, self._start_ns = limits, start_ns
        self._is_dense = TASKS[task].dense  # Those outputs are not kept.
        self._spent_ns = self._output_bytes = 0

    def spend(self, clock_ns: int, duration_ns: int, output_bytes: int) -> None:
        """Raises InstanceError once it is used up."""
        limits, replayed_s = self._limits, (clock_ns - self._start_ns) / 1e9
        self._spent_ns += duration_ns
        self._output_bytes += output_bytes * (not self._is_dense)
        if self._spent_ns / 1e9 > 2 * limits.step_s + limits.slowdown * replayed_s:
            cause = f"it took over {limits.slowdown:g} s for each second of the run"
            raise InstanceError(Status.TIMEOUT, cause)
        if self._output_bytes > limits.output_mb_per_s * MB * (replayed_s + _HEAD_START_S):
            cause = f"it published over {limits.output_mb_per_s:g} MB for each second of the run"
            raise InstanceError(Status.INVALID_OUTPUT, cause)
