"""Takes a calibration from the run in which it was found to another run of the same rig."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from reeds_ros.errors import DataError, UsageError
from reeds_ros.log.calibration import Calibration, Transform
from reeds_ros.log.documents import read_yaml
from reeds_ros.log.run_files import CALIBRATION_FILE, RUN_FILE, RunFile, read_calibration
from reeds_ros.log.versions import check_version, version_hash, versions


@dataclass(frozen=True, eq=False)
class Source:
    """The version in `folder`. `run` is None if that was copied out of its run."""

    folder: Path
    calibration: Calibration
    hash: str
    run: RunFile | None


@dataclass(frozen=True, eq=False)
class Carried:
    """What was taken over: by topic the names of the calibration's fields, and frames."""

    calibration: Calibration
    topics: Mapping[str, list[str]]
    frames: Collection[str]


def read_source(path: Path) -> Source:
    """Of a version's folder, or a run's newest version. Its uncalibrated cameras are left out."""
    if path.name == CALIBRATION_FILE and path.is_file():
        path = path.parent
    if (path / RUN_FILE).is_file() and (found := versions(path / "calibration")):
        path = found[-1]
    if not (path / CALIBRATION_FILE).is_file():
        cause = "is neither a run nor a version of a calibration, such as RUN/calibration/0002"
        raise DataError(path, cause if path.exists() else "there is no such folder")
    check_version(path)
    home = path.resolve().parent
    is_in_run = home.name == "calibration" and (home.parent / RUN_FILE).is_file()
    described = read_yaml(home.parent / RUN_FILE, RunFile) if is_in_run else None
    calibration = read_calibration(path)
    lenses = {topic: each for topic, each in calibration.cameras.items() if each.k[0]}
    return Source(path, replace(calibration, cameras=lenses), version_hash(path), described)


def by_topic(calibration: Calibration) -> dict[str, Mapping[str, Any]]:
    """Each of its fields that has an entry for a topic."""
    values = {each.name: getattr(calibration, each.name) for each in fields(calibration)}
    return {name: value for name, value in values.items() if isinstance(value, Mapping)}


def carry(
    source: Source,
    own: Calibration,
    rig_name: str,
    topics: Collection[str],
    frames: Collection[str],
) -> Carried:
    """Lays the source over `own`, for a rig with those topics and frames. Raises UsageError."""
    if source.run and source.run.rig.name != rig_name:
        raise UsageError(
            f"{source.folder} is of the rig {source.run.rig.name!r}, not of {rig_name!r}"
        )
    for topic in sorted(own.cameras.keys() & source.calibration.cameras.keys()):
        there, here = (
            f"{each.width}x{each.height} in the frame {each.frame_id}"
            for each in (source.calibration.cameras[topic], own.cameras[topic])
        )
        if there != here:
            raise UsageError(
                f"{topic} is {there} in {source.folder}, but {here} here; calibrate it as it is now"
            )
    merged: dict[str, Any] = {}
    taken: dict[str, list[str]] = {}
    for name, entries in by_topic(source.calibration).items():
        new = {topic: value for topic, value in entries.items() if topic in topics}
        merged[name] = {**getattr(own, name), **new}
        for topic in new:
            taken.setdefault(topic, []).append(name)
    links, moved = _links(source.calibration, own, frames)
    if not taken and not moved:
        raise UsageError(f"{source.folder} knows none of the topics and frames that are here")
    return Carried(replace(own, transforms=links, **merged), taken, moved)


def _links(
    source: Calibration, own: Calibration, frames: Collection[str]
) -> tuple[list[Transform], set[str]]:
    """`own`'s tree with the source's poses, and the frames that have them."""
    given = {each.child: each for each in source.transforms}
    links = {each.child: each for each in own.transforms}

    def above(frame: str) -> list[str]:
        return [links[frame].parent, *above(links[frame].parent)] if frame in links else []

    waiting = sorted({*frames, *(each.parent for each in own.transforms)})
    while waiting:  # A frame that had no mount gets the source's.
        frame = waiting.pop()
        if frame not in links and (link := given.get(frame)) and frame not in above(link.parent):
            links[frame] = link
            waiting.append(link.parent)
    moved = set()
    for frame in sorted(links, key=lambda each: len(above(each))):
        for anchor in above(frame):
            if (anchor_from_frame := source.transform(anchor, frame)) is not None:
                link, so_far = links[frame], Calibration(transforms=list(links.values()))
                if frame in given and given[frame].parent == link.parent:
                    links[frame] = given[frame]  # to the last bit, on every host
                else:
                    parent_from_anchor = so_far.transform(link.parent, anchor)
                    assert parent_from_anchor is not None
                    pose = parent_from_anchor @ anchor_from_frame
                    links[frame] = replace(link, parent_from_child=pose)
                moved.add(frame)
                break
    return list(links.values()), moved
