"""The seeded world that every simulated sensor observes: a channel round a built-up island.

The channel is a ring, so a finite scene holds a voyage of any length. Each body stays within an
upright cylinder that no other body enters: nothing ever collides, and bodies have an exact order
from near to far.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from reeds_ros.errors import UsageError
from reeds_ros.simulation import shapes
from reeds_ros.simulation.motion import Course, Site, Swing
from reeds_ros.simulation.shapes import Face, Material, Points, Shape

CHANNEL_RADIUS_M = 170.0
CHANNEL_HALF_WIDTH_M = 35.0
_WALL_SECTION_M = 8.0

# Metres outside the middle of the channel, speed, longest vessel, and vessels in the lane.
_LANES = (
    (-25.0, 0.0, 11.5, 9),
    (-13.5, -3.0, 9.5, 9),
    (13.5, 3.5, 9.5, 10),
    (25.0, 0.0, 11.5, 14),
)


@dataclass(frozen=True, eq=False)
class Body:
    """A rigid object. Those with a `class_name` are labelled in the truth."""

    shape: Shape
    motion: Course | Site
    class_name: str | None = None

    @cached_property
    def corners_m(self) -> Points:
        return np.unique(np.vstack([f.corners_m for t in self.shape for f in t.faces]), axis=0)

    @cached_property
    def radius_m(self) -> float:
        """Of the upright cylinder about the body's origin that holds it."""
        return float(np.hypot(*self.corners_m[:, :2].T).max())


@dataclass(frozen=True)
class WaveTrain:
    """Waves of about one length. They tilt the water's surface but do not lift it."""

    length_m: float
    heading_rad: float

    @property
    def speed_m_s(self) -> float:
        return math.sqrt(9.81 * self.length_m / math.tau)


@dataclass(frozen=True, eq=False)
class Scene:
    """`boat` moves base_link. `ground` is the flat land, in the world frame; the rest is water."""

    seed: int
    boat: Course
    bodies: tuple[Body, ...]
    ground: tuple[Face, ...]
    waves: tuple[WaveTrain, ...]
    to_sun: Points

    def track_id(self, vessel: Body) -> int:
        """From 1, since an instance mask's background is 0."""
        return self.bodies.index(vessel) + 1


def check_seed(seed: int) -> None:
    if not 0 <= seed < 1 << 32:
        raise UsageError(f"the seed {seed} is outside 0 to {(1 << 32) - 1}")


@lru_cache(maxsize=2)
def build_scene(seed: int) -> Scene:
    check_seed(seed)
    rng = np.random.default_rng([seed, 0])
    boat = _own_course(rng)
    bodies = (*_vessels(rng), *_sea_walls(rng), *_land(rng))
    wind_rad, sun_rad = rng.uniform(0, math.tau, 2)
    waves = tuple(
        WaveTrain(length_m, wind_rad + veer_rad)
        for length_m, veer_rad in ((0.55, -0.8), (1.5, 0.6), (4.0, -0.1))
    )
    to_sun = np.array([0.7 * math.cos(sun_rad), 0.7 * math.sin(sun_rad), math.sqrt(0.51)])
    return Scene(seed, boat, bodies, tuple(_ground()), waves, to_sun)


def _own_course(rng: np.random.Generator) -> Course:
    period_s = rng.uniform(12.5, 14.0)
    # The first turn is sharpest 1.5 s in, so that even a short voyage curves.
    phase_rad = math.pi / 2 - math.tau * 1.5 / period_s
    return Course(
        CHANNEL_RADIUS_M,
        start_rad=0.0,
        speed_m_s=rng.uniform(7.5, 8.5),
        weave_m=Swing(5.0, period_s, phase_rad),
        heave_m=swell(rng, 0.15, 3.1),
        roll_rad=swell(rng, math.radians(2.5), 4.3),
        pitch_rad=swell(rng, math.radians(1.0), 2.9),
    )


def swell(rng: np.random.Generator, amplitude: float, period_s: float) -> Swing:
    size, pace = rng.uniform(0.8, 1.2, 2)
    return Swing(amplitude * size, period_s * pace, rng.uniform(0, math.tau))


def _vessels(rng: np.random.Generator) -> Iterator[Body]:
    """Vessels in one lane share a speed, so that none catches up with another."""
    for offset_m, speed_m_s, longest_m, count in _LANES:
        first = rng.uniform()
        for index in range(count):
            course = Course(
                CHANNEL_RADIUS_M + offset_m,
                start_rad=math.tau * (first + index + rng.uniform(-0.3, 0.3)) / count,
                speed_m_s=speed_m_s,
                yaw_rad=0.0 if speed_m_s else rng.uniform(0, math.tau),
                heave_m=swell(rng, 0.08, 2.8),
                roll_rad=swell(rng, math.radians(2.5), 3.2),
                pitch_rad=swell(rng, math.radians(1.2), 2.4),
            )
            yield Body(shapes.vessel(rng, rng.uniform(6.0, longest_m)), course, "boat")


def _sea_walls(rng: np.random.Generator) -> Iterator[Body]:
    for side in (-1, 1):
        radius_m = CHANNEL_RADIUS_M + side * CHANNEL_HALF_WIDTH_M
        count = round(math.tau * radius_m / _WALL_SECTION_M)
        length_m = 2 * radius_m * math.tan(math.pi / count)
        for index in range(count):
            yield Body(
                shapes.sea_wall(rng, length_m), site_on_circle(radius_m, math.tau * index / count)
            )


def _land(rng: np.random.Generator) -> Iterator[Body]:
    """Rows of houses and trees, taller further from the water, and hills behind them."""

    def village(storeys: int) -> Callable[[float], Shape]:
        return lambda room_m: (
            shapes.conifer(rng, room_m * rng.uniform(0.35, 0.5))
            if rng.uniform() < 0.3
            else shapes.house(rng, room_m * rng.uniform(0.75, 1), storeys + int(rng.integers(2)))
        )

    def hills(room_m: float) -> Shape:
        return shapes.hill(rng, room_m * rng.uniform(0.9, 1))

    inner_m = CHANNEL_RADIUS_M - CHANNEL_HALF_WIDTH_M
    outer_m = CHANNEL_RADIUS_M + CHANNEL_HALF_WIDTH_M
    rows = (
        (inner_m - 12, 7.0, village(1)),
        (inner_m - 34, 9.0, village(2)),
        (outer_m + 12, 7.0, village(1)),
        (outer_m + 40, 11.0, village(2)),
        (outer_m + 140, 70.0, hills),
        (outer_m + 400, 150.0, hills),
    )
    for radius_m, room_m, build in rows:
        count = int(math.pi / math.asin(room_m / radius_m))
        first = rng.uniform()
        for index in range(count):
            site = site_on_circle(radius_m, math.tau * (first + index) / count, rng.normal(0, 0.4))
            yield Body(build(room_m), site)
    yield Body(hills(80.0), Site(0.0, 0.0, 0.0))


def site_on_circle(radius_m: float, angle_rad: float, turn_rad: float = 0.0) -> Site:
    """It heads `turn_rad` off the anticlockwise way round the origin."""
    east_m, north_m = radius_m * math.cos(angle_rad), radius_m * math.sin(angle_rad)
    return Site(east_m, north_m, angle_rad + math.pi / 2 + turn_rad)


def _ground() -> Iterator[Face]:
    sectors = 24
    angles_rad = np.arange(sectors + 1) * math.tau / sectors
    rim = np.column_stack([np.cos(angles_rad), np.sin(angles_rad), np.zeros(sectors + 1)])
    yield Face(rim[:-1] * (CHANNEL_RADIUS_M - CHANNEL_HALF_WIDTH_M), Material.GROUND, 1.0)
    near = rim * (CHANNEL_RADIUS_M + CHANNEL_HALF_WIDTH_M) / math.cos(math.pi / sectors)
    far = rim * 4000.0
    for index in range(sectors):
        corners_m = np.array([near[index], far[index], far[index + 1], near[index + 1]])
        yield Face(corners_m, Material.GROUND, 1.0)
