"""How much of NVIDIA's GPUs' memory each process has, as their driver tells."""

import threading
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any, Self

_EVERY_S = 0.5


def used_bytes() -> Counter[int]:
    """By process id. Empty with no such GPU. In a container the ids may be the host's."""
    used = Counter[int]()
    with suppress(ImportError):
        import pynvml

        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            for index in range(pynvml.nvmlDeviceGetCount()):
                gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                computing = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
                processes = computing + pynvml.nvmlDeviceGetGraphicsRunningProcesses(gpu)
                used.update({each.pid: each.usedGpuMemory or 0 for each in processes})
    return used


class Meter:
    """While it is entered, it notes the most that each owner's processes have had together."""

    def __init__(self, owners: Mapping[Any, Callable[[], Collection[int]]]) -> None:
        self.peak_bytes: dict[Hashable, int] = {}
        self._owners, self._is_over = owners, threading.Event()
        self._thread = threading.Thread(target=self._watch, name="GPU memory", daemon=True)

    def __enter__(self) -> Self:
        if self._owners:
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        if self._owners:
            self._thread.join(60)

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last, used = self._is_over.wait(_EVERY_S), used_bytes()
            for owner, pids in self._owners.items():
                if size_bytes := sum(used[pid] for pid in pids()):
                    self.peak_bytes[owner] = max(size_bytes, self.peak_bytes.get(owner, 0))
