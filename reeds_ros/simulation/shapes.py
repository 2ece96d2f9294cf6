"""The solids of the scene, as flat convex faces in their body's frame."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
_SQUARE = ((-1, -1), (1, -1), (1, 1), (-1, 1))


class Material(Enum):
    """What a face is made of. The value is the side of its square pattern, in metres."""

    HULL = 16.0
    CABIN = 12.0
    STONE = 24.0
    FACADE = 64.0
    ROOF = 32.0
    FOLIAGE = 40.0
    HILLSIDE = 256.0
    GROUND = 4096.0


@dataclass(frozen=True, eq=False)
class Face:
    """`corners_m` (N, 3) run anticlockwise, seen from outside.

    The material's pattern starts at the first corner, shifted by `shift_m`, and runs along the
    first edge. `tone` scales its brightness.
    """

    corners_m: Points
    material: Material
    tone: float
    shift_m: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def normal(self) -> Points:
        first, second, third = self.corners_m[:3]
        normal = np.cross(second - first, third - second)
        return np.asarray(normal / np.linalg.norm(normal), np.float64)

    @cached_property
    def body_from_pattern(self) -> Points:
        """(4, 3): takes (u, v, 1), in metres on the pattern, to a homogeneous point."""
        along = self.corners_m[1] - self.corners_m[0]
        along /= np.linalg.norm(along)
        up = np.cross(self.normal, along)
        origin_m = self.corners_m[0] - self.shift_m[0] * along - self.shift_m[1] * up
        return np.vstack([np.column_stack([along, up, origin_m]), [0.0, 0.0, 1.0]])


@dataclass(frozen=True, eq=False)
class Tier:
    """A convex solid between two heights. A shape's tiers do not overlap in height."""

    bottom_m: float
    top_m: float
    faces: tuple[Face, ...]


Shape = tuple[Tier, ...]


def vessel(rng: np.random.Generator, length_m: float) -> Shape:
    """A motor boat: a flared hull, a cabin, and on the larger ones a wheelhouse."""
    half_m, half_beam_m = length_m / 2, length_m * rng.uniform(0.15, 0.18)
    deck_m = 0.45 + length_m * 0.07
    deck = np.array([(-0.93, -1), (0.35, -1), (1, 0), (0.35, 1), (-0.93, 1)])
    deck = deck * (half_m, half_beam_m)
    hull_tone = rng.choice([rng.uniform(0.15, 0.3), rng.uniform(0.9, 1.1)])
    tiers = [_tier(rng, (deck * 0.8, deck), (-0.5, deck_m), Material.HULL, hull_tone, lid=True)]
    outline = _rectangle(length_m * rng.uniform(0.35, 0.5), half_beam_m * 1.6) - (half_m * 0.15, 0)
    tone = rng.uniform(0.9, 1.1)
    for _ in range(1 if length_m < 10 else 2):
        heights_m = (tiers[-1].top_m, tiers[-1].top_m + 1.2)
        outlines = (outline, outline * (0.85, 0.9))
        tiers.append(_tier(rng, outlines, heights_m, Material.CABIN, tone, lid=True))
        outline = outline * (0.5, 0.8)
    return tuple(tiers)


def house(rng: np.random.Generator, radius_m: float, storeys: int) -> Shape:
    angle_rad = rng.uniform(0.5, 0.75)
    plan = _rectangle(2 * radius_m * math.cos(angle_rad), 2 * radius_m * math.sin(angle_rad))
    eaves_m = 3.2 * storeys
    ridge_m = eaves_m + radius_m * rng.uniform(0.25, 0.45)
    ridge = plan * (rng.uniform(0.5, 0.95), 0.02)
    return (
        _tier(rng, (plan, plan), (0, eaves_m), Material.FACADE, rng.uniform(0.45, 1.1)),
        _tier(rng, (plan, ridge), (eaves_m, ridge_m), Material.ROOF, rng.uniform(0.5, 1.1)),
    )


def conifer(rng: np.random.Generator, radius_m: float) -> Shape:
    plan = _polygon(radius_m, 5)
    heights_m = (0, radius_m * rng.uniform(3, 4.5))
    return (_tier(rng, (plan, plan * 0.03), heights_m, Material.FOLIAGE, rng.uniform(0.7, 1.2)),)


def hill(rng: np.random.Generator, radius_m: float) -> Shape:
    plan = _polygon(radius_m, 7)
    top_m = radius_m * rng.uniform(0.35, 0.6)
    shoulder, summit = plan * 0.5, plan * 0.04
    return (
        _tier(rng, (plan, shoulder), (0, 0.72 * top_m), Material.HILLSIDE, 1.0),
        _tier(rng, (shoulder, summit), (0.72 * top_m, top_m), Material.HILLSIDE, 1.0),
    )


def sea_wall(rng: np.random.Generator, length_m: float) -> Shape:
    """A sheet along x, with a face on either side."""
    line = np.array([(-length_m / 2, 0.0), (length_m / 2, 0.0)])
    return (_tier(rng, (line, line), (0, 1.8), Material.STONE, rng.uniform(0.85, 1.1)),)


def sign(rng: np.random.Generator, tones: Points, square_m: float, middle_m: float) -> Shape:
    """Squares on a post, facing -y. `tones` has a row for each of theirs, from the top."""
    rows, columns = tones.shape
    bottom_m, top_m = (middle_m + side * rows * square_m / 2 for side in (-1, 1))
    squares = []
    for (row, column), tone in np.ndenumerate(tones):
        x_m, z_m = (column + 0.5 - columns / 2) * square_m, top_m - (row + 0.5) * square_m
        corners_m = [(x_m + x * square_m / 2, 0, z_m + z * square_m / 2) for x, z in _SQUARE]
        squares.append(Face(np.array(corners_m), Material.HULL, float(tone)))
    post = _rectangle(0.15, 0.15) + np.array([0, 0.08])
    return (
        _tier(rng, (post, post), (0, bottom_m), Material.STONE, 0.6),
        Tier(bottom_m, top_m, tuple(squares)),
    )


def _rectangle(length_m: float, width_m: float) -> Points:
    return np.array([(x * length_m / 2, y * width_m / 2) for x, y in _SQUARE])


def _polygon(radius_m: float, sides: int) -> Points:
    angles_rad = np.arange(sides) * math.tau / sides
    return np.column_stack([radius_m * np.cos(angles_rad), radius_m * np.sin(angles_rad)])


def _tier(
    rng: np.random.Generator,
    outlines_m: tuple[Points, Points],
    heights_m: tuple[float, float],
    material: Material,
    tone: float,
    *,
    lid: bool = False,
) -> Tier:
    """Joins a lower to an upper outline. Their edges must be parallel, for flat faces."""
    lower, upper = (
        np.column_stack([outline, np.full(len(outline), height_m)])
        for outline, height_m in zip(outlines_m, heights_m, strict=True)
    )
    faces = []
    for start in range(len(lower)):
        end = (start + 1) % len(lower)
        corners_m = np.array([lower[start], lower[end], upper[end], upper[start]])
        spare_m = max(material.value - np.linalg.norm(lower[end] - lower[start]) - 2, 1.0)
        faces.append(Face(corners_m, material, tone, (rng.uniform(1, float(spare_m)), 0.0)))
    if lid:
        faces.append(Face(upper, Material.HULL, 0.8, (1.0, 5.0)))
    return Tier(*heights_m, tuple(faces))
