"""What a sandbox uses, read from outside through its own /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path

from reeds_ros.sandbox.box import Box
from reeds_ros.sandbox.limits import MB

_OWN_MEMORY = re.compile(rb"^(?:RssAnon|VmSwap|VmPTE):\s*(\d+) kB", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s*(\d+)", re.MULTILINE)
_FILE_BYTES = 4096  # An empty file takes the kernel's memory too.


def breach(box: Box, init_pid: int, namespace: int) -> str | None:
    """Which limit it has reached, if any. Before it is made and after it has gone, none."""
    root, limits = Path(f"/proc/{init_pid}/root"), box.limits
    with suppress(OSError):
        if (root / "proc/1/ns/pid").stat().st_ino != namespace:
            return None
        statuses = [_status(each) for each in (root / "proc").iterdir() if each.name.isdigit()]
        if sum(int(n) for each in statuses for n in _THREADS.findall(each)) > limits.processes:
            return f"had more than {limits.processes} processes and threads"
        kibibytes = sum(int(n) for each in statuses for n in _OWN_MEMORY.findall(each))
        if kibibytes * 1024 > limits.memory_mb * MB:
            return f"used more than {limits.memory_mb} MB of memory"
        if sum(_used_bytes(f"{root}{folder}") for folder in box.scratch) >= limits.disk_mb * MB:
            return f"filled its {limits.disk_mb} MB of disk"
    return None


def _status(process: Path) -> bytes:
    status = b""
    with suppress(OSError):
        status = (process / "status").read_bytes()
        # If its first thread has ended, only the others tell of its memory.
        for thread in () if b"\nRssAnon" in status else (process / "task").iterdir():
            with suppress(OSError):
                if b"\nRssAnon" in (own := (thread / "status").read_bytes()):
                    return own
    return status


def _used_bytes(folder: str) -> int:
    disk = os.statvfs(folder)
    files = disk.f_files - disk.f_ffree
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + files * _FILE_BYTES
