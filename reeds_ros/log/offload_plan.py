"""Decides what an offload copies and where to, and refuses it before a byte is written."""

import filecmp
import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.log.documents import read_yaml
from reeds_ros.log.files import nearest_existing
from reeds_ros.log.manifest import MANIFEST_FILE
from reeds_ros.log.parts import absent_bag, folder_on_disk, unfinished_copy
from reeds_ros.log.run import open_run
from reeds_ros.log.run_files import RUN_FILE, RunFile
from reeds_ros.log.versions import check_version

# Left free on each disk, for the file system's own records.
_MARGIN_BYTES = 1 << 20


@dataclass
class Plan:
    """Each key is a path in the run, and each value is where to copy it from.

    `homes` are the folders that take the bags' files.
    """

    run_file: Path
    described: RunFile
    bags: dict[Path, Path] = field(default_factory=dict)
    versions: dict[Path, Path] = field(default_factory=dict)
    others: dict[Path, Path] = field(default_factory=dict)
    homes: dict[Path, Path] = field(default_factory=dict)


def plan_offload(sources: Sequence[Path], dest: Path, disks: Sequence[Path]) -> Plan:
    """Raises UsageError or DataError, and changes nothing."""
    for source in sources:
        _check_places(source, dest, disks)
    plan = Plan(sources[0] / RUN_FILE, read_yaml(sources[0] / RUN_FILE, RunFile))
    if os.path.lexists(dest):
        if not (dest / RUN_FILE).is_file():
            raise UsageError(f"{dest} already exists and is not a run; name a new folder")
        _check_same_run(plan, dest)
    for source in sources:
        _check_same_run(plan, source)
        _add_source(plan, source)
    for group in (plan.versions, plan.others):
        for name, path in group.items():
            if os.path.lexists(dest / name):
                _refuse_conflict(path, dest / name)
    _place_bags(plan, dest, disks)
    return plan


def contents(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All that is under it but not hidden, each folder before its content. Links are followed."""
    if folder.resolve() in above:
        raise DataError(folder, "links to a folder above itself")
    for path in sorted(folder.glob("[!.]*")):
        if not path.is_dir() and not path.is_file():
            raise DataError(path, "is neither a file nor a folder, or links to nothing")
        yield path
        if path.is_dir():
            yield from contents(path, (*above, folder.resolve()))


def same_bytes(first: Path, second: Path) -> bool:
    """Of two files, or of all in two folders."""
    if first.is_dir() and second.is_dir():
        names = [path.relative_to(first) for path in contents(first)]
        return names == [path.relative_to(second) for path in contents(second)] and all(
            same_bytes(first / name, second / name) for name in names if (first / name).is_file()
        )
    filecmp.clear_cache()
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


def bytes_to_copy(source: Path, target: Path | None = None) -> int:
    """Of a file or a folder, less the files that `target` has at their full size."""
    total = 0
    for path in contents(source) if source.is_dir() else [source]:
        copy = target / path.relative_to(source) if target else None
        if path.is_file() and not (copy and same_size(path, copy)):
            total += path.stat().st_size
    return total


def same_size(source: Path, copy: Path) -> bool:
    return copy.is_file() and copy.stat().st_size == source.stat().st_size


def is_relinked(folder: Path) -> bool:
    """Whether an unfinished copy got its name when its disk's bags were linked anew."""
    return folder.is_symlink() and unfinished_copy(folder).is_symlink()


def _check_places(source: Path, dest: Path, disks: Sequence[Path]) -> None:
    if not (source / RUN_FILE).is_file():
        raise DataError(
            source,
            f"is not a run: it has no {RUN_FILE}" if source.exists() else "there is no such run",
        )
    for target in (dest, *disks):
        if target.resolve().is_relative_to(source.resolve()):
            raise UsageError(f"{target} is in the source {source}; put the copy elsewhere")
    if source.resolve().is_relative_to(dest.resolve()):
        raise UsageError(f"the source {source} is inside {dest}; put the copy elsewhere")


def _check_same_run(plan: Plan, run_path: Path) -> None:
    found = read_yaml(run_path / RUN_FILE, RunFile)
    if found.id != plan.described.id:
        raise UsageError(
            f"{plan.run_file.parent} is of the run {plan.described.id!r}, but {run_path} is of "
            f"{found.id!r}; only the parts of one run merge"
        )
    if found != plan.described:
        raise _conflict(plan.run_file, run_path / RUN_FILE)


def _add_source(plan: Plan, source: Path) -> None:
    with open_run(source) as run:
        bags = [bag.path for bag in run._bags]
        versions = [*run._labels, *run._truths, *run._calibrations]
    for version in versions:
        check_version(version)
    whole = {source / RUN_FILE, *bags, *versions}
    others = [p for p in contents(source) if whole.isdisjoint((p, *p.parents))]
    for group, paths in ((plan.bags, bags), (plan.versions, versions), (plan.others, others)):
        for path in paths:
            first = group.setdefault(path.relative_to(source), path)
            if group is plan.bags:
                _refuse_conflict(first / MANIFEST_FILE, path / MANIFEST_FILE)
            elif first != path:
                _refuse_conflict(first, path)


def _refuse_conflict(first: Path, second: Path) -> None:
    # Folders merge, but for numbered versions, which are whole and never change.
    merges = first.is_dir() and second.is_dir() and not _is_version(first)
    if not merges and not same_bytes(first, second):
        raise _conflict(first, second)


def _is_version(folder: Path) -> bool:
    return folder.parent.name in ("calibration", "truth", "labels") and folder.name.isdigit()


def _conflict(first: Path, second: Path) -> UsageError:
    return UsageError(
        f"{first} and {second} differ, and neither is overwritten; move the wrong one away"
    )


def _begun_home(source: Path, folder: Path) -> Path | None:
    """Where an earlier offload put, or began to put, the bag that will be `folder`."""
    unfinished = unfinished_copy(folder)
    if os.path.lexists(folder):
        if not folder.is_dir():
            raise absent_bag(folder)
        if not is_relinked(folder):
            _refuse_conflict(source / MANIFEST_FILE, folder / MANIFEST_FILE)
        return folder
    if unfinished.is_symlink() and not unfinished.readlink().parent.is_dir():
        raise absent_bag(unfinished)
    return unfinished.resolve() if os.path.lexists(unfinished) else None


def _place_bags(plan: Plan, dest: Path, disks: Sequence[Path]) -> None:
    """The largest first, each on the disk with the most room left."""
    room = _Room()
    parents = [dest / "bags", *(folder_on_disk(disk, plan.described.id) for disk in disks)]
    for name, source in (plan.versions | plan.others).items():
        if source.is_file() or name in plan.versions:
            room.take(dest, bytes_to_copy(source, dest / name))
    for name, source in plan.bags.items():
        if home := _begun_home(source, dest / name):
            if home.resolve() == source.resolve():
                raise UsageError(f"{dest / name} links to the source {source}, so it is no copy")
            plan.homes[name] = home
            room.take(home, bytes_to_copy(source, home) - _partial_bytes(home))
    sizes = {name: bytes_to_copy(path) for name, path in plan.bags.items()}
    given = Counter[Path]()
    for name in sorted(sizes.keys() - plan.homes.keys(), key=lambda name: (-sizes[name], name)):
        parent = max(parents, key=lambda parent: (room.left(parent), -given[parent]))
        home = unfinished_copy(dest / name) if parent == parents[0] else parent / name.name
        if os.path.lexists(home):
            raise UsageError(
                f"{home} already exists, and is never overwritten; choose another disk"
            )
        plan.homes[name] = home
        given[parent] += sizes[name]
        room.take(parent, sizes[name])
    room.check()


def _partial_bytes(home: Path) -> int:
    """What an interrupted copy left, and the next one writes over."""
    return sum(path.stat().st_size for path in home.glob(".*.partial"))


class _Room:
    """The free bytes of each file system, less those that are planned for it."""

    def __init__(self) -> None:
        self._disks: dict[int, tuple[Path, int]] = {}
        self._taken = Counter[int]()

    def left(self, path: Path) -> int:
        device = self._device(path)
        return self._disks[device][1] - self._taken[device]

    def take(self, path: Path, size: int) -> None:
        self._taken[self._device(path)] += size

    def check(self) -> None:
        for device, (path, free) in self._disks.items():
            if self._taken[device] > 0 and (needed := self._taken[device] + _MARGIN_BYTES) > free:
                raise ReedsError(
                    f"there is too little space: the disk of {path} would take {needed:,} bytes, "
                    f"and has {free:,} free. Make room, or add a disk with --disk. A bag is never "
                    "split between disks"
                )

    def _device(self, path: Path) -> int:
        existing = nearest_existing(path.resolve())
        device = existing.stat().st_dev
        if device not in self._disks:
            self._disks[device] = existing, shutil.disk_usage(existing).free
        return device
