"""Makes a run's first labels from its AIS and its lidars."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from reeds_ros.annotation.automatic import passages
from reeds_ros.annotation.automatic.hulls import views_of
from reeds_ros.annotation.automatic.keys import AUTHOR, keys_of
from reeds_ros.annotation.automatic.matching import Match, assign, doubt_m
from reeds_ros.annotation.automatic.outlines import Places, places_of
from reeds_ros.annotation.automatic.passages import Passage
from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.automatic.reckoning import Ship, reckon
from reeds_ros.annotation.automatic.reports import Heard, ais_topics, read_reports
from reeds_ros.annotation.automatic.watch import Watch, keep_watch
from reeds_ros.annotation.boxes import Floats
from reeds_ros.annotation.classes import Classes, class_of_ship
from reeds_ros.annotation.labels import Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.geometry.interpolation import poses_at
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.truth.records import UNLABELLED

_AID_CLASS = "waterway_sign"
_UNKNOWN_SIZE_M = 15.0, 4.5, 4.0
_LEAST_OWN_M = 8.0
_EARTH_RADIUS_M = 6_371_000.0
_LONGEST_PROPOSAL_M = 60.0  # Longer ships must carry AIS.


@dataclass(frozen=True)
class Outcome:
    """`notes` say what was missing, and what was left out."""

    tracks: list[Track]
    notes: list[str]


def annotate(
    recording: Recording, classes: Classes, progress: Callable[[float], None] | None = None
) -> Outcome:
    """AIS ships come first, then the proposals. `progress` is given the share done."""
    if not recording.seconds:
        return Outcome([], ["No whole second has a true pose, so nothing can be labelled."])
    tell, dropped = progress or (lambda _: None), Counter[str]()
    boat = _Boat.of(recording)
    heard = read_reports(recording.run, dropped)
    ships = list(_ships(recording, heard, boat, dropped))
    own_m = np.nanmax([_LEAST_OWN_M, *(each.hull_m.max() for each in heard if each.is_own)])
    watch = Watch()
    if recording.lidars:
        watch = keep_watch(recording, ships, own_m, dropped, lambda share: tell(0.9 * share))

    fitted, taken = _fitted(watch)
    found: list[tuple[Passage, Ship | None]] = [
        (fitted.get(ship) or passages.reported(ship, _usual_size_m(classes, ship)), ship)
        for ship in ships
    ]
    found += [(passage, None) for passage in _proposals(watch, taken, boat, dropped)]
    dropped["objects beyond the most that labels can hold"] = max(len(found) - UNLABELLED + 1, 0)
    levels_m = watch.levels_m or dict(zip(recording.seconds, boat.z_m.tolist(), strict=True))
    water = np.array(list(levels_m.items())).T
    tracks: list[Track] = []
    for passage, ship in found[: UNLABELLED - 1]:
        if track := _track(len(tracks) + 1, passage, ship, classes, boat, water):
            tracks.append(track)
        else:
            dropped["AIS stations with no position at a time that has a true pose"] += 1
    tell(1.0)
    counts = [f"Left out {count} {what}." for what, count in dropped.items() if count]
    return Outcome(tracks, [*_lacks(recording, watch), *counts])


@dataclass(frozen=True, eq=False)
class _Boat:
    """Where the recording boat was at each of its seconds."""

    seconds: Floats
    places_m: Places
    z_m: Floats

    @classmethod
    def of(cls, recording: Recording) -> "_Boat":
        seconds = np.array(recording.seconds, np.int64)
        points_m = poses_at(recording.poses.trajectory, seconds * 10**9)[:, :3, 3]
        return cls(seconds.astype(np.float64), places_of(points_m), points_m[:, 2])

    def carries(self, first_s: int, places_m: Places, within_m: float) -> bool:
        """Whether something stayed this near, while the boat went much further."""
        own_m = np.interp(first_s + np.arange(len(places_m)), self.seconds, self.places_m)
        travelled = np.abs(own_m - own_m[0]).max() > 3 * within_m
        return bool(travelled and np.quantile(np.abs(places_m - own_m), 0.9) < within_m)


def _ships(
    recording: Recording, heard: Sequence[Heard], boat: _Boat, dropped: Counter[str]
) -> Iterator[Ship]:
    if recording.poses.origin is None:
        return
    frame = LocalFrame(recording.poses.origin)
    for each in heard:
        ship = None if each.is_own else reckon(each, frame, recording.span, dropped)
        # A plain receiver hears the boat's own transponder as it does any other.
        if each.is_own or (ship and boat.carries(ship.first_s, ship.centres_m, 15)):
            dropped["AIS stations on the boat itself"] += 1
        elif ship is None:
            dropped["AIS stations with no position at a time that has a true pose"] += 1
        else:
            yield ship


def _fitted(watch: Watch) -> tuple[dict[Ship, Passage], set[Piece]]:
    """The ships that the lidar saw, and all their pieces."""
    assigned, fitted = assign(watch.matches), {}
    pieces = {
        ship: [
            p for match in matches for p in match.trail.pieces if ship.index(p.second) is not None
        ]
        for ship, matches in assigned.items()
    }
    taken = {piece for own in pieces.values() for piece in own}
    for ship, own in pieces.items():
        passage = passages.corrected(ship, views_of(own))
        # Shadows and flat angles cut a ship into pieces, and its upper decks stand apart.
        for _ in range(2):
            more = [p for p in watch.near.get(ship, ()) if p not in taken and passage.holds(p)]
            if not more:
                break
            own.extend(more)
            taken.update(more)
            passage = passages.corrected(ship, views_of(own))
        fitted[ship] = passage
    rivals = defaultdict[Ship, list[Match]](list)
    for match in watch.matches:
        if taken.isdisjoint(match.trail.pieces):
            rivals[match.ship].append(match)
    for ship, passage in fitted.items():
        deviations_m = np.hypot(passage.deviations_m, doubt_m(assigned[ship][0], rivals[ship]))
        fitted[ship] = replace(passage, deviations_m=deviations_m)
    return fitted, taken


def _proposals(
    watch: Watch, taken: set[Piece], boat: _Boat, dropped: Counter[str]
) -> Iterator[Passage]:
    for trail in sorted(watch.afloat, key=lambda each: each.pieces[0].second):
        own = [piece for piece in trail.pieces if piece not in taken]
        if 2 * len(own) <= len(trail.pieces):
            continue
        passage = passages.sighted(views_of(own))
        if boat.carries(passage.first_s, passage.centres_m, 15):
            dropped["lidar objects that went with the boat, such as its wake"] += 1
        elif passage.size_m[0] > _LONGEST_PROPOSAL_M and not _travels(passage):
            dropped[f"lidar objects at rest that are over {_LONGEST_PROPOSAL_M:g} m long"] += 1
        else:
            yield passage


def _travels(passage: Passage) -> bool:
    return bool(np.abs(passage.centres_m - passage.centres_m[0]).max() > passage.size_m[0])


def _class_name(classes: Classes, ship: Ship, length_m: float) -> str | None:
    if ship.heard.is_aid:
        return _AID_CLASS if _AID_CLASS in classes else None
    return class_of_ship(classes, ship.heard.ship_type, length_m)


def _usual_size_m(classes: Classes, ship: Ship) -> Floats:
    name = _class_name(classes, ship, ship.sides_m[0])
    return np.array(classes[name].size_m if name else _UNKNOWN_SIZE_M)


def _track(
    number: int, passage: Passage, ship: Ship | None, classes: Classes, boat: _Boat, water: Floats
) -> Track | None:
    """`water` is a row of seconds, and one of the water's z at each."""
    seconds = passage.first_s + np.arange(len(passage.present))
    water_m = np.interp(seconds, water[0], water[1])
    if ship:
        # The water curves away from the world's plane, and its z is known at the boat.
        own_m = np.interp(seconds, boat.seconds, boat.places_m)
        water_m -= (np.abs(passage.centres_m) ** 2 - np.abs(own_m) ** 2) / (2 * _EARTH_RADIUS_M)
    keys = keys_of(passage, np.isin(seconds, boat.seconds), water_m, has_ais=ship is not None)
    if not keys:
        return None
    length_m, beam_m, height_m = passage.size_m.clip(0.1, 5000).round(2).tolist()
    return Track(
        source="program",
        author=AUTHOR,
        id=number,
        class_name=_class_name(classes, ship, length_m) if ship else None,
        size_m=(length_m, beam_m, height_m),
        keys=tuple(keys),
    )


def _lacks(recording: Recording, watch: Watch) -> Iterator[str]:
    if not ais_topics(recording.run):
        yield "The run has no AIS reports, so no object has a class."
    elif recording.poses.origin is None:
        yield "The true poses have no origin on the Earth, so AIS ships cannot be placed."
    if not recording.lidars:
        yield "The run has no calibrated lidar, so boxes are as far off as AIS is."
    if not watch.levels_m:
        yield "No lidar showed the waterline, so it is taken to be at the height of the true poses."
