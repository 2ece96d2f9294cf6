"""Makes truth of the frames that were reviewed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reeds_ros.annotation.boxes import Box, box_at, boxes_at, seconds_of
from reeds_ros.annotation.labels import Labels, Track
from reeds_ros.annotation.masks import Shape, fill, shape_at
from reeds_ros.annotation.outlines import bounds_px
from reeds_ros.annotation.recording import FRAME_REACH_MS, Lens, Recording
from reeds_ros.annotation.sightings import Sighting, sightings
from reeds_ros.annotation.store import adding_labels
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run
from reeds_ros.log.run_writer import add_truth
from reeds_ros.log.versions import versions
from reeds_ros.truth import BOX, BOX_3D, Box3DTruth, BoxTruth, MapKind, MapTruth, Truth
from reeds_ros.truth.records import UNLABELLED

LEAST_VISIBILITY = 0.25
LEAST_SIDE_PX = 4
# Of a box's length. One that is less sure than this would score an answer by chance.
MOST_DEVIATION = 0.1

Progress = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class Seen:
    sighting: Sighting
    shape: Shape

    @property
    def track(self) -> Track:
        return self.sighting.box.track

    @property
    def xywh_px(self) -> NDArray[np.float64]:
        """A mask's is tight. That round a 3D box is somewhat larger than the object."""
        if not self.shape:
            return bounds_px(self.sighting.outline_px)
        centres_px = np.concatenate(self.shape)
        return bounds_px(np.concatenate([centres_px - 0.5, centres_px + 0.5]))

    @property
    def is_ignored(self) -> bool:
        is_clear = self.sighting.visibility >= LEAST_VISIBILITY and _is_sure(self.sighting.box)
        return bool(self.xywh_px[2:].min() < LEAST_SIDE_PX or not (is_clear or self.shape))


# For each camera, what it sees in each frame, by stamp.
Views = dict[Lens, dict[int, list[Seen]]]


def check_publishable(labels: Labels, recording: Recording) -> list[int]:
    """The reviewed seconds. Raises UsageError."""
    if not (seconds := sorted(labels.reviews.keys() & set(recording.seconds))):
        raise UsageError("no frame has been reviewed, so there is nothing to publish")
    check_classified(labels.tracks, seconds, recording.span)
    return seconds


def check_classified(tracks: Sequence[Track], seconds: Sequence[int], span: range) -> None:
    wanted = set(seconds)
    for track in tracks:
        if track.class_name is None and (own := wanted.intersection(seconds_of(track, span))):
            raise UsageError(
                f"object {track.id} has no class, at {min(own) - span.start} s; "
                "give it one or delete it"
            )


def publish(recording: Recording, labels: Labels, progress: Progress | None = None) -> Path:
    """Adds a version of the labels and one of the truth, and gives the truth's folder."""
    made = truth_of(recording, labels, check_publishable(labels, recording), progress)
    # Opened anew, to keep what `reeds truth` may have added meanwhile.
    with open_run(path := recording.run.path) as run, adding_labels(path, labels):
        earlier = run.truth()
        # Masks of earlier labels would contradict these.
        maps = [*(each for each in earlier.maps if each.kind != MapKind.INSTANCES), *made.maps]
        add_truth(path, replace(earlier, boxes_2d=made.boxes_2d, boxes_3d=made.boxes_3d, maps=maps))
    return versions(path / "truth")[-1]


def truth_of(
    recording: Recording, labels: Labels, seconds: Sequence[int], progress: Progress | None = None
) -> Truth:
    """Boxes and masks alone, at seconds in which every object has a class."""
    numbers = {name: number for number, name in enumerate(labels.classes, 1)}
    names, credit = {number: name for name, number in numbers.items()}, credit_of(labels)
    present = tracks_by_second(labels, recording)
    rows = [
        (
            second * 10**9,
            numbers[str(box.track.class_name)],
            box.track.id,
            box.centre_m,
            box.track.size_m,
            box.angles_rad[2],
            not _is_sure(box),
        )
        for second in seconds
        for box in boxes_at(present[second], 1000 * second)
    ]
    stamps_ns = np.array(seconds, np.int64) * 10**9
    boxes_2d, maps = {}, []
    for lens, frames in views_of(recording, labels, seconds, progress).items():
        seen = [(stamp_ns, each) for stamp_ns, own in frames.items() for each in own]
        boxes = [
            (at, numbers[str(s.track.class_name)], s.xywh_px, s.xywh_px[2:].prod(), s.is_ignored)
            for at, s in seen
        ]
        ids = np.array([each.track.id for _, each in seen], np.int64)
        frames_ns = np.array(list(frames), np.int64)
        boxes_2d[lens.topic] = BoxTruth(names, frames_ns, np.array(boxes, BOX), credit, ids)
        if masked := {at: own for at, own in frames.items() if any(each.shape for each in own)}:
            load = partial(_instances, lens, list(masked.values()))
            masked_ns = np.array(list(masked), np.int64)
            maps.append(MapTruth(MapKind.INSTANCES, lens.topic, masked_ns, load, credit))
    return Truth(None, boxes_2d, Box3DTruth(names, stamps_ns, np.array(rows, BOX_3D), credit), maps)


def views_of(
    recording: Recording, labels: Labels, seconds: Sequence[int], progress: Progress | None = None
) -> Views:
    """In each frame, the farthest comes first."""
    views: Views = defaultdict(dict)
    present = tracks_by_second(labels, recording)
    lenses = [lens for lens in recording.lenses if lens.mount]
    for done, second in enumerate(seconds if lenses else (), 1):
        lidar_m = recording.points_m(1000 * second) if present[second] else np.zeros((0, 3))
        for lens in lenses:
            shot = recording.shot(lens, 1000 * second)
            if shot is None or (pose := shot.camera_from_world) is None:
                continue
            reach_ms = abs(shot.time_ms - 1000 * second) + FRAME_REACH_MS
            boxes = [box for t in present[second] if (box := box_at(t, shot.time_ms, reach_ms))]
            boxes.sort(key=lambda box: -(pose[2, :3] @ box.centre_m))
            views[lens][shot.stamp_ns] = [
                Seen(each, shape_at(recording, each.box.track, shot, 1000 * second))
                for each in sightings(shot, boxes, lidar_m)
            ]
        if progress:
            progress(done / len(seconds))
    return views


def tracks_by_second(labels: Labels, recording: Recording) -> dict[int, list[Track]]:
    present = defaultdict(list)
    for track in labels.tracks:
        for second in seconds_of(track, recording.span):
            present[second].append(track)
    return present


def credit_of(labels: Labels) -> str:
    """It is shown to everyone, so it counts people and does not name them."""
    made = {
        (each.source, each.author)
        for track in labels.tracks
        for each in (track, *track.keys, *track.masks)
    }
    makers = [
        _counted(sum(source == kind for source, _ in made), *words)
        for kind, words in (("program", ("program", "programs")), ("person", ("person", "people")))
        if any(source == kind for source, _ in made)
    ]
    reviewers = _counted(len(set(labels.reviews.values())), "person", "people")
    return f"{' and '.join(makers) or 'nobody, as there are no objects'}; reviewed by {reviewers}"


def _counted(count: int, one: str, many: str) -> str:
    return f"{count} {one if count == 1 else many}"


def _is_sure(box: Box) -> bool:
    return box.deviation_m <= MOST_DEVIATION * max(box.track.size_m)


def _instances(lens: Lens, frames: Sequence[Sequence[Seen]], index: int) -> NDArray[np.uint16]:
    """Where an object has a box but no mask, nothing is known."""
    numbers = np.zeros((lens.camera.height, lens.camera.width), np.uint16)
    for each in sorted(frames[index], key=lambda each: bool(each.shape)):
        shape = each.shape or [each.sighting.outline_px]
        fill(numbers, shape, each.track.id if each.shape else UNLABELLED)
    return numbers
