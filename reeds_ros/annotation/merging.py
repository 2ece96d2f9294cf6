"""Adds tracks to labels that people have worked on, and loses none of their work."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from reeds_ros.annotation.boxes import box_at, keys_around, seconds_of
from reeds_ros.annotation.editing import fingerprint
from reeds_ros.annotation.labels import Labels, Track
from reeds_ros.errors import UsageError
from reeds_ros.truth.records import UNLABELLED

_SAMPLES = 9


def with_proposed(labels: Labels, proposed: Sequence[Track], span: range) -> Labels:
    """Tracks that no person has touched or reviewed give way. Reviewed frames stay as they are."""
    kept = [
        track
        for track in labels.tracks
        if _is_touched(track) or labels.reviews.keys() & seconds_of(track, span)
    ]
    taken = {track.id for track in kept}
    numbers = (number for number in count(1) if number not in taken)
    new = [
        part.model_copy(update={"id": next(numbers)})
        for track in proposed
        if not any(_is_same_object(track, other) for other in kept)
        for part in _outside(track, labels.reviews, span)
    ]
    if len(kept) + len(new) >= UNLABELLED:
        raise UsageError(f"a run can have at most {UNLABELLED - 1} objects")
    return labels.model_copy(update={"tracks": (*kept, *new), "published_by": None})


def with_imported(labels: Labels, tracks: Iterable[Track], reviews: Mapping[int, str]) -> Labels:
    """Each track replaces that of its id. A review holds only for what its reviewer saw."""
    before, given = {track.id: track for track in labels.tracks}, {t.id: t for t in tracks}
    changed = [track for track in given.values() if track != before.get(track.id)]
    replaced = [track for track in changed if track.id in before]
    others = [track for track in labels.tracks if track.id not in given]

    def are_same(tracks: Iterable[Track], second: int) -> bool:
        return all(fingerprint(t, second) == fingerprint(before.get(t.id), second) for t in tracks)

    held = {second: name for second, name in labels.reviews.items() if are_same(changed, second)}
    # Another tool keeps a file's marks of review, whatever was changed in it.
    brought = {
        second: name
        for second, name in reviews.items()
        if are_same(replaced, second) and not any(keys_around(t, 1000 * second) for t in others)
    }
    given |= {track.id: track.model_copy(update={"reviewed_by": None}) for track in replaced}
    update = {"tracks": tuple((before | given).values()), "reviews": brought | held}
    return labels.model_copy(update=update | {"published_by": None})


def _is_touched(track: Track) -> bool:
    made = (track, *track.keys)
    return bool(track.reviewed_by or track.masks) or any(each.source == "person" for each in made)


def _is_same_object(track: Track, other: Track) -> bool:
    """Whether its centre is mostly within the other's box, from above."""
    if (
        track.keys[0].time_ms > other.keys[-1].time_ms
        or other.keys[0].time_ms > track.keys[-1].time_ms
    ):
        return False
    shared = [key for key in track.keys if keys_around(other, key.time_ms)]
    inside = []
    for key in shared[:: len(shared) // _SAMPLES + 1]:
        box = box_at(other, key.time_ms)
        assert box is not None
        own_m = np.abs((key.centre_m - box.centre_m) @ box.rotation)[:2]
        inside.append((own_m <= np.array(other.size_m[:2]) / 2 + key.deviation_m).all())
    return 2 * sum(inside) > len(inside)


def _outside(track: Track, reviews: Mapping[int, str], span: range) -> Iterator[Track]:
    """The track with no box in a reviewed frame, if anything is left."""
    if not (reviewed := reviews.keys() & seconds_of(track, span)):
        yield track
        return
    keys = []
    for second in seconds_of(track, span):
        box, around = box_at(track, 1000 * second), keys_around(track, 1000 * second)
        if box and around and second not in reviewed:
            pose = {"centre_m": tuple(box.centre_m.tolist()), "angles_rad": box.angles_rad}
            leaves = second + 1 in reviewed or not keys_around(track, 1000 * second + 1)
            keys.append(
                around[0].model_copy(update=pose | {"time_ms": 1000 * second, "leaves": leaves})
            )
    if keys:
        yield track.model_copy(update={"keys": tuple(keys)})
