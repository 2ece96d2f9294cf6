"""Which of the lidar's trails are which AIS ship."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reeds_ros.annotation.automatic import outlines
from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.automatic.reckoning import BIAS_M, Ship
from reeds_ros.annotation.automatic.trails import Trail

# Costs are negative logarithms of likelihoods. Above this, AIS is better off alone.
_WORST_COST = 7.0
_SAMPLES = 40
_USUAL_LENGTH_M = 30.0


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
    length_m = _USUAL_LENGTH_M if math.isnan(ship.sides_m[0]) else ship.sides_m[0]
    doubt_m = math.sqrt(BIAS_M**2 + ship.variances_m2[index])
    return bool(abs(piece.middle_m - ship.centres_m[index]) < 4 * doubt_m + length_m / 2)


def candidates(ships: Sequence[Ship], trail: Trail) -> list[Match]:
    pieces = trail.pieces[:: -(-len(trail.pieces) // _SAMPLES)]
    probes = pieces[0], pieces[len(pieces) // 2], pieces[-1]
    near = (ship for ship in ships if any(is_near(ship, piece) for piece in probes))
    found = (_match(ship, trail, pieces) for ship in near)
    return [match for match in found if match.cost < _WORST_COST]


def assign(matches: Sequence[Match]) -> dict[Ship, list[Trail]]:
    """The best first. A ship takes further trails if they are at other times, and agree."""
    found, taken = defaultdict[Ship, list[Match]](list), set[Trail]()
    for match in sorted(matches, key=lambda each: each.cost):
        if match.trail not in taken and all(_agree(match, each) for each in found[match.ship]):
            found[match.ship].append(match)
            taken.add(match.trail)
    return {ship: [each.trail for each in own] for ship, own in found.items() if own}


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
    placed = [_placed(ship, piece, index) for piece, index in rows]
    offsets_m = np.array([centre_m for centre_m, _ in placed]) - ship.centres_m[at]
    offset_m = complex(np.median(offsets_m.real), np.median(offsets_m.imag))
    variance_m2 = float(ship.variances_m2[at].mean())
    cost = abs(offset_m) ** 2 / (2 * (BIAS_M**2 + variance_m2))

    # The right trail moves as the ship does, so its offset stays the same.
    allowed_m2 = 1.5**2 + ship.steps_m2[at[0] : at[-1]].sum() / 4
    allowed_m2 += (0.04 * np.nan_to_num(ship.sides_m[0])) ** 2
    cost += 2 * math.log1p(float(np.quantile(np.abs(offsets_m - offset_m), 0.7)) ** 2 / allowed_m2)
    cost += _size_cost(ship, np.array([seen_m for _, seen_m in placed]), [p for p, _ in rows])
    cost += 3 * (1 - np.mean([piece.stands_free for piece, _ in rows])) ** 2
    cost += 1.5 * (1 - np.mean([piece.foremost for piece, _ in rows]))
    return Match(ship, trail, offset_m, float(cost + 8 / len(rows) - 0.4 * math.log(len(rows))))


def _placed(ship: Ship, piece: Piece, index: int) -> tuple[complex, tuple[float, float]]:
    """The ship's centre if the piece is of it, and how long and wide the piece then is."""
    if not ship.steered[index]:
        return piece.middle_m, (piece.length_m, 0.0)
    yaw_rad = ship.yaws_rad[index]
    low_m, high_m = outlines.bounds(piece.outline_m, piece.eye_m, yaw_rad)
    own_m = complex(*outlines.anchored(low_m, high_m, np.nan_to_num(ship.sides_m)))
    along_m, across_m = high_m - low_m
    return piece.eye_m + own_m * np.exp(1j * yaw_rad), (along_m, across_m)


def _size_cost(ship: Ship, seen_m: np.ndarray, pieces: Sequence[Piece]) -> float:
    """It grows slowly, since reported sizes can be wrong."""
    length_m, beam_m = np.quantile(seen_m, 0.85, axis=0)
    crosswise = 0.0 if ship.heard.is_aid else max(beam_m - 0.6 * length_m - 1, 0)
    if np.isnan(ship.sides_m).any():
        too_large = ship.heard.is_aid and length_m > 6
        return 1.5 + 2 * math.log1p(crosswise) + 5 * too_large
    longer = math.log((length_m + 2) / (ship.sides_m[0] + 2))
    wider = max(math.log((beam_m + 2) / (ship.sides_m[1] + 2)), 0)
    whole = sum(piece.stands_free for piece in pieces) >= len(pieces) / 2
    usual = 0.12 if longer > 0 else 0.2 if whole else 0.4
    return 1.5 * math.log1p((longer / usual) ** 2 + (wider / 0.15) ** 2)
