"""Masks for existing tracks, from a COCO file of instances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from reeds_ros.annotation.boxes import keys_around
from reeds_ros.annotation.exchange.label_file import Imported, LabelFile
from reeds_ros.annotation.exchange.mask_frames import mask_time_ms, named_shot
from reeds_ros.annotation.exchange.outlines import columns_of, outlines_px
from reeds_ros.annotation.labels import MOST_MASKS, Made, Mask, Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.truth.coco_files import CocoImage
from reeds_ros.truth.coco_masks import Polygons, RunLengths, coded_mask, united_counts

MOST_IMAGES, MOST_ANNOTATIONS = 500_000, 100_000
# A few bytes can stand for a whole picture, so the file's size does not bound the work.
MOST_PIXELS = 20_000_000_000


@dataclass(frozen=True)
class _Info:
    contributor: Any = None


@dataclass(frozen=True)
class _File:
    images: list[Any]
    annotations: list[Any]
    info: _Info | None = None


@dataclass(frozen=True, slots=True)
class _Image:
    id: int
    file_name: str = ""
    width: int | None = None
    height: int | None = None
    topic: str | None = None
    stamp_ns: Annotated[int, Field(ge=0, lt=2**63)] | None = None


@dataclass(frozen=True, slots=True)
class _Attributes:
    track_id: int | None = None


@dataclass(frozen=True, slots=True)
class _Annotation:
    image_id: int
    segmentation: Any = None
    track_id: int | None = None
    attributes: _Attributes | None = None
    score: float | None = None


@dataclass(frozen=True)
class _Frame:
    camera: str
    time_ms: int
    image: CocoImage


@dataclass
class _Parts:
    """The annotations of one track in one frame. `place` is that of the first."""

    place: str
    made: Made
    coded: list[dict[str, Any]] = field(default_factory=list)


def read_coco(
    file: LabelFile, document: object, recording: Recording, existing: Sequence[Track]
) -> Imported:
    given = file.checked("", document, _File)
    file.limit("images", len(given.images), MOST_IMAGES, "images")
    file.limit("annotations", len(given.annotations), MOST_ANNOTATIONS, "annotations")
    tracks = {track.id: track for track in existing}
    found = _parts(file, given, recording, tracks)
    counts = {key: united_counts(parts.coded) for key, parts in found.items()}
    pixels = sum(
        len(columns_of(each, frame.image.height)) * frame.image.height
        for (_, frame), each in counts.items()
    )
    file.limit("annotations", pixels, MOST_PIXELS, "pixels in the columns that its masks span")
    masks: dict[int, list[Mask]] = {}
    for (track_id, frame), parts in found.items():
        if polygons_px := outlines_px(counts[track_id, frame], frame.image.height):
            fields = {"camera": frame.camera, "time_ms": frame.time_ms, "polygons_px": polygons_px}
            mask = file.checked(parts.place, parts.made.model_dump() | fields, Mask, made=True)
            masks.setdefault(track_id, []).append(mask)
        else:
            file.note("masks left out, since they cover no pixel")
    changed = [_with_masks(file, tracks[track_id], new) for track_id, new in masks.items()]
    return Imported(changed, notes=file.notes)


def _parts(
    file: LabelFile, given: _File, recording: Recording, tracks: Mapping[int, Track]
) -> dict[tuple[int, _Frame], _Parts]:
    images = _images(file, given.images)
    who = given.info.contributor if given.info else None
    drawn, predicted = file.made(who if isinstance(who, str) else None), file.made(None)
    frames: dict[int, _Frame] = {}
    found: dict[tuple[int, _Frame], _Parts] = {}
    for number, value in enumerate(given.annotations):
        each = file.checked(place := f"annotations[{number}]", value, _Annotation)
        if each.segmentation in (None, [], [[]]):
            file.note("annotations left out, since they have no segmentation")
            continue
        if each.image_id not in images:
            raise file.fault(f"{place}.image_id", f"{each.image_id} is not among the images")
        if each.image_id not in frames:
            frames[each.image_id] = _frame(file, *images[each.image_id], recording)
        frame, track = frames[each.image_id], _track(file, place, each, tracks)
        if not keys_around(track, frame.time_ms):
            cause = f"track {track.id} is absent at {frame.time_ms / 1000:.3f} s"
            raise file.fault(place, f"{cause}; give it a box there first")
        made = drawn if each.score is None else predicted
        parts = found.setdefault((track.id, frame), _Parts(place, made))
        parts.coded.append(_coded(file, f"{place}.segmentation", each.segmentation, frame.image))
    return found


def _images(file: LabelFile, given: list[Any]) -> dict[int, tuple[str, _Image]]:
    images: dict[int, tuple[str, _Image]] = {}
    for number, value in enumerate(given):
        image = file.checked(place := f"images[{number}]", value, _Image)
        if image.id in images:
            raise file.fault(f"{place}.id", f"the id {image.id} is used twice")
        images[image.id] = place, image
    return images


def _frame(file: LabelFile, place: str, image: _Image, recording: Recording) -> _Frame:
    try:
        shot = named_shot(recording, image.file_name, image.topic, image.stamp_ns)
    except ValueError as error:
        raise file.fault(place, str(error)) from None
    size = shot.lens.frame_format.width, shot.lens.frame_format.height
    if (stated := (image.width or size[0], image.height or size[1])) != size:
        cause = "it is {}x{}, but the camera's frames are {}x{}".format(*stated, *size)
        raise file.fault(place, cause)
    return _Frame(shot.lens.topic, mask_time_ms(recording, shot), CocoImage(0, "", *size))


def _track(file: LabelFile, place: str, each: _Annotation, tracks: Mapping[int, Track]) -> Track:
    track_id, key = each.track_id, "track_id"
    if track_id is None and each.attributes:
        track_id, key = each.attributes.track_id, "attributes.track_id"
    if track_id is None:
        raise file.fault(place, "it has no track_id, which says whose mask it is")
    if track_id not in tracks:
        raise file.fault(f"{place}.{key}", f"the run's labels have no track {track_id}")
    return tracks[track_id]


def _coded(file: LabelFile, place: str, given: object, image: CocoImage) -> dict[str, Any]:
    shape: Polygons | RunLengths
    if isinstance(given, dict):
        shape = file.checked(place, given, RunLengths)
    else:
        shape = file.checked(place, given, Polygons)
    try:
        return coded_mask(shape, image)
    except ValueError as error:
        raise file.fault(place, str(error)) from None


def _with_masks(file: LabelFile, track: Track, new: list[Mask]) -> Track:
    masks = {(each.camera, each.time_ms): each for each in (*track.masks, *new)}
    file.limit("annotations", len(masks), MOST_MASKS, f"masks for track {track.id}")
    file.note("masks that replace an earlier one", len(track.masks) + len(new) - len(masks))
    if track.reviewed_by:
        file.note("reviewed tracks that need a new review, since they have new masks")
    return Track.model_validate(vars(track) | {"masks": tuple(masks.values()), "reviewed_by": None})
