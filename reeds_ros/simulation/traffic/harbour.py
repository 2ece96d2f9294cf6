"""A ring of fairways between two quays. Each lane has one pace, so nothing ever collides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from reeds_ros.simulation.motion import Course, Site, Swing
from reeds_ros.simulation.scene import check_seed, site_on_circle, swell
from reeds_ros.simulation.shapes import Points

RADIUS_M = 700.0
AID = "waterway_sign"

_INNER_QUAY_M, _OUTER_QUAY_M = RADIUS_M - 150, RADIUS_M + 150
_QUAY_SECTIONS = 120


class Kind(NamedTuple):
    """Ranges of length, and of length over beam. `ais_share` of them carry a transponder."""

    name: str
    ais_type: int
    lengths_m: tuple[float, float]
    slenderness: tuple[float, float]
    ais_share: float = 1.0


_SAIL = Kind("leisure_sailing_boat", 36, (8, 15), (2.9, 3.6), 0.55)
_MOTOR = Kind("leisure_motor_boat", 37, (6, 14), (2.6, 3.4), 0.55)
_COMMUTER = Kind("commuting_ferry", 60, (22, 40), (3.5, 4.8))
_TUG = Kind("tug_boat", 52, (20, 33), (2.5, 3.2))
_ROAD = Kind("road_ferry", 69, (55, 95), (4.5, 6))
_FERRY = Kind("large_passenger_ferry", 60, (120, 180), (5.8, 7))
_CARGO = Kind("cargo_ship", 70, (70, 150), (6, 7.5))
_TANKER = Kind("tanker", 80, (70, 140), (5.5, 7))
_BUOY = Kind(AID, 0, (1.6, 2.4), (1, 1), 0.6)
KINDS = (_SAIL, _MOTOR, _COMMUTER, _TUG, _ROAD, _FERRY, _CARGO, _TANKER, _BUOY)

_SMALL, _LARGE = (_SAIL, _MOTOR, _MOTOR, _COMMUTER, _TUG), (_ROAD, _FERRY, _CARGO, _TANKER, _TUG)
# Metres outside the boat's own circle, speed, weave, mean water between two vessels, and kinds.
_LANES = (
    (-120.0, 0.0, 0.0, 140.0, (_SAIL, _MOTOR)),
    (-75.0, -5.0, 3.0, 520.0, _LARGE),
    (-30.0, 7.0, 10.0, 260.0, _SMALL),
    (30.0, -4.0, 10.0, 260.0, _SMALL),
    (70.0, 2.5, 2.0, 600.0, _LARGE),
    (102.0, 0.0, 0.0, 170.0, (_SAIL, _MOTOR, _BUOY)),
)
_MOORED = (_COMMUTER, _TUG, _ROAD, _CARGO, _TANKER)


@dataclass(frozen=True, eq=False)
class Thing:
    """Convex solids, each given by its corners. Those with a `kind` are labelled."""

    solids_m: tuple[Points, ...]
    motion: Course | Site
    kind: Kind | None = None
    has_ais: bool = False

    @cached_property
    def planes(self) -> list[Points]:
        """Of each solid, (N, 4): outward normals and offsets."""
        return [np.unique(ConvexHull(each).equations.round(6), axis=0) for each in self.solids_m]

    @cached_property
    def corners_m(self) -> Points:
        return np.vstack(self.solids_m)

    @cached_property
    def size_m(self) -> Points:
        """From the waterline up. A vessel's origin is below the middle of this box."""
        return np.append(np.ptp(self.corners_m[:, :2], axis=0), self.corners_m[:, 2].max())


@dataclass(frozen=True, eq=False)
class Harbour:
    """The water is at z = 0 here, and at `level_m` in the run's world."""

    seed: int
    boat: Course
    vessels: tuple[Thing, ...]
    shore: tuple[Thing, ...]
    level_m: float


def build_harbour(seed: int) -> Harbour:
    check_seed(seed)
    rng = np.random.default_rng([seed, 20])
    boat = _course(rng, 13, RADIUS_M, rng.uniform(0, math.tau), 4.0, 3.0)
    vessels = (*_in_lanes(rng), *_at_the_quay(rng))
    return Harbour(seed, boat, vessels, tuple(_shore(rng)), rng.uniform(-8, 8))


def _course(
    rng: np.random.Generator,
    length_m: float,
    radius_m: float,
    start_rad: float,
    speed_m_s: float = 0.0,
    weave_m: float = 0.0,
    yaw_rad: float = 0.0,
) -> Course:
    lively = min(1.0, 10 / length_m)
    weave = Swing(weave_m * rng.uniform(0.3, 1), rng.uniform(35, 70), rng.uniform(0, math.tau))
    rocking = (0.12 * lively, 3.0), (math.radians(3 * lively), 3.8), (math.radians(lively), 2.7)
    swells = [swell(rng, *each) for each in rocking]
    return Course(radius_m, start_rad, speed_m_s, yaw_rad, weave, *swells)


def _berths(
    rng: np.random.Generator, radius_m: float, water_m: float, kinds: tuple[Kind, ...]
) -> Iterator[tuple[Kind, float, float]]:
    """Kinds, lengths and angles, once round."""
    first_rad, along_m = rng.uniform(0, math.tau), 0.0
    while True:
        kind = kinds[rng.integers(len(kinds))]
        length_m = rng.uniform(*kind.lengths_m)
        along_m += 12 + rng.exponential(water_m) + length_m
        if along_m > math.tau * radius_m:
            return
        yield kind, length_m, first_rad + (along_m - length_m / 2) / radius_m


def _in_lanes(rng: np.random.Generator) -> Iterator[Thing]:
    for offset_m, speed_m_s, weave_m, water_m, kinds in _LANES:
        radius_m = RADIUS_M + offset_m
        for kind, length_m, angle_rad in _berths(rng, radius_m, water_m, kinds):
            # Under way, wind and current set a vessel a little off its course.
            yaw_rad = rng.normal(0, 0.04) if speed_m_s else rng.uniform(0, math.tau)
            course = _course(rng, length_m, radius_m, angle_rad, speed_m_s, weave_m, yaw_rad)
            solids_m = _vessel(rng, kind, length_m, length_m / rng.uniform(*kind.slenderness))
            yield Thing(solids_m, course, kind, rng.uniform() < kind.ais_share)


def _at_the_quay(rng: np.random.Generator) -> Iterator[Thing]:
    for kind, length_m, angle_rad in _berths(rng, _OUTER_QUAY_M, 220, _MOORED):
        beam_m, fender_m = length_m / rng.uniform(*kind.slenderness), rng.uniform(0.5, 2)
        radius_m = math.sqrt((_OUTER_QUAY_M - fender_m) ** 2 - length_m**2 / 4) - beam_m / 2
        course = _course(rng, length_m, radius_m, angle_rad, yaw_rad=math.pi * rng.integers(2))
        yield Thing(_vessel(rng, kind, length_m, beam_m), course, kind, has_ais=True)


def _vessel(
    rng: np.random.Generator, kind: Kind, length_m: float, beam_m: float
) -> tuple[Points, ...]:
    """A flared hull with a curved bow and a narrower stern, a deckhouse, and a mast."""
    if kind is _BUOY:
        return _block(0, length_m, beam_m, -0.5, 0.9), _block(0, 0.5, 0.5, 0.9, 3.2)
    deck_m = (0.6 + 0.055 * length_m) * rng.uniform(0.85, 1.15)
    bow = rng.uniform(0.12, 0.22) if length_m > 50 else rng.uniform(0.3, 0.45)
    side = [(-0.5, rng.uniform(0.35, 0.5)), (-0.3, 0.5), (0.5 - bow, 0.5), (0.5 - 0.4 * bow, 0.33)]
    plan_m = np.array([*side, (0.5, 0), *((x, -y) for x, y in side)]) * (length_m, beam_m)
    hull_m = np.vstack(
        [np.insert(plan_m * 0.88, 2, -0.5, axis=1), np.insert(plan_m, 2, deck_m, axis=1)]
    )
    middle, share, rise = {
        _CARGO: (-0.36, 0.14, 1.8),
        _TANKER: (-0.36, 0.14, 1.6),
        _SAIL: (0.0, 0.35, 0.4),
        _FERRY: (-0.05, 0.7, 1.8),
        _COMMUTER: (-0.08, 0.6, 1.2),
    }.get(kind, (-0.05, 0.35, 1.3))
    roof_m, middle_m = deck_m * (1 + rise), middle * length_m
    house_m = _block(middle_m, share * length_m, beam_m * rng.uniform(0.6, 0.8), deck_m, roof_m)
    top_m = 1.25 * length_m if kind is _SAIL else 1.1 * roof_m
    return hull_m, house_m, _block(middle_m, 0.18, 0.18, roof_m, top_m)


def _shore(rng: np.random.Generator) -> Iterator[Thing]:
    """Quays with sheds behind them. The solids' x runs along the shore."""
    for edge_m, inland in ((_INNER_QUAY_M, -1), (_OUTER_QUAY_M, 1)):
        length_m = math.tau * (edge_m + 30 * (inland > 0)) / _QUAY_SECTIONS + 0.1
        for angle_rad in np.arange(_QUAY_SECTIONS) * math.tau / _QUAY_SECTIONS:
            quay_m = _block(0, length_m, 30, -1, rng.uniform(1.6, 2.4))
            yield Thing((quay_m,), site_on_circle(edge_m + 15 * inland, angle_rad, 0))
            if rng.uniform() < 0.7:
                shed_m = _block(0, rng.uniform(6, 26), rng.uniform(5, 14), 0, rng.uniform(4, 16))
                radius_m = edge_m + inland * rng.uniform(16, 45)
                yield Thing((shed_m,), site_on_circle(radius_m, angle_rad, rng.normal(0, 0.2)))


def _block(x_m: float, length_m: float, width_m: float, bottom_m: float, top_m: float) -> Points:
    along_m, across_m = (x_m - length_m / 2, x_m + length_m / 2), (-width_m / 2, width_m / 2)
    return np.array(list(product(along_m, across_m, (bottom_m, top_m))))
