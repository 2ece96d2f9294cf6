"""Checks of the host itself: its disks, and the rights that the rig file counts on."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile

from reeds_ros.drivers.driver import Check
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.recording.disks import Disk
from reeds_ros.recording.doctor_probe import Warn

_WRITE_S = 1.5
# As in a recording, several files are written at once, and each is synced every so often.
_WRITERS = 4
_SYNC_S = 0.25
_BLOCK_BYTES = 1 << 20
_LEAST_BYTES = 16 << 20
_HEADROOM = 1.5


def space_check(disk: Disk, minutes: float) -> Check:
    needed_bytes = disk.bytes_per_s * minutes * 60
    finding = (
        f"{disk.spare_bytes / 1e9:.1f} GB free beyond the reserve; "
        f"{minutes:g} minutes need {needed_bytes / 1e9:.1f} GB"
    )
    if needed_bytes <= disk.spare_bytes:
        return Check("space", finding)
    fix = (
        f"it is full after {disk.spare_bytes / disk.bytes_per_s / 60:.0f} minutes: offload and "
        "delete old runs, or give a device another disk with the key disk"
    )
    return Check("space", finding, fix)


def speed_check(disk: Disk) -> Check:
    size = min(max(disk.bytes_per_s * _WRITE_S * _HEADROOM, _LEAST_BYTES), disk.spare_bytes)
    try:
        bytes_per_s = write_speed(disk.folder, size)
    except OSError as error:
        fix = "name a folder that you may write to, on a disk that is mounted for writing"
        return Check("speed", f"it cannot be written: {error.strerror}", fix)
    needed = f"{disk.bytes_per_s / 1e6:.1f} MB/s"
    finding = f"it writes {bytes_per_s / 1e6:.0f} MB/s; the devices need {needed}"
    fix = "stop whatever else uses the disk, or give a device another with the key disk"
    if bytes_per_s < disk.bytes_per_s:
        return Check("speed", finding, fix)
    if bytes_per_s < disk.bytes_per_s * _HEADROOM:
        return Warn("speed", f"{finding}, which leaves little to spare", fix)
    return Check("speed", finding)


def write_speed(folder: Path, size: float) -> float:
    """In bytes a second, synced. The files have no names, so not even a crash leaves one."""
    block = os.urandom(_BLOCK_BYTES)  # which no file system can compress
    start_s = time.monotonic()

    def write(_: int) -> tuple[int, float]:
        with TemporaryFile(dir=folder) as file:
            synced_s = start_s
            while not file.tell() or (
                file.tell() < size / _WRITERS and synced_s < start_s + _WRITE_S
            ):
                file.write(block)
                if time.monotonic() - synced_s > _SYNC_S:
                    os.fdatasync(file)
                    synced_s = time.monotonic()
            os.fdatasync(file)
            return file.tell(), time.monotonic()

    with ThreadPoolExecutor(_WRITERS) as pool:
        sizes, ends_s = zip(*pool.map(write, range(_WRITERS)), strict=True)
    return float(sum(sizes) / (max(ends_s) - start_s))


def scheduling_checks(settings: DeviceSettings) -> list[Check]:
    """Tries what the recording will ask for, on a thread that ends at once."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(_try_scheduling, settings).result()


def _try_scheduling(settings: DeviceSettings) -> list[Check]:
    checks = []
    if settings.cpus:
        absent = ", ".join(str(cpu) for cpu in settings.cpus if not _can_pin(cpu))
        fix = f"choose among this host's CPUs, which are numbered 0 to {(os.cpu_count() or 1) - 1}"
        checks.append(
            Check("cpus", f"it cannot run on CPU {absent}", fix)
            if absent
            else Check("cpus", "it can be pinned")
        )
    if priority := settings.priority:
        try:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(priority))
            checks.append(Check("priority", f"real-time priority {priority} is allowed"))
        except PermissionError:
            fix = (
                f"put the line 'YOUR_USER - rtprio {priority}' in /etc/security/limits.conf and "
                f"log in again, or LimitRTPRIO={priority} in the systemd unit"
            )
            checks.append(Check("priority", f"real-time priority {priority} is refused", fix))
    return checks


def _can_pin(cpu: int) -> bool:
    """Isolated CPUs are in no process's set until it asks for them, so ask."""
    try:
        os.sched_setaffinity(0, [min(cpu, 1 << 16)])
    except OSError:
        return False
    return True
