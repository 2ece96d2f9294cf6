"""One pass over the lidars, which keeps only the outlines of what may be a vessel."""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from reeds_ros.annotation.automatic.matching import Match, candidates, is_near
from reeds_ros.annotation.automatic.pieces import Piece, find_pieces, water_level_m
from reeds_ros.annotation.automatic.reckoning import Ship
from reeds_ros.annotation.automatic.trails import Trail, extend
from reeds_ros.annotation.recording import Recording

SHORE = "lidar objects that did not stand free on the water for 3 s, such as the shore"

_LEVELS = 61
_LEAST_REACH_M = 100.0
_LONGEST_TRAIL = 600  # pieces of shore, which a boat at rest would gather for ever


@dataclass(eq=False)
class Watch:
    """`near` holds, by ship, the pieces that could be of it. `levels_m` is the water's z."""

    afloat: list[Trail] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    near: dict[Ship, list[Piece]] = field(default_factory=dict)
    levels_m: dict[int, float] = field(default_factory=dict)


def keep_watch(
    recording: Recording,
    ships: Sequence[Ship],
    own_m: float,
    dropped: Counter[str],
    progress: Callable[[float], None],
) -> Watch:
    """The boat itself reaches `own_m` from its lidars."""
    watch, trails, reach_m = Watch(), list[Trail](), _LEAST_REACH_M
    levels_m = deque[float](maxlen=_LEVELS)

    def close(trail: Trail) -> None:
        matches = candidates(ships, trail) if len(trail.pieces) > 1 else []
        watch.matches += matches
        if trail.is_afloat:
            watch.afloat.append(trail)
        elif not matches:
            dropped[SHORE] += 1

    for done, second in enumerate(recording.seconds):
        progress(done / len(recording.seconds))
        if not (sweeps := list(recording.sweeps(1000 * second))):
            dropped["seconds without a lidar sweep"] += 1
            continue
        points_m = np.concatenate([sweep.world_m for sweep in sweeps])
        eye_m = np.mean([sweep.world_from_lidar[:, :3, 3].mean(0) for sweep in sweeps], axis=0)
        if (level_m := water_level_m(points_m, eye_m)) is not None:
            levels_m.append(level_m)
        if not levels_m:
            dropped["seconds before the lidar showed the waterline"] += 1
            continue
        level_m = watch.levels_m[second] = float(np.median(levels_m))
        reach_m = max(reach_m, math.sqrt(np.square(points_m - eye_m).sum(1).max()))
        pieces = find_pieces(second, points_m, complex(*eye_m[:2]), level_m, own_m, reach_m)
        wanted = _note_near(watch, ships, pieces, reach_m)
        for trail in [each for each in trails if _has_ended(each, second)]:
            trails.remove(trail)
            close(trail)
        followed = [piece for piece in pieces if piece.foremost or piece in wanted]
        dropped["sightings of things behind something nearer"] += len(pieces) - len(followed)
        extend(trails, followed)
    for trail in trails:
        close(trail)
    return watch


def _has_ended(trail: Trail, second: int) -> bool:
    is_long = len(trail.pieces) % _LONGEST_TRAIL == 0
    return trail.is_lost(second) or (is_long and not trail.is_afloat)


def _note_near(
    watch: Watch, ships: Sequence[Ship], pieces: Sequence[Piece], reach_m: float
) -> set[Piece]:
    wanted = set[Piece]()
    for ship in ships if pieces else ():
        index = ship.index(pieces[0].second)
        if index is None or abs(ship.centres_m[index] - pieces[0].eye_m) > reach_m + 300:
            continue
        if near := [piece for piece in pieces if is_near(ship, piece)]:
            watch.near.setdefault(ship, []).extend(near)
            wanted.update(near)
    return wanted
