"""Adds tracks to labels that people have worked on, and loses none of their work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from reeds_ros.annotation.automatic.keys import AUTHOR
from reeds_ros.annotation.boxes import box_at, keys_around, seconds_of
from reeds_ros.annotation.fingerprints import fingerprint, holding_reviews
from reeds_ros.annotation.labels import Labels, Track
from reeds_ros.errors import UsageError
from reeds_ros.truth.records import UNLABELLED

_SAMPLES = 9


def with_proposed(labels: Labels, proposed: Sequence[Track], span: range) -> Labels:
    """Untouched automatic tracks give way. Reviewed frames stay as they are."""
    kept = [
        track
        for track in labels.tracks
        if is_touched(track) or labels.reviews.keys() & seconds_of(track, span)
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


def with_changed(labels: Labels, changed: Collection[Track]) -> Labels:
    """Each track replaces that of its id. A review holds only for what its reviewer saw."""
    tracks = {track.id: track for track in labels.tracks}
    reviews = holding_reviews(labels.reviews, [(tracks.get(new.id), new) for new in changed])
    for new in changed:
        tracks[new.id] = new.model_copy(update={"reviewed_by": None}) if new.id in tracks else new
    update = {"tracks": tuple(tracks.values()), "reviews": reviews, "published_by": None}
    return labels.model_copy(update=update)


def with_newer(own: Labels, base: Labels, newer: Labels, span: range) -> Labels:
    """Both others came from `base`. Where both changed one object, `own` has its way."""
    before, now = ({track.id: track for track in each.tracks} for each in (base, own))
    theirs = {
        track.id: track
        for track in newer.tracks
        if is_touched(track) and track != before.get(track.id) == now.get(track.id)
    }
    deleted = [track for track in base.tracks if track.id not in now]
    rest = [
        track
        for track in newer.tracks
        if track.id not in theirs
        and not any(t.class_name == track.class_name and _is_same_object(track, t) for t in deleted)
    ]
    merged = with_proposed(with_changed(own, theirs.values()), rest, span)
    merged_tracks, newer_tracks = (
        [track.model_copy(update={"id": 1}) for track in each.tracks] for each in (merged, newer)
    )
    brought = {
        second: name
        for second, name in newer.reviews.items() - base.reviews.items()
        if {fingerprint(t, second) for t in merged_tracks} - {0}
        == {fingerprint(t, second) for t in newer_tracks} - {0}
    }
    return merged.model_copy(update={"reviews": brought | merged.reviews})


def is_touched(track: Track) -> bool:
    """Whether it is anything but what `reeds annotate` proposed."""
    made = (track, *track.keys)
    is_own = all((each.source, each.author) == ("program", AUTHOR) for each in made)
    return bool(track.reviewed_by or track.masks) or not is_own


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
