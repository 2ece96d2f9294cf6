"""An object's box at each second, from its AIS path, its views, or both."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from reeds_ros.annotation.automatic import hulls, outlines
from reeds_ros.annotation.automatic.hulls import View
from reeds_ros.annotation.automatic.outlines import Flags, Indexes, Places
from reeds_ros.annotation.automatic.pieces import Piece
from reeds_ros.annotation.automatic.reckoning import BIAS_M, Ship
from reeds_ros.annotation.automatic.smoothing import settle, spread
from reeds_ros.annotation.boxes import Floats

_BIAS_M2_S = 0.02
_FIT_M = 0.4
_UNDER_WAY_M_S = 1.0


@dataclass(frozen=True, eq=False)
class Passage:
    """The arrays have an entry for each second from `first_s`.

    A deviation is the root of the expected square of the centre's error, seen from above.
    """

    first_s: int
    present: Flags
    seen: Flags
    centres_m: Places
    yaws_rad: Floats
    deviations_m: Floats
    size_m: Floats

    def holds(self, piece: Piece) -> bool:
        index = piece.second - self.first_s
        if not (0 <= index < len(self.present) and self.present[index]):
            return False
        margin_m = 1 + 0.02 * self.size_m[0] + min(self.deviations_m[index], 3)
        if abs(piece.middle_m - self.centres_m[index]) > self.size_m[0] + margin_m:
            return False
        own_m = outlines.bounds(piece.outline_m, self.centres_m[index], self.yaws_rad[index])
        # Its middle must be well inside, or it could be the quay alongside.
        inside = np.abs(own_m.mean(0)) < self.size_m[:2] / 2 + margin_m * (
            1 if piece.stands_free else 0.3
        )
        return bool(inside.all() and (np.abs(own_m) < self.size_m[:2] / 2 + margin_m).all())


def reported(ship: Ship, usual_m: Floats) -> Passage:
    """`usual_m` is the size of its class."""
    length_m = np.nan_to_num(ship.sides_m[0], nan=usual_m[0])
    scale = (length_m / usual_m[0]) ** 0.72  # Longer ships are more slender.
    size_m = np.array(
        [length_m, np.nan_to_num(ship.sides_m[1], nan=scale * usual_m[1]), scale * usual_m[2]]
    )
    antenna_m2 = np.isnan(ship.sides_m[0]) * (length_m / 4) ** 2
    deviations_m = np.sqrt(2 * (BIAS_M**2 + ship.variances_m2) + antenna_m2)
    unseen = np.zeros_like(ship.present)
    return Passage(
        ship.first_s, ship.present, unseen, ship.centres_m, ship.yaws_rad, deviations_m, size_m
    )


def corrected(ship: Ship, views: Sequence[View]) -> Passage:
    """What the views show AIS to be off by is carried on to the seconds without any."""
    at = np.array([view.second - ship.first_s for view in views])
    if ship.has_heading:
        yaws_rad = hulls.yaws_near(views, ship.yaws_rad[at], 0.1, 3)
    else:
        yaws_rad = _yaws_rad(views)
        if (steered := ship.steered[at]).any():
            ahead = np.cos(yaws_rad - ship.yaws_rad[at])[steered].mean() > 0
            yaws_rad = yaws_rad + np.pi * (not ahead)
    every = np.arange(len(ship.present))
    turns_rad = np.unwrap(np.angle(np.exp(1j * (yaws_rad - ship.yaws_rad[at]))))
    centres_m, variances_m2, size_m, size_m2 = _centres(views, yaws_rad, ship.sides_m)
    if ship.heard.is_aid:  # It is about round.
        size_m[1] = size_m[0]
    steps_m2 = ship.steps_m2 + _BIAS_M2_S
    offsets_m, left_m2 = _settled(
        at, centres_m - ship.centres_m[at], variances_m2, yaws_rad, steps_m2
    )
    return Passage(
        ship.first_s,
        ship.present,
        np.isin(every, at),
        ship.centres_m + offsets_m,
        ship.yaws_rad + np.interp(every, at, turns_rad),
        np.sqrt(np.minimum(left_m2 + size_m2, 2 * (BIAS_M**2 + ship.variances_m2))),
        size_m,
    )


def sighted(views: Sequence[View]) -> Passage:
    """From its first view to its last, also while it is hidden."""
    at = np.array([view.second - views[0].second for view in views])
    every, yaws_rad = np.arange(at[-1] + 1), _yaws_rad(views)
    centres_m, variances_m2, size_m, size_m2 = _centres(views, yaws_rad, np.full(2, np.nan))
    path_m, velocities_m_s = _path(at, centres_m)
    steps_m2 = 0.02 + 0.03 * np.abs(velocities_m_s[1:]) ** 2
    offsets_m, left_m2 = _settled(at, centres_m - path_m[at], variances_m2, yaws_rad, steps_m2)
    return Passage(
        views[0].second,
        np.ones(len(every), np.bool_),
        np.isin(every, at),
        path_m + offsets_m,
        np.interp(every, at, np.unwrap(yaws_rad)),
        np.sqrt(left_m2 + size_m2),
        size_m,
    )


def _path(at: Indexes, places_m: Places) -> tuple[Places, Places]:
    """Smooth, at every second from the first, with its velocities."""
    every = np.arange(at[0], at[-1] + 1)
    filled_m = np.interp(every, at, places_m)
    if len(every) < 2:
        return filled_m, np.zeros(1, np.complex128)
    velocities_m_s = gaussian_filter1d(np.gradient(filled_m), 2)
    path_m = np.append(0, np.cumsum((velocities_m_s[1:] + velocities_m_s[:-1]) / 2))
    return path_m + filled_m[0], velocities_m_s


def _yaws_rad(views: Sequence[View]) -> Floats:
    """A boat under way heads about where it goes."""
    at = np.array([view.second - views[0].second for view in views])
    middles_m = np.array([view.outline_m.mean() for view in views])
    path_m, velocities_m_s = _path(at, middles_m)
    # What is seen of a long ship shifts along it, which is no voyage.
    length_m = max(2 * np.abs(view.outline_m - view.outline_m.mean()).max() for view in views)
    moving = np.abs(velocities_m_s[at]) > _UNDER_WAY_M_S
    if moving.sum() < 3 or np.abs(path_m - path_m[0]).max() < length_m:
        return hulls.yaws_at_rest(views)
    courses_rad = np.interp(at, at[moving], np.unwrap(np.angle(velocities_m_s[at][moving])))
    return hulls.yaws_near(views, courses_rad, 0.15, 1.5)


def _centres(
    views: Sequence[View], yaws_rad: Floats, reported_m: Floats
) -> tuple[Places, Floats, Floats, float]:
    """By each view alone, with variances along and across.

    Then the size, and the squared error that its doubt adds to all the centres alike.
    """
    seen = hulls.extents(views, yaws_rad)
    sides_m = hulls.sides_m(seen, reported_m)
    own_m = outlines.anchored(seen.low_m, seen.high_m, sides_m)
    unseen_m = np.abs(sides_m - seen.seen_m)
    # If one end is hidden, the rest is there. If both are, it may be on either side.
    low, high = seen.ends.T
    shifts_m = (low.astype(float) - high) * np.maximum(sides_m[0] - seen.seen_m[:, 0], 0)
    by_ends_m = (seen.low_m[:, 0] + seen.high_m[:, 0] + shifts_m) / 2
    own_m[:, 0] = np.where(low & high, own_m[:, 0], by_ends_m)
    doubts = np.column_stack([np.where(low | high, 0.15, 0.5), np.full(len(views), 0.15)])
    # The tip of a bow does not show where the sides are.
    doubts[seen.seen_m[:, 0] < 0.3 * sides_m[0]] = 0.5
    variances_m2 = _FIT_M**2 + (0.01 * sides_m[0]) ** 2 + (doubts * unseen_m) ** 2
    eyes_m = np.array([view.eye_m for view in views])
    height_m = np.quantile([view.top_m for view in views], 0.9)
    centres_m = eyes_m + outlines.places_of(own_m) * np.exp(1j * yaws_rad)
    doubt = 0.02 if seen.measured[0] else 0.15 if np.isnan(reported_m[0]) else 0.04
    return centres_m, variances_m2, np.append(sides_m, height_m), (doubt * sides_m[0]) ** 2


def _settled(
    at: Indexes, offsets_m: Places, variances_m2: Floats, yaws_rad: Floats, steps_m2: Floats
) -> tuple[Places, Floats]:
    """The offset at every second, with its squared error."""
    found_m, widened_m2 = settle(at, offsets_m, variances_m2, yaws_rad, steps_m2)
    return found_m, spread(at, widened_m2.sum(1), 2 * steps_m2)
