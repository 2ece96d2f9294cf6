"""Gets a bag onto the disk while it is written, and keeps others out of it meanwhile."""

import fcntl
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.log.checkpoints import CHECKPOINTS_FILE, append_checkpoint
from reeds_ros.log.files import opened, sync_path, unwritable
from reeds_ros.log.manifest import segment_name

# Holds room on the disk for closing or recovering the bag, should the disk fill.
SPARE_FILE = ".spare"
# Where recovery keeps what follows the damage, until it has written that back.
WORK_FOLDER = ".recovering"
_SPARE_BYTES = 1 << 20
# The page being appended to stays cached, or the writer would wait for it to be read back.
_KEPT_BYTES = 2 << 20


def placeholder(folder: Path) -> Path:
    """Exists from when a bag is noted in its run until its folder is made."""
    return folder.with_name(f".{folder.name}.starting")


@contextmanager
def locked(folder: Path, busy: str | None = None) -> Iterator[None]:
    """Waits for the folder's lock, or with `busy` raises DataError with that cause."""
    with opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (fcntl.LOCK_NB if busy else 0))
        except BlockingIOError:
            raise DataError(folder, str(busy)) from None
        yield


def is_locked(folder: Path) -> bool:
    with opened(folder) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Durability:
    """Holds a bag's lock. The writer's thread sets `largest_bytes` and calls `next_segment`."""

    def __init__(self, folder: Path) -> None:
        self.largest_bytes = 0
        self._folder = folder
        self._lock: int | None = os.open(folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._mutex = threading.Lock()
        self._checkpoints: deque[bytes] = deque()
        self._first_unsynced = 0
        self._listed = -1  # the last segment whose directory entry is on the disk
        self._spare_bytes = 0
        self._failure: DataError | None = None
        self._keep_room()

    def next_segment(self, checkpoint: bytes) -> None:
        """Once the next segment's file exists. The checkpoint waits until its own is synced."""
        self._checkpoints.append(checkpoint)

    def sync(self) -> None:
        with self._mutex:
            if self._lock is None:
                return
            # After a failure the kernel calls the pages clean, so a second try would prove nothing.
            if self._failure:
                raise self._failure
            try:
                self._sync()
            except OSError as error:
                self._failure = unwritable(self._folder, error)
                raise self._failure from error
            self._keep_room()

    def free_room(self) -> None:
        with self._mutex:
            self.largest_bytes = 0
            (self._folder / SPARE_FILE).unlink(missing_ok=True)

    def release(self) -> None:
        with self._mutex:
            if self._lock is not None:
                os.close(self._lock)
                self._lock = None

    def _sync(self) -> None:
        current = self._first_unsynced + len(self._checkpoints)
        for number in range(self._first_unsynced, current + 1):
            with opened(self._folder / segment_name(number)) as descriptor:
                done = os.fstat(descriptor).st_size - (_KEPT_BYTES if number == current else 0)
                os.fdatasync(descriptor)
                if done > 0:
                    os.posix_fadvise(descriptor, 0, done, os.POSIX_FADV_DONTNEED)
        if self._listed < 0:
            sync_path(self._folder.parent)
        if self._listed < current:
            sync_path(self._folder)
            self._listed = current
        if self._first_unsynced < current:
            for _ in range(self._first_unsynced, current):
                append_checkpoint(self._folder, self._checkpoints.popleft())
            sync_path(self._folder / CHECKPOINTS_FILE)
            if not self._first_unsynced:
                sync_path(self._folder)
            self._first_unsynced = current

    def _keep_room(self) -> None:
        """Recovery copies a torn message before it cuts it off."""
        if (wanted := _SPARE_BYTES + self.largest_bytes) > self._spare_bytes:
            self._spare_bytes = wanted
            # If the disk is full already, the writer's next write says so.
            with suppress(OSError), (self._folder / SPARE_FILE).open("ab") as file:
                os.posix_fallocate(file.fileno(), 0, wanted)
