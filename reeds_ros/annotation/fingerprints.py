"""What a reviewer saw of a track in a frame, as a number. A review holds while that is the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import xxhash

from reeds_ros.annotation.boxes import keys_around, keys_within
from reeds_ros.annotation.labels import LAST_MS, Key, Mask, Track
from reeds_ros.annotation.masks import masks_around


def fingerprint(track: Track | None, second: int) -> int:
    """It is 0 where the track is absent. Keys between seconds move the blur, so they count too."""
    if track is None:
        return 0
    time_ms = 1000 * second
    keys = *(keys_around(track, time_ms) or ()), *keys_within(track, time_ms - 999, time_ms + 999)
    if not keys:
        return 0
    poses = [
        (
            key.time_ms,
            key.centre_m,
            key.angles_rad,
            float(key.deviation_m),
            _leaves(track, key, time_ms),
        )
        for key in keys
    ]
    masks = [
        (topic, mask.time_ms, mask.polygons_px)
        for topic in _cameras(track)
        for mask in masks_around(track, topic, time_ms) or ()
    ]
    return xxhash.xxh3_64_intdigest(
        repr((track.id, track.class_name, track.size_m, poses, masks)).encode()
    )


def holding_reviews(
    reviews: Mapping[int, str], pairs: Iterable[tuple[Track | None, Track | None]]
) -> dict[int, str]:
    """Those of the seconds in which the two tracks of each pair look the same."""
    differing = {
        second
        for old, new in pairs
        for second in filter(changed_seconds(old, new).__contains__, reviews)
        if fingerprint(old, second) != fingerprint(new, second)
    }
    return {second: name for second, name in reviews.items() if second not in differing}


def changed_seconds(old: Track | None, new: Track | None) -> range:
    """Outside them, the two have the same fingerprints."""
    if not (both := [each for each in (old, new) if each]):
        return range(0)
    first_ms = min(each.keys[0].time_ms for each in both)
    last_ms = max(each.keys[-1].time_ms for each in both)
    if old and new and (old.class_name, old.size_m) == (new.class_name, new.size_m):
        times_ms = list(_differing_ms(old.keys, new.keys))
        for topic in {*_cameras(old), *_cameras(new)}:
            times_ms += _differing_ms(*([m for m in t.masks if m.camera == topic] for t in both))
        if not times_ms:
            return range(0)
        first_ms, last_ms = max(first_ms, min(times_ms)), min(last_ms, max(times_ms))
    return range(first_ms // 1000 - 1, last_ms // 1000 + 2)


def _leaves(track: Track, key: Key, time_ms: int) -> bool:
    """Where that matters to this second and the next."""
    return key.leaves and key.time_ms < time_ms + 1000 and key is not track.keys[-1]


def _cameras(track: Track) -> list[str]:
    return sorted({mask.camera for mask in track.masks})


def _differing_ms(old: Sequence[Key | Mask], new: Sequence[Key | Mask]) -> Iterator[int]:
    """The last time before they part, and the first after they agree again."""
    for step, time_ms in ((1, 0), (-1, LAST_MS)) if old != new else ():
        for one, other in zip(old[::step], new[::step], strict=False):
            if one != other:
                break
            time_ms = one.time_ms  # noqa: PLW2901
        yield time_ms
