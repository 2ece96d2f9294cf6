"""Adds tracks to labels that people have worked on, and loses none of their work."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from reeds_ros.annotation.automatic.keys import AUTHOR
from reeds_ros.annotation.boxes import box_at, keys_around, seconds_of
from reeds_ros.annotation.fingerprints import fingerprint
from reeds_ros.annotation.labels import Labels, Made, Track
from reeds_ros.errors import UsageError
from reeds_ros.truth.records import UNLABELLED

_SAMPLES = 9
_MOST_NAMED = 9


def with_proposed(labels: Labels, proposed: Sequence[Track], span: range) -> Labels:
    """Untouched automatic tracks give way. Reviewed frames stay as they are."""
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


def changes_in(labels: Labels, tracks: Iterable[Track], importer: str) -> tuple[list[Track], str]:
    """Those of a file's tracks that differ, and a note on them. None passes for automatic."""
    before = {track.id: track for track in labels.tracks}
    changed = [track for track in tracks if track != before.get(track.id)]
    pairs = [(before[track.id], track) for track in changed if track.id in before]
    note = f"{len(changed) - len(pairs)} objects were added, and {len(pairs)} replaced"
    if lost := sorted({(name, old.id) for old, new in pairs for name in _undone(old, new)}):
        whose = ", ".join(f"{name} on {number}" for name, number in lost[:_MOST_NAMED])
        note += f". That replaces the work of {whose}{', and more' * (len(lost) > _MOST_NAMED)}"
    own = {"author": importer}
    return [
        t.model_copy(update=own) if t.id in before and not _is_touched(t) else t for t in changed
    ], note


def _undone(old: Track, new: Track) -> set[str]:
    gone: list[Made] = list({*old.keys, *old.masks} - {*new.keys, *new.masks})
    gone += [old] * ((old.class_name, old.size_m) != (new.class_name, new.size_m))
    return {each.author for each in gone if each.source == "person"}


def with_newer(own: Labels, base: Labels, newer: Labels, span: range) -> Labels:
    """Both others came from `base`. Where both changed one object, `own` has its way."""
    before, now = ({track.id: track for track in each.tracks} for each in (base, own))
    theirs = {
        track.id: track
        for track in newer.tracks
        if _is_touched(track) and track != before.get(track.id) == now.get(track.id)
    }
    deleted = [track for track in base.tracks if track.id not in now]
    rest = [
        track
        for track in newer.tracks
        if track.id not in theirs
        and not any(t.class_name == track.class_name and _is_same_object(track, t) for t in deleted)
    ]
    merged = with_proposed(with_imported(own, theirs.values(), {}), rest, span)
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


def _is_touched(track: Track) -> bool:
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
