"""Reads byte ranges into recycled memory, and makes files appear whole or not at all."""

import ctypes
import os
import secrets
import shutil
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import DataError, UsageError

_SMALL_BYTES = 1 << 16  # malloc recycles these itself
_MAX_BUFFERS = 32


class BufferPool:
    """Fresh memory costs a page fault every 4 KiB, which is more than reading a frame into it."""

    def __init__(self) -> None:
        self._slots: list[tuple[NDArray[np.uint8], weakref.ref[NDArray[np.uint8]]]] = []
        self._lock = threading.Lock()

    def take(self, size: int) -> memoryview:
        """Uninitialised memory, handed out again once no view of it is referenced."""
        with self._lock:
            free = [index for index, (_, user) in enumerate(self._slots) if user() is None]
            fitting = [index for index in free if size <= len(self._slots[index][0]) <= 4 * size]
            if fitting:
                memory = self._slots.pop(fitting[-1])[0]
            else:
                memory = np.empty(size + size // 4, np.uint8)
                if len(self._slots) == _MAX_BUFFERS:
                    del self._slots[free[0] if free else 0]
            # Every view of the result keeps this array alive, and nothing else does.
            root = memory[:size]
            self._slots.append((memory, weakref.ref(root)))
        return root.data


class RangeReader:
    """An open file. A range that cannot be read whole is a DataError."""

    def __init__(self, path: Path, pool: BufferPool | None = None) -> None:
        self.path = path
        self._pool = pool
        try:
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not block
        except OSError as error:
            raise unreadable(path, error) from error
        self.size = os.fstat(self._descriptor).st_size

    def read(self, offset: int, size: int) -> memoryview:
        if offset + size > self.size:
            raise cut_short(self.path, self.size, offset + size)
        pooled = self._pool.take(size) if self._pool and size > _SMALL_BYTES else None
        view = memoryview(bytearray(size)) if pooled is None else pooled
        done = 0
        while done < size:
            try:
                count = os.preadv(self._descriptor, [view[done:]], offset + done)
            except OSError as error:
                raise unreadable(self.path, error, f"byte {offset + done}") from error
            if count == 0:
                raise cut_short(self.path, os.fstat(self._descriptor).st_size, offset + size)
            done += count
        return view.toreadonly()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def unreadable(path: Path, error: OSError, place: str | None = None) -> DataError:
    if isinstance(error, FileNotFoundError):
        return DataError(path, "the file is missing")
    return DataError(path, f"cannot be read: {error.strerror}", place=place)


def unwritable(path: Path, error: OSError, place: str | None = None) -> DataError:
    return DataError(path, f"cannot be written: {error.strerror}", place=place)


def cut_short(path: Path, size: int, needed: int) -> DataError:
    cause = f"the file is truncated: it ends here, and should have at least {needed} bytes"
    return DataError(path, cause, place=f"byte {size}")


@contextmanager
def opened(path: Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    """The descriptor of a file or a folder."""
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_path(path: Path) -> None:
    with opened(path) as descriptor:
        os.fsync(descriptor)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync_path(path)


def sync_disk(folder: Path) -> None:
    """All of its file system, which for thousands of files is far quicker than one by one."""
    with opened(folder) as descriptor:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))


def partial_file(path: Path) -> Path:
    """Where a file is written before it takes its name."""
    return path.with_name(f".{path.name}.partial")


def replace_file(path: Path, text: str, *, sync: bool = True) -> None:
    """The file appears whole or not at all. With `sync`, that holds over a power cut too."""
    partial = partial_file(path)
    try:
        partial.write_text(text, encoding="utf-8")
        if sync:
            sync_path(partial)
        partial.replace(path)
        if sync:
            sync_path(path.parent)
    except OSError as error:
        raise unwritable(path, error) from error


def nearest_existing(path: Path) -> Path:
    """The path or a folder above it, which tells the disk of something not yet made."""
    return next(each for each in (path, *path.absolute().parents) if each.exists())


def refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists, and is never overwritten; choose another name")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a hidden folder beside `path`, which becomes `path` on success and goes on failure."""
    refuse_existing(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name[:50]}.partial-{secrets.token_hex(4)}")
    try:
        partial.mkdir()
        yield partial
        refuse_existing(path)
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
