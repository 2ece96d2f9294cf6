"""How much of NVIDIA's GPUs' memory each process has, as their driver tells."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

_EVERY_S = 0.5
_DRIVER = Path("/dev/nvidiactl")


class Use(NamedTuple):
    pid: int
    gpu_name: str
    size_bytes: int


def uses() -> list[Use]:
    """Empty with no such GPU. In a container the ids may be the host's."""
    found: list[Use] = []
    with suppress(ImportError):
        import pynvml

        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            for index in range(pynvml.nvmlDeviceGetCount()):
                gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                computing = pynvml.nvmlDeviceGetComputeRunningProcesses(gpu)
                processes = computing + pynvml.nvmlDeviceGetGraphicsRunningProcesses(gpu)
                sizes_bytes = {each.pid: each.usedGpuMemory or 0 for each in processes}
                name = pynvml.nvmlDeviceGetName(gpu)
                found += [Use(pid, name, size) for pid, size in sizes_bytes.items()]
    return found


class Meter:
    """While it is entered, it notes the most that each owner's processes have had together."""

    def __init__(self, owners: Mapping[Any, Callable[[], Collection[int]]]) -> None:
        self.peak_bytes: dict[Hashable, int] = defaultdict(int)
        self.gpu_names: dict[Hashable, set[str]] = defaultdict(set)
        self._owners, self._is_over = owners, threading.Event()
        self._thread = threading.Thread(target=self._watch, name="GPU memory", daemon=True)

    def __enter__(self) -> Self:
        if _DRIVER.exists():
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        if self._thread.ident:
            self._thread.join(60)

    def _watch(self) -> None:
        is_last = False
        while not is_last:
            is_last, found = self._is_over.wait(_EVERY_S), uses()
            for owner, pids in self._owners.items() if found else ():
                own_pids = set(pids())
                own = [each for each in found if each.pid in own_pids]
                size_bytes = sum(each.size_bytes for each in own)
                self.peak_bytes[owner] = max(size_bytes, self.peak_bytes[owner])
                self.gpu_names[owner] |= {each.gpu_name for each in own}
