"""The errors of one frame's depths. Arrays are float32, with a value for each pixel with truth."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import UsageError

Depths = NDArray[np.float32]

# Beyond these a float32's squares and quotients could overflow. RPX floors answers at the first.
LEAST_M, MOST_M = 1e-6, 1e9
BANDS = ("absrel_near", "absrel_mid", "absrel_far")
LEAST_BAND_PIXELS = 100
_STILL_M = 0.05


class Limits(NamedTuple):
    """True depths between the outer two count. The inner two part them into bands."""

    min_m: float
    near_m: float
    far_m: float
    max_m: float

    def hold(self, true_m: Depths) -> NDArray[np.bool_]:
        return (true_m > self.min_m) & (true_m < self.max_m)

    def check(self) -> None:
        if not 1e-3 <= self.min_m < self.max_m <= 1e6:
            raise UsageError(
                f"min_depth_m ({self.min_m:g}) must be less than max_depth_m "
                f"({self.max_m:g}), and both from 0.001 to 1000000"
            )
        if self.near_m > self.far_m:
            raise UsageError(
                f"near_depth_m ({self.near_m:g}) cannot exceed far_depth_m ({self.far_m:g})"
            )


def depth_errors(given_m: Depths, true_m: Depths, limits: Limits) -> dict[str, float]:
    """Answers are clamped to the limits, and a hole (NaN) is as wrong as any answer could be."""
    if not (counts := limits.hold(true_m)).all():
        given_m, true_m = given_m[counts], true_m[counts]
    if not (pixels := len(true_m)):
        return {}
    given_m = given_m.clip(limits.min_m, limits.max_m)
    holes = np.isnan(given_m)
    off_m, logs = np.abs(given_m - true_m), np.log(given_m / true_m)
    missed_m = true_m[holes]
    off_m[holes] = np.maximum(limits.max_m - missed_m, missed_m - limits.min_m)
    worst_logs = np.log(np.maximum(limits.max_m / missed_m, missed_m / limits.min_m))
    if len(missed_m):
        logs, given_m = logs[~holes], given_m[~holes]
    answered_m = true_m[~holes] if len(missed_m) else true_m
    ratios = np.maximum(given_m / answered_m, answered_m / given_m)
    shares = off_m / true_m
    worst = float(np.square(worst_logs).sum())
    scatter = float(logs.var()) * len(logs) if len(logs) else 0.0
    errors = {
        "absrel": float(shares.mean()),
        "rmse_m": math.sqrt(np.square(off_m).mean()),
        **{f"delta{k}": np.count_nonzero(ratios < 1.25**k) / pixels for k in (1, 2, 3)},
        "rmselog": math.sqrt((float(np.square(logs).sum()) + worst) / pixels),
        "silog": 100 * math.sqrt((scatter + worst) / pixels),
        "density": len(logs) / pixels,
    }
    if len(logs):
        errors["absrel_answered"] = float((shares[~holes] if len(missed_m) else shares).mean())
    near, far = true_m < limits.near_m, true_m >= limits.far_m
    for key, band in zip(BANDS, (near, ~(near | far), far), strict=True):
        if np.count_nonzero(band) >= LEAST_BAND_PIXELS:
            errors[key] = float(shares[band].mean())
    return errors


def change_errors(
    given_m: Depths, true_m: Depths, given_before_m: Depths, true_before_m: Depths, limits: Limits
) -> dict[str, float]:
    """TGSE and TGM: how each pixel's change from the frame before differs from the true change."""
    if not (counts := limits.hold(true_m) & limits.hold(true_before_m)).any():
        return {}
    now_m, before_m = (
        each[counts].clip(limits.min_m, limits.max_m) for each in (given_m, given_before_m)
    )
    change_m, true_change_m = now_m - before_m, true_m[counts] - true_before_m[counts]
    holes = np.isnan(change_m)
    change_m[holes] = np.copysign(limits.max_m - limits.min_m, -true_change_m[holes])
    errors = {"tgse_m2": float(np.square(change_m - true_change_m).mean())}
    if (still := np.abs(true_change_m) < _STILL_M).any():
        errors["tgm_m"] = float(
            np.abs(np.abs(change_m[still]) - np.abs(true_change_m[still])).mean()
        )
    return errors


def rpx_errors(given_m: Depths, true_m: Depths, range_m: tuple[float, float]) -> dict[str, float]:
    """RPX's range is fixed, and a hole is the least depth in it."""
    if not (counts := (true_m > range_m[0]) & (true_m < range_m[1])).all():
        given_m, true_m = given_m[counts], true_m[counts]
    if not len(true_m):
        return {}
    off_m = np.abs(np.fmax(given_m, range_m[0]).clip(max=range_m[1]) - true_m)
    return {
        "rpx_absrel": float((off_m / true_m).mean()),
        "rpx_rmse_m": math.sqrt(np.square(off_m).mean()),
    }
