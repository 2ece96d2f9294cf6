"""Watches the disks that a host records to."""

import os
import shutil
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

from reeds_ros.drivers.rig import Rig
from reeds_ros.errors import DataError
from reeds_ros.log.files import nearest_existing

# Space held back to close the bags with, should something else fill the disk all at once.
_BALLAST_BYTES = 16 << 20
_WINDOW_S = 60.0
_SHORTEST_WINDOW_S = 2.0


class Disk:
    """`bytes_per_s` is what the rig expects. It stands in until the true rate has been seen."""

    def __init__(self, folder: Path, reserve_bytes: float) -> None:
        self.folder = folder
        self.bytes_per_s = 0.0
        self._reserve_bytes = reserve_bytes
        self._ballast: int | None = None
        self._samples: deque[tuple[float, float]] = deque()
        self.measure()

    @property
    def is_full(self) -> bool:
        return self.spare_bytes <= 0

    @property
    def minutes_left(self) -> float:
        (then_s, then), (now_s, now) = self._samples[0], self._samples[-1]
        seen = now_s - then_s >= _SHORTEST_WINDOW_S and then > now
        rate = (then - now) / (now_s - then_s) if seen else self.bytes_per_s
        return max(0.0, now) / max(rate, 1.0) / 60

    def measure(self) -> None:
        self.spare_bytes = shutil.disk_usage(self.folder).free - self._reserve_bytes
        self._samples.append((now_s := time.monotonic(), self.spare_bytes))
        while self._samples[0][0] < now_s - _WINDOW_S:
            self._samples.popleft()

    def hold_ballast(self) -> None:
        """It has no name, so that a crash frees it."""
        with TemporaryFile(dir=self.folder) as file:
            os.posix_fallocate(file.fileno(), 0, _BALLAST_BYTES)
            self._ballast = os.dup(file.fileno())
        self._samples.clear()
        self.measure()

    def free_ballast(self) -> None:
        if self._ballast is not None:
            os.close(self._ballast)
        self._ballast = None


def disks_of(rig: Rig, host: str, run: Path, on_fault: Callable[[DataError], None]) -> list[Disk]:
    """One for each file system, but for those that are missing or have no room."""
    reserve_gb = rig.hosts[host].reserve_gb
    home = nearest_existing(run)
    found = {home.stat().st_dev: Disk(home, reserve_gb * 1e9)}
    for name, device in rig.devices_of(host).items():
        if (folder := device.disk or home).is_dir():
            disk = found.setdefault(folder.stat().st_dev, Disk(folder, reserve_gb * 1e9))
            disk.bytes_per_s += device.bytes_per_s
        else:
            on_fault(DataError(folder, f"there is no such folder for {name}; is its disk mounted?"))
    for disk in found.values():
        if disk.spare_bytes <= _BALLAST_BYTES:
            cause = f"the disk has under 16 MiB beyond the host's reserve_gb of {reserve_gb:g}"
            on_fault(DataError(disk.folder, cause))
    return [disk for disk in found.values() if disk.spare_bytes > _BALLAST_BYTES]
