"""What a sensor's fit comes to in users' terms, and why it cannot be trusted, if it cannot."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.extrinsics.adjustment import BOARD_DEG, Adjustment, Fit
from reeds_ros.calibration.extrinsics.search import LEAST_SIGHTINGS, Survey
from reeds_ros.calibration.extrinsics.sensor import (
    BOUNDS,
    LATE,
    MOST_DEG,
    MOST_LATE_S,
    MOST_M,
    OWN,
    SHIFT,
    SIZE,
    TURN,
    Sensor,
    corrected,
)
from reeds_ros.calibration.findings import Estimate, SensorFindings
from reeds_ros.calibration.increments import Floats

_NAMES = ("x_m", "y_m", "z_m", "roll_deg", "pitch_deg", "yaw_deg", "time_offset_ms")
_LEAST_INLIERS = 0.7
_LIKELY_DEVIATIONS = 4.0
_BOUNDED = f"{MOST_DEG:g}°, {MOST_M:g} m and {MOST_LATE_S * 1e3:g} ms"
_RANGES = "see the board from both 10 and 30 m, and across the whole view"
_REMEDIES = {
    **dict.fromkeys(_NAMES, _RANGES),
    "z_m": f"rock the boat or find some waves, and {_RANGES}",
    "time_offset_ms": "roll, and turn both ways, while the board is in view",
}


def unseen(survey: Survey) -> str | None:
    sensor = survey.sensor
    if len(survey.marks) >= LEAST_SIGHTINGS:
        return None
    if survey.looks < LEAST_SIGHTINGS:
        often = f"in its view only {survey.looks} times" if survey.looks else "never in its view"
        return f"{sensor.topic}: the board's face was {often}. {sensor.if_unseen}"
    return (
        f"{sensor.topic}: the board was found {len(survey.marks)} times in {survey.looks} looks, "
        f"and {LEAST_SIGHTINGS} are needed. {sensor.if_unseen}. Its mount must be right to "
        f"{_BOUNDED} beforehand"
    )


def faults(fit: Fit) -> Iterator[str]:
    sensor, inliers = fit.sensor, int(fit.is_inlier.sum())
    is_scattered = (fit.scatter > sensor.scatters[1]).any()
    if cause := sensor.own_fault(fit.correction[OWN], float(np.sqrt(fit.covariance[OWN, OWN]))):
        yield f"{sensor.topic}: {cause}"
    elif is_scattered or inliers < max(_LEAST_INLIERS * len(fit.misses), LEAST_SIGHTINGS):
        yield (
            f"{sensor.topic}: no one mount explains its {len(fit.misses)} sightings. Check that "
            "the sensor and the board are firm, --square-m, the order in --board, and a lens"
        )
    elif (np.abs(fit.correction[: len(BOUNDS)]) > BOUNDS).any():
        yield f"{sensor.topic}: it seems to be off by over {_BOUNDED}. Measure its mount again"
    else:
        vague: dict[str, list[str]] = {}
        for name, estimate in sensor_findings(fit).estimates.items():
            if estimate.deviation > (limit := sensor.limits[name]):
                text = f"{name} (to {estimate.deviation:.2g}, where {limit:g} is needed)"
                vague.setdefault(_REMEDIES[name], []).append(text)
        for remedy, names in vague.items():
            yield f"{sensor.topic}: the motion does not determine {', '.join(names)}; {remedy}"


def board_faults(board: SurveyedBoard, adjustment: Adjustment) -> Iterator[str]:
    east_m, north_m, up_m = shift_m = adjustment.board[SHIFT]
    if np.abs(shift_m).max() > _LIKELY_DEVIATIONS * board.deviation_m:
        yield (
            f"The board seems to be {east_m:.2f} m east, {north_m:.2f} m north and {up_m:.2f} m up "
            "from its given place. Survey its middle with the boat's RTK base, and run "
            "`reeds calibrate antennas` first"
        )
    if (
        off_deg := np.degrees(np.abs(adjustment.board[TURN]).max())
    ) > _LIKELY_DEVIATIONS * BOARD_DEG:
        yield f"The board seems turned by {off_deg:.0f}°. Stand it upright, and check its heading"


def board_findings(board: SurveyedBoard, adjustment: Adjustment) -> SensorFindings:
    values, deviations = adjustment.board, adjustment.board_deviations
    estimates = {
        name: Estimate(value=values[index], deviation=deviations[index], before=0.0)
        for index, name in enumerate(("east_m", "north_m", "up_m"), SHIFT.start)
    }
    turn_deg, doubt_deg = np.degrees([values[2], deviations[2]])
    estimates["heading_deg"] = Estimate(
        value=board.heading_deg - turn_deg, deviation=doubt_deg, before=board.heading_deg
    )
    return SensorFindings(estimates=estimates)


def sensor_findings(fit: Fit) -> SensorFindings:
    sensor = fit.sensor
    before, after = _shown(np.zeros(SIZE), sensor), _shown(fit.correction, sensor)
    slopes = approx_fprime(fit.correction, _shown, 1e-7, sensor)
    deviations = np.sqrt(np.diagonal(slopes @ fit.covariance @ slopes.T))
    estimates = {
        name: Estimate(value=after[index], deviation=deviations[index], before=before[index])
        for index, name in enumerate(_NAMES)
        if name in sensor.limits
    }
    counts = {
        "looks": fit.survey.looks,
        "sightings": len(fit.misses),
        "outliers": int((~fit.is_inlier).sum()),
    }
    kept = dict.fromkeys((n for n in _NAMES if n not in estimates), "it measures no elevation")
    residuals = counts | sensor.residuals(fit.misses[fit.is_inlier])
    return SensorFindings(estimates=estimates, residuals=residuals, kept=kept)


def stored_mount(fit: Fit) -> Floats:
    """base_from_sensor, in which what the sensor cannot measure stays as it was."""
    sensor = fit.sensor
    is_found = [name in sensor.limits for name in _NAMES]
    values = np.where(is_found, _shown(fit.correction, sensor), _shown(np.zeros(SIZE), sensor))
    pose = np.eye(4)
    turn = Rotation.from_euler("xyz", values[3:6], degrees=True).as_matrix()
    pose[:3, :3], pose[:3, 3] = turn @ sensor.sensor_from_shown.T, values[:3]
    return pose


def _shown(correction: Floats, sensor: Sensor) -> Floats:
    """As a rig file gives a mount. Angles stay within half a turn of what they were."""
    pose = corrected(sensor.base_from_sensor, correction)
    turns = np.array([sensor.base_from_sensor, pose])[:, :3, :3] @ sensor.sensor_from_shown
    angles_deg = np.unwrap(Rotation.from_matrix(turns).as_euler("xyz"), axis=0)[1] * (180 / np.pi)
    return np.array([*pose[:3, 3], *angles_deg, sensor.offset_ns / 1e6 + correction[LATE] * 1e3])
