"""Which of the lidar's trails are which AIS ship."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reeds_ros.annotation.automatic import outlines
from reeds_ros.annotation.automatic.hulls import sure_range_m
from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.automatic.reckoning import BIAS_M, Ship
from reeds_ros.annotation.automatic.trails import Trail
from reeds_ros.annotation.boxes import Floats

# Costs are negative logarithms of likelihoods. Above this, AIS is better off alone.
_WORST_COST = 7.0
_SAMPLES = 40
_UNKNOWN_LENGTH_M = 150.0


@dataclass(frozen=True, eq=False)
class Match:
    """`offset_m` leads from where AIS has the ship to where the trail has it."""

    ship: Ship
    trail: Trail
    offset_m: complex
    cost: float


def is_near(ship: Ship, piece: Piece) -> bool:
    if (index := ship.index(piece.second)) is None:
        return False
    length_m = _UNKNOWN_LENGTH_M if math.isnan(ship.sides_m[0]) else ship.sides_m[0]
    deviation_m = math.sqrt(BIAS_M**2 + ship.variances_m2[index])
    return bool(abs(piece.middle_m - ship.centres_m[index]) < 4 * deviation_m + length_m / 2)


def candidates(ships: Sequence[Ship], trail: Trail) -> list[Match]:
    pieces = trail.pieces[:: -(-len(trail.pieces) // _SAMPLES)]
    probes = pieces[0], pieces[len(pieces) // 2], pieces[-1]
    near = (ship for ship in ships if any(is_near(ship, piece) for piece in probes))
    found = (_match(ship, trail, pieces) for ship in near)
    return [match for match in found if match.cost < _WORST_COST]


def assign(matches: Sequence[Match]) -> dict[Ship, list[Match]]:
    """The best first. A ship takes further trails if they are at other times, and agree."""
    found, taken = defaultdict[Ship, list[Match]](list), set[Trail]()
    for match in sorted(matches, key=lambda each: each.cost):
        if match.trail not in taken and all(_agree(match, each) for each in found[match.ship]):
            found[match.ship].append(match)
            taken.add(match.trail)
    return {ship: own for ship, own in found.items() if own}


def doubt_m(best: Match, rivals: Sequence[Match]) -> float:
    """How far off the ship is to be expected, given that a rival may be the right trail."""
    odds = np.exp([min(best.cost - rival.cost, 0) for rival in rivals])
    apart_m2 = np.abs([rival.offset_m - best.offset_m for rival in rivals]) ** 2
    return math.sqrt(odds @ apart_m2 / (1 + odds.sum()))


def _agree(one: Match, other: Match) -> bool:
    first, second = sorted((one.trail.pieces, other.trail.pieces), key=lambda own: own[0].second)
    if (apart_s := second[0].second - first[-1].second) <= 0:
        return False
    ends = np.array([first[-1].second, second[0].second]) - one.ship.first_s
    walked_m2 = one.ship.steps_m2[slice(*ends.clip(min=0))].sum() + 0.05 * apart_s
    return bool(abs(one.offset_m - other.offset_m) < 5 + 3 * math.sqrt(walked_m2))


def _match(ship: Ship, trail: Trail, pieces: Sequence[Piece]) -> Match:
    rows = [(piece, index) for piece in pieces if (index := ship.index(piece.second)) is not None]
    at = np.array([index for _, index in rows])
    longest_m = np.quantile([piece.length_m for piece, _ in rows], 0.9)
    sides_m = np.where(np.isnan(ship.sides_m), (longest_m, 0), ship.sides_m)
    placed = [_placed(ship, sides_m, piece, index) for piece, index in rows]
    offsets_m = np.array([centre_m for centre_m, _ in placed]) - ship.centres_m[at]
    offset_m = complex(np.median(offsets_m.real), np.median(offsets_m.imag))
    variance_m2 = float(ship.variances_m2[at].mean())
    seen_m = np.array([each for _, each in placed])
    length_m = float(np.fmax(ship.sides_m[0], np.quantile(seen_m[:, 0], 0.85)))
    # If it gives no size, its antenna may be anywhere along it.
    antenna_m = length_m * (0.3 if np.isnan(ship.sides_m[0]) else 0.08)
    own_m = offset_m * np.exp(-1j * ship.yaws_rad[at[len(at) // 2]])
    cost = own_m.real**2 / (2 * (BIAS_M**2 + variance_m2 + antenna_m**2))
    cost += own_m.imag**2 / (2 * (BIAS_M**2 + variance_m2))

    # The right trail moves as the ship does, so its offset stays the same.
    allowed_m2 = 1.5**2 + ship.steps_m2[at[0] : at[-1]].sum() / 4
    allowed_m2 += (0.1 * length_m) ** 2
    strayed_m = float(np.quantile(np.abs(offsets_m - offset_m), 0.7))
    cost += 2 * math.log1p(strayed_m**2 / allowed_m2)
    # Nothing keeps pace with a ship by chance, as the shore does with one at rest.
    sailed_m = abs(ship.centres_m[at[-1]] - ship.centres_m[at[0]])
    cost -= 2.5 * math.log(min(max(sailed_m / (4 * strayed_m + 10), 1), 4))
    # Large things are few, so one is seldom near by chance.
    cost -= math.log(max(min(longest_m, length_m) / 15, 1))
    cost += _size_cost(ship, seen_m, [p for p, _ in rows])
    cost += 3 * (1 - np.mean([piece.stands_free for piece, _ in rows])) ** 2
    cost += 1.5 * (1 - np.mean([piece.foremost for piece, _ in rows]))
    return Match(ship, trail, offset_m, float(cost + 8 / len(rows) - 0.4 * math.log(len(rows))))


def _placed(
    ship: Ship, sides_m: Floats, piece: Piece, index: int
) -> tuple[complex, tuple[float, float]]:
    """The ship's centre if the piece is of it, and how long and wide the piece then is."""
    if not ship.steered[index]:
        return piece.middle_m, (piece.length_m, 0.0)
    yaw_rad = ship.yaws_rad[index]
    low_m, high_m = outlines.bounds(piece.outline_m, piece.eye_m, yaw_rad)
    own_m = complex(*outlines.anchored(low_m, high_m, sides_m))
    along_m, across_m = high_m - low_m
    return piece.eye_m + own_m * np.exp(1j * yaw_rad), (along_m, across_m)


def _size_cost(ship: Ship, seen_m: Floats, pieces: Sequence[Piece]) -> float:
    """It grows slowly, since reported sizes can be wrong."""
    length_m, beam_m = np.quantile(seen_m, 0.85, axis=0)
    if np.isnan(ship.sides_m).any():
        if ship.heard.is_aid:
            return 1 + 5 * float(length_m > 6)
        return 1.5 + 2 * math.log1p(max(beam_m - 0.6 * length_m - 1, 0)) + float(length_m < 3)
    longer = math.log((length_m + 2) / (ship.sides_m[0] + 2))
    wider = max(math.log((beam_m + 2) / (ship.sides_m[1] + 2)), 0)
    sure_m = sure_range_m(length_m)
    whole = np.mean([p.stands_free and abs(p.middle_m - p.eye_m) < sure_m for p in pieces]) > 0.3
    usual = 0.12 if longer > 0 else 0.2 if whole else 0.4
    return 1.5 * math.log1p((longer / usual) ** 2 + (wider / 0.15) ** 2)
