"""Copies the parts of a run into one folder, and proves the copy by reading it from the disk."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reeds_ros.errors import DataError
from reeds_ros.log.bags import open_own_bag
from reeds_ros.log.durability import locked
from reeds_ros.log.files import BufferPool, new_folder, opened, partial_file, sync_path
from reeds_ros.log.manifest import MANIFEST_FILE
from reeds_ros.log.offload_plan import (
    Plan,
    bytes_to_copy,
    contents,
    is_relinked,
    plan_offload,
    same_bytes,
    same_size,
)
from reeds_ros.log.parts import unfinished_copy
from reeds_ros.log.run_files import RUN_FILE
from reeds_ros.log.verify import verify_bag

_BLOCK_BYTES = 64 << 20
_SEGMENTS = "segment_*.mcap"


@dataclass
class Offloaded:
    """`bags` says where each verified bag lies. Each of the `faults` kept a bag out of the copy."""

    copied_bytes: int = 0
    bags: dict[str, Path] = field(default_factory=dict)
    faults: list[DataError] = field(default_factory=list)


def offload(
    sources: Sequence[Path],
    dest: Path,
    disks: Sequence[Path] = (),
    progress: Callable[[float], None] | None = None,
) -> Offloaded:
    """Makes or adds to the run `dest`, with bags on the `disks` too. Only reads the sources."""
    plan = plan_offload(sources, dest, disks)
    copier = _Copier(plan, dest, progress)
    if not dest.exists():
        with new_folder(dest) as folder:
            copier.copy_and_compare(plan.run_file, folder / RUN_FILE)
        sync_path(dest.parent)
    (dest / "bags").mkdir(exist_ok=True)
    with locked(dest / "bags", "another offload is writing here; wait until it ends"):
        # From here until the last bag is done, readers see that the copy is not whole.
        for name in plan.bags:
            _mark_unfinished(dest / name, plan.homes[name])
        sync_path(dest / "bags")
        sync_path(dest)
        copier.copy_small_files()
        for name in plan.bags:
            try:
                copier.copy_bag(name)
            except DataError as error:
                copier.result.faults.append(error)
    return copier.result


def _mark_unfinished(folder: Path, home: Path) -> None:
    if home == folder:
        return
    unfinished = unfinished_copy(folder)
    home.parent.mkdir(exist_ok=True)
    if home != unfinished and not os.path.lexists(unfinished):
        unfinished.symlink_to(home)
    home.mkdir(exist_ok=True)
    sync_path(home.parent)
    sync_path(home.parent.parent)


def _drop_stale_files(source: Path, home: Path) -> None:
    """The source may have been recovered since the last try. Verifying finds a stale segment."""
    for copy in home.iterdir():
        same = same_size if copy.match(_SEGMENTS) else same_bytes
        original = source / copy.name
        if copy.is_file() and not (original.is_file() and same(original, copy)):
            copy.unlink()


class _Copier:
    def __init__(self, plan: Plan, dest: Path, progress: Callable[[float], None] | None) -> None:
        self.result = Offloaded()
        self._plan = plan
        self._dest = dest
        self._progress = progress
        self._done = 0.0
        self._total = sum(
            bytes_to_copy(source, plan.homes[name]) + bytes_to_copy(source)
            for name, source in plan.bags.items()
        )

    def copy_small_files(self) -> None:
        for name, source in self._plan.others.items():
            if not (self._dest / name).exists():
                self.copy_and_compare(source, self._dest / name)
        for name, source in self._plan.versions.items():
            if not (folder := self._dest / name).exists():
                unfinished = unfinished_copy(folder)
                shutil.rmtree(unfinished, ignore_errors=True)
                for path in (source, *contents(source)):
                    self.copy_and_compare(path, unfinished / path.relative_to(source))
                unfinished.rename(folder)
                sync_path(folder.parent)

    def copy_bag(self, name: Path) -> None:
        source, home, folder = self._plan.bags[name], self._plan.homes[name], self._dest / name
        unfinished = unfinished_copy(folder)
        if home != folder or is_relinked(folder):
            _drop_stale_files(source, home)
        pairs = [(path, home / path.relative_to(source)) for path in contents(source)]
        for path, copy in sorted(pairs, key=lambda pair: pair[0].name == MANIFEST_FILE):
            if not copy.exists():  # verifying reads the segments back
                (self._copy if path.match(_SEGMENTS) else self.copy_and_compare)(path, copy)
        try:
            self._verify(home)
        except DataError:
            self._mend(source, home, pairs)
        if home != folder:
            unfinished.rename(folder)
        elif unfinished.is_symlink():
            unfinished.unlink()
        sync_path(folder.parent)
        self.result.bags[folder.name] = folder.resolve()

    def copy_and_compare(self, source: Path, target: Path) -> None:
        """Of a folder, it makes only the folder."""
        if source.is_dir():
            target.mkdir(exist_ok=True)
            sync_path(target.parent)
            return
        self._copy(source, target)
        if not same_bytes(source, target):
            target.unlink()
            raise DataError(target, "was read back wrong from the disk, which may be failing")

    def _mend(self, source: Path, home: Path, pairs: list[tuple[Path, Path]]) -> None:
        """Copies once more each file that differs, provided that the source is whole."""
        try:
            verify_bag(open_own_bag(source, BufferPool()))
        except DataError as error:
            cause = f"{error.cause}. Offload again after `reeds recover --thorough` on this source"
            raise DataError(error.path, cause, place=error.place) from error
        for path, copy in pairs:
            if path.is_file() and not same_bytes(path, copy):
                self._copy(path, copy)
        try:
            self._verify(home)
        except DataError as error:
            cause = "is read back wrong from the disk, which may be failing; the source is whole"
            raise DataError(error.path, cause, place=error.place) from error

    def _verify(self, folder: Path) -> None:
        for path in folder.glob("*"):
            _put_on_disk(path)
        bag = open_own_bag(folder, BufferPool())
        stored = sum(stream.messages for stream in bag.streams.values())
        share = bytes_to_copy(folder) / max(stored, 1)
        verify_bag(bag, lambda: self._advance(share))

    def _copy(self, source: Path, target: Path) -> None:
        partial = partial_file(target)
        try:
            with opened(source) as reader, opened(partial, os.O_WRONLY | os.O_CREAT) as writer:
                os.ftruncate(writer, 0)
                while count := os.sendfile(writer, reader, None, _BLOCK_BYTES):
                    self.result.copied_bytes += count
                    self._advance(count)
            _put_on_disk(partial)
            partial.replace(target)
            sync_path(target.parent)
        except OSError as error:
            raise DataError(source, f"cannot be copied to {target}: {error.strerror}") from error

    def _advance(self, size: float) -> None:
        before, self._done = self._done, self._done + size
        step = max(self._total, 1) / 1000
        if self._progress and before // step < self._done // step:
            self._progress(min(1.0, self._done / max(self._total, 1)))


def _put_on_disk(path: Path) -> None:
    """And out of the page cache, so that the next read shows what the disk holds."""
    with opened(path) as descriptor:
        os.fsync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
