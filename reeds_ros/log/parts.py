"""A run that several hosts record in place: each host's part, and the bags that belong to it."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log.calibration import Calibration
from reeds_ros.log.documents import FORMAT, read_text, read_yaml, yaml_text
from reeds_ros.log.durability import is_locked, locked, placeholder
from reeds_ros.log.files import new_folder, replace_file, sync_path, sync_tree
from reeds_ros.log.run_files import (
    BAG_NAME,
    CALIBRATION_FILE,
    PRIVATE,
    RUN_FILE,
    Rig,
    RunFile,
    calibration_text,
    write_calibration,
    write_run_file,
)
from reeds_ros.log.versions import new_version


def begin_part(
    run_path: Path,
    *,
    run_id: str,
    rig_name: str,
    roles: Mapping[str, str],
    simulated: bool,
    calibration: Calibration,
    description: Mapping[str, object],
    host: str,
    hosts: Sequence[str],
    resume: bool,
) -> None:
    """Makes the run, or joins one that other hosts began there. Raises UsageError."""
    if not run_id:
        raise UsageError("a run's id cannot be empty")
    if host not in hosts or not all(re.fullmatch(BAG_NAME, each) for each in hosts):
        raise UsageError(
            f"{host!r} is not one of the hosts {', '.join(hosts)}, or they are no names"
        )
    described = RunFile(
        format=FORMAT,
        id=run_id,
        rig=Rig(name=rig_name, roles=dict(sorted(roles.items()))),
        simulated=simulated,
        privacy=PRIVATE,
        hosts=sorted(hosts),
        bags=[],
    )
    try:
        _make_run(run_path, described, calibration)
    except (UsageError, OSError):
        if not (run_path / RUN_FILE).is_file():  # else another host came first
            raise
    _check_same_run(run_path, described, calibration)
    part = run_path / "parts" / host
    with locked(run_path):
        if part.exists() and not resume:
            raise UsageError(
                f"{run_path} already has the part of {host}, which is never overwritten; "
                "go on with that trip by --resume, or choose another name"
            )
        (part / "bags").mkdir(parents=True, exist_ok=True)
        _keep_settings(part, yaml_text(dict(description)))
        sync_tree(part)
        sync_path(part.parent)


def new_bag_folder(run_path: Path, host: str, device: str, disk: Path | None = None) -> Path:
    """Notes the device's next bag in the host's part, and returns where to create it."""
    if not re.fullmatch(BAG_NAME, device):
        raise UsageError(f"{device!r} cannot name a bag: use letters, digits, _, - and .")
    bags, notes = run_path / "bags", run_path / "parts" / host / "bags"
    described = read_yaml(run_path / RUN_FILE, RunFile)
    home = bags if disk is None else folder_on_disk(disk, described.id)
    with locked(run_path):
        home.mkdir(exist_ok=True)
        taken = bag_names(run_path, described) | {path.name for path in home.iterdir()}
        names = (device if number == 1 else f"{device}.{number}" for number in count(1))
        folder = home / next(name for name in names if name not in taken)
        placeholder(folder).touch()
        sync_path(home)
        if disk is not None:
            sync_path(disk)
            (bags / folder.name).symlink_to(folder)
            sync_path(bags)
        (notes / folder.name).touch()
        sync_path(notes)
    return folder


def bag_folders(run_path: Path, device: str) -> list[Path]:
    """The device's bags, oldest first, with any that was noted but never made."""
    pattern = re.compile(rf"{re.escape(device)}(?:\.([0-9]+))?")
    names = bag_names(run_path, read_yaml(run_path / RUN_FILE, RunFile))
    numbered = sorted((int(m[1] or 1), m[0]) for m in map(pattern.fullmatch, names) if m)
    return [run_path / "bags" / name for _, name in numbered]


def folder_on_disk(disk: Path, run_id: str) -> Path:
    """Where a run keeps bags on a disk other than its own."""
    if not disk.is_dir():
        raise UsageError(f"{disk} is not a folder; is that disk mounted?")
    return disk.resolve() / (re.sub(r"[^\w.-]", "_", run_id)[:60] + ".bags")


def bag_names(run_path: Path, described: RunFile) -> set[str]:
    """Of all the bags that are there or should be."""
    found = [p for p in (run_path / "bags").glob("[!.]*") if p.is_dir() or p.is_symlink()]
    noted = run_path.glob("parts/*/bags/[!.]*")
    unfinished = {p.stem[1:] for p in (run_path / "bags").glob(".*.offloading")}
    return {path.name for path in (*found, *noted)} | unfinished | set(described.bags)


def missing_hosts(run_path: Path, described: RunFile) -> list[str]:
    return [host for host in described.hosts if not (run_path / "parts" / host).is_dir()]


def unfinished_copy(folder: Path) -> Path:
    """What an offload calls a bag or a version until its copy is proved."""
    return folder.with_name(f".{folder.name}.offloading")


def never_begun(folder: Path) -> bool:
    """Whether the recorder ended between noting a bag and making it."""
    return not folder.exists() and placeholder(folder.resolve()).exists()


def absent_bag(folder: Path) -> DataError:
    """Why a run's `bags/NAME` is not there."""
    if never_begun(folder):
        return unclosed_bag(folder)
    if os.path.lexists(unfinished_copy(folder)):
        return DataError(folder, "the bag is missing: run its `reeds offload` again, to the end")
    if folder.is_symlink():
        target = folder.readlink()
        relink = (
            f"ln -sfn MOUNT/{shlex.quote(target.parent.name)}/* {shlex.quote(f'{folder.parent}/')}"
        )
        return DataError(
            folder,
            f"the bag is missing: it lies on another disk, at {target}. Mount that disk. If it is "
            f"now at the absolute path MOUNT, run: {relink}",
        )
    notes = folder.parent.parent.glob("parts/*/bags/*")
    hosts = [note.parents[1].name for note in notes if note.name == folder.name]
    return DataError(
        folder, "the bag is missing" + (f" from the part of {hosts[0]}" if hosts else "")
    )


def unclosed_bag(folder: Path) -> DataError:
    if folder.is_dir() and is_locked(folder):
        return DataError(
            folder, "the bag is still being recorded or recovered; wait until that ends"
        )
    return DataError(folder, f"the bag was never closed; {_recover_advice(folder)}")


def with_advice(error: DataError, folder: Path) -> DataError:
    """Of a closed bag whose files are not as they were written."""
    cause = f"{error.cause}. After a crash or a power cut, {_recover_advice(folder)}"
    return DataError(error.path, cause, place=error.place)


def _recover_advice(folder: Path) -> str:
    run_path = folder.parent.parent if folder.parent.name == "bags" else folder
    return f"run `reeds recover {shlex.quote(str(run_path))}`"


def _make_run(run_path: Path, described: RunFile, calibration: Calibration) -> None:
    with new_folder(run_path) as folder:
        (folder / "bags").mkdir()
        (folder / "parts").mkdir()
        with new_version(folder / "calibration") as version:
            write_calibration(version, calibration)
        write_run_file(folder, described)
        sync_tree(folder)
    sync_path(run_path.parent)


def _check_same_run(run_path: Path, described: RunFile, calibration: Calibration) -> None:
    found = read_yaml(run_path / RUN_FILE, RunFile)
    if found.id != described.id:
        raise UsageError(
            f"{run_path} already holds the run {found.id!r}, not {described.id!r}, and is never "
            "overwritten; choose another name"
        )
    differences = [key for key, value in described if getattr(found, key) != value]
    first = run_path / "calibration" / "0001" / CALIBRATION_FILE
    if read_text(first) != calibration_text(calibration):
        differences.append("calibration")
    if differences:
        raise UsageError(
            f"{run_path} was begun with another rig file: it differs in {', '.join(differences)}"
        )


def _keep_settings(part: Path, text: str) -> None:
    """A part that is resumed with other settings keeps the earlier ones too."""
    paths = (part / ("settings.yaml" if n == 1 else f"settings.{n}.yaml") for n in count(1))
    latest = None
    while (path := next(paths)).exists():
        latest = read_text(path)
    if latest != text:
        replace_file(path, text)
