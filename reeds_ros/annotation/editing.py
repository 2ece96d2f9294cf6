"""What a person can do to a track. Whatever changes is theirs, and needs a new review."""

import math
from collections.abc import Iterable
from typing import Any

from pydantic import ConfigDict, Field, ValidationError

from reeds_ros.annotation.boxes import box_at, keys_around
from reeds_ros.annotation.labels import (
    MOST_KEYS,
    Angles,
    Centre,
    Key,
    Mask,
    Name,
    Polygons,
    Record,
    Size,
    TimeMs,
    Track,
)
from reeds_ros.errors import UsageError


class _Given(Record):
    model_config = ConfigDict(extra="forbid")


class NewKey(_Given):
    time_ms: TimeMs
    centre_m: Centre
    angles_rad: Angles
    leaves: bool = False


class MaskPlace(_Given):
    camera: Name
    time_ms: TimeMs


class NewMask(MaskPlace):
    polygons_px: Polygons


class Edit(_Given):
    """What is left out stays. A key or a mask replaces one of the same time."""

    class_name: Name | None = None
    size_m: Size | None = None
    put_keys: list[NewKey] = Field(default=[], max_length=MOST_KEYS)
    drop_keys: list[TimeMs] = Field(default=[], max_length=MOST_KEYS)
    put_masks: tuple[NewMask, ...] = ()
    drop_masks: tuple[MaskPlace, ...] = ()
    reviewed: bool | None = None


def edited(track: Track | None, number: int, edit: Edit, person: str) -> Track:
    """With no track, a new one of that number. Raises UsageError."""
    own: dict[str, Any] = {"source": "person", "author": person}
    fields: dict[str, Any] = (
        dict(vars(track)) if track else {"id": number, "keys": (), "masks": ()} | own
    )
    given = {name: getattr(edit, name) for name in {"class_name", "size_m"} & edit.model_fields_set}
    if any(fields.get(name) != value for name, value in given.items()):
        fields |= given | own
    dropped_ms, dropped = set(edit.drop_keys), {(m.camera, m.time_ms) for m in edit.drop_masks}
    keys = {key.time_ms: key for key in fields["keys"] if key.time_ms not in dropped_ms}
    fields |= own if len(keys) < len(fields["keys"]) else {}
    keys |= {key.time_ms: _put_key(track, key, person) for key in edit.put_keys}
    if not keys:
        raise UsageError("an object needs a key frame; delete the object instead")
    masks = {
        at: mask for mask in fields["masks"] if (at := (mask.camera, mask.time_ms)) not in dropped
    }
    masks |= {(mask.camera, mask.time_ms): Mask(**dict(mask), **own) for mask in edit.put_masks}
    made = _track(fields, keys.values(), masks.values())
    if absent := [m for m in edit.put_masks if not keys_around(made, m.time_ms)]:
        raise UsageError(f"object {number} has no box at {absent[0].time_ms} ms, to bear a mask")
    if edit.reviewed and made.class_name is None:
        raise UsageError(f"object {number} has no class; give it one before it is reviewed")
    if edit.reviewed is None and made == track:
        return made
    return made.model_copy(update={"reviewed_by": person if edit.reviewed else None})


def split(track: Track, time_ms: int, number: int, person: str) -> tuple[Track, Track]:
    """From that time on it is another object, of that number."""
    if (box := box_at(track, time_ms)) is None or time_ms <= track.keys[0].time_ms:
        raise UsageError("an object can be split only where it is, and after its first frame")
    keys = {key.time_ms: key for key in track.keys}
    # Each part keeps the boxes that it had between keys.
    for at_ms in (time_ms, (time_ms - 1) // 1000 * 1000):
        if at_ms not in keys and (box := box_at(track, at_ms)):
            pose = {"centre_m": box.centre_m.tolist(), "angles_rad": box.angles_rad}
            made = {"source": "person", "author": person, "deviation_m": box.deviation_m}
            keys[at_ms] = Key.model_validate({"time_ms": at_ms} | pose | made)
    first, second = (
        _track(
            vars(track) | _unreviewed(person) | {"id": own_number},
            (key for at_ms, key in keys.items() if (at_ms >= time_ms) == is_later),
            (mask for mask in track.masks if (mask.time_ms >= time_ms) == is_later),
        )
        for own_number, is_later in ((track.id, False), (number, True))
    )
    return first, second


def joined(track: Track, other: Track, person: str) -> Track:
    """It keeps its size, and its own boxes where both are present."""
    others = [key for key in other.keys if not keys_around(track, key.time_ms)]
    masks = {(mask.camera, mask.time_ms): mask for mask in (*other.masks, *track.masks)}
    fields = (
        vars(track) | _unreviewed(person) | {"class_name": track.class_name or other.class_name}
    )
    return _track(fields, [*track.keys, *others], masks.values())


def _put_key(track: Track | None, key: NewKey, person: str) -> Key:
    """A box that stays where it was is as uncertain as it was."""
    box = box_at(track, key.time_ms) if track else None
    deviation_m = box.deviation_m if box and math.dist(box.centre_m, key.centre_m) < 1e-3 else 0
    return Key(**dict(key), source="person", author=person, deviation_m=deviation_m)


def _unreviewed(person: str) -> dict[str, Any]:
    return {"source": "person", "author": person, "reviewed_by": None}


def _track(fields: dict[str, Any], keys: Iterable[Key], masks: Iterable[Mask]) -> Track:
    in_order = sorted(keys, key=lambda key: key.time_ms)
    try:
        return Track.model_validate(fields | {"keys": in_order, "masks": list(masks)})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
