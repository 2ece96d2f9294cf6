"""A lidar sees the board as a plane, and its squares in the strength of the echoes."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.extrinsics.sensor import BOUNDS, Guess, Sensor, Sighting
from reeds_ros.calibration.increments import Floats
from reeds_ros.errors import DataError
from reeds_ros.geometry.poses import Poses
from reeds_ros.geometry.voxels import moved

_LEAST_POINTS = 100
_MOST_PLANES = 3
_TRIES, _JUDGES = 200, 500
_THICK_M = 0.05
_CELLS = 4  # along a square, in the search
_ROLL_STEP_DEG = 3.0
_EDGE_M = 0.015  # A beam's spot is about twice as wide.
_LEAST_AGREEMENT = 0.7
_MOST_CROSSING_S = 0.03  # Longer, and the sweep began on the board.
_RANGE_BIAS_M = 0.02


class LidarSensor(Sensor):
    """Its marks are the board's middle. OWN is what the lidar adds to every range."""

    spacing_ns = 500_000_000
    most_looks = 400
    most_range_m = 40.0
    doubts = np.append(BOUNDS, _RANGE_BIAS_M)
    scatters = np.repeat([[0.0005], [0.04]], 3, axis=1)
    if_unseen = (
        "Pass within 30 m of the board's face. Its squares must differ in the lidar's intensity, "
        "as matt black and white paint do"
    )

    def look(self, stamp_ns: int, guess: Guess) -> Iterator[Sighting]:
        stored, cloud = next(self.run.clouds(self.topic, stamp_ns, stamp_ns))
        cloud, fields = cloud.ravel(), set(cloud.dtype.names or ())
        if missing := {"x", "y", "z", "intensity"} - fields:
            cause = f"its points have no {min(missing)}, so they cannot show the board"
            raise DataError(self.run.path, cause, place=self.topic)
        (expected,) = self.predict(np.array([stamp_ns + 50_000_000]), guess.correction)
        reach_m = self.board.radius_m + guess.reach_m(float(np.linalg.norm(expected[:3, 3])))
        for axis, middle_m in zip("xyz", expected[:3, 3], strict=True):
            cloud = cloud[np.abs(cloud[axis] - middle_m) < reach_m]
        points_m = np.column_stack([cloud[axis] for axis in "xyz"]).astype(np.float64)
        times_s = cloud["time"] if "time" in fields else np.zeros(len(cloud))
        for on_plane in _planes(points_m, expected[:3, 2], guess.slack_deg + 10):
            own_m, strengths = points_m[on_plane], cloud["intensity"][on_plane].astype(np.float64)
            if (found := _find(self.board, own_m, strengths, expected, guess.slack_deg)) is None:
                continue
            centre_m, on_board, places_m = found
            own_s = times_s[on_plane][on_board].astype(np.float64)
            if np.ptp(own_s) < _MOST_CROSSING_S:
                time_s = np.polynomial.polynomial.polyfit(places_m[on_board, 0], own_s, 1)[0]
                yield Sighting(stored.stamp_ns + round(time_s * 1e9), centre_m, centre_m)
            return

    def misses(self, marks: Floats, sensor_from_board: Poses, own: float) -> Floats:
        """In the board's axes, since its plane is measured better than its pattern."""
        true_m = marks * (1 - own / np.linalg.norm(marks, axis=1, keepdims=True))
        off_m = true_m - sensor_from_board[:, :3, 3]
        return np.asarray(np.einsum("nji,nj->ni", sensor_from_board[:, :3, :3], off_m))


def _planes(points_m: Floats, normal: Floats, slack_deg: float) -> Iterator[NDArray[np.intp]]:
    """The points of the largest planes that face about that way, by RANSAC."""
    rng, left = np.random.default_rng(0), np.arange(len(points_m))
    for _ in range(_MOST_PLANES):
        if len(left) < _LEAST_POINTS:
            return
        first, second, third = points_m[rng.choice(left, (3, _TRIES))]
        normals = np.cross(second - first, third - first)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-9)
        offsets_m = np.einsum("ni,ni->n", normals, first)
        off_m = np.abs(points_m[rng.choice(left, _JUDGES)] @ normals.T - offsets_m)
        is_facing = np.abs(normals @ normal) > np.cos(np.radians(slack_deg))
        best = np.argmax((_THICK_M - off_m).clip(0).sum(axis=0) * is_facing)
        is_on = np.abs(points_m[left] @ normals[best] - offsets_m[best]) < _THICK_M
        if is_facing[best] and is_on.sum() >= _LEAST_POINTS:
            yield left[is_on]
        left = left[~is_on]


def _find(
    board: SurveyedBoard, points_m: Floats, strengths: Floats, expected: Floats, slack_deg: float
) -> tuple[Floats, NDArray[np.bool_], Floats] | None:
    """The board's middle, which points are on it, and the places of all in its plane."""
    dark, bright = np.percentile(strengths, [15, 85])
    if not bright > dark:
        return None
    tones = (2 * (strengths - dark) / (bright - dark) - 1).clip(-1, 1)
    plane = _plane(points_m, expected)
    pose, sign = _search(board, _onto(plane, points_m), tones, slack_deg)
    on_board = (np.abs(_placed(_onto(plane, points_m), pose)) < board.half_size_m).all(axis=1)
    if on_board.sum() < _LEAST_POINTS:
        return None
    # Again, without whatever else lies near that plane.
    centre_m = moved(np.array([[*pose[:2], 0]]), plane)
    plane = _plane(points_m[on_board], expected)
    pose[:2] = _onto(plane, centre_m)[0]
    flat_m, tones = _onto(plane, points_m), sign * tones[on_board]
    fit = least_squares(_mismatch, pose, _slopes, args=(board, flat_m[on_board], tones))
    agreement = np.mean(tones * np.sign(fit.fun + tones)) / np.abs(tones).mean()
    places_m = _placed(flat_m, fit.x)
    # A part of the board would fit a square further along just as well.
    is_whole = (np.ptp(places_m[on_board], axis=0) > 2 * board.half_size_m - board.square_m).all()
    if not (agreement > _LEAST_AGREEMENT and is_whole):
        return None
    return moved(np.array([[*fit.x[:2], 0]]), plane)[0], np.asarray(on_board), places_m


def _mismatch(pose: Floats, board: SurveyedBoard, flat_m: Floats, tones: Floats) -> Floats:
    return _pattern(board, _placed(flat_m, pose)) - tones


def _slopes(pose: Floats, board: SurveyedBoard, flat_m: Floats, _tones: Floats) -> Floats:
    """Of `_mismatch`, by the pose."""
    places_m = _placed(flat_m, pose)
    stripes, phases_rad = _stripes(board, places_m)
    by_x, by_y = (stripes[:, ::-1] * (1 - stripes**2) * np.cos(phases_rad) / _EDGE_M).T
    cos, sin, (x_m, y_m) = np.cos(pose[2]), np.sin(pose[2]), places_m.T
    return np.column_stack(
        [sin * by_y - cos * by_x, -sin * by_x - cos * by_y, y_m * by_x - x_m * by_y]
    )


def _plane(points_m: Floats, expected: Floats) -> Floats:
    """sensor_from_plane, with axes near those of `expected`. Noise lies along the beams."""
    # A plane's inverse range is linear in the beam's direction.
    ranges_m = np.linalg.norm(points_m, axis=1)
    per_m = np.linalg.lstsq(points_m / ranges_m[:, None], 1 / ranges_m, rcond=None)[0]
    normal, middle_m = -per_m / np.linalg.norm(per_m), points_m.mean(axis=0)
    right = np.cross(expected[:3, 1], normal)
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.column_stack(
        [right, np.cross(normal, right), normal, middle_m / (middle_m @ per_m)]
    )
    return pose


def _onto(plane: Floats, points_m: Floats) -> Floats:
    """Where each point's beam meets the plane, in its x and y."""
    met_m = points_m * (plane[:3, 3] @ plane[:3, 2] / (points_m @ plane[:3, 2]))[:, None]
    return np.asarray((met_m - plane[:3, 3]) @ plane[:3, :2])


def _placed(flat_m: Floats, pose: Floats) -> Floats:
    """On a board whose middle and roll in the plane are `pose`."""
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    return np.asarray((flat_m - pose[:2]) @ np.array([[cos, -sin], [sin, cos]]))


def _pattern(board: SurveyedBoard, places_m: Floats) -> Floats:
    """From -1 to 1."""
    stripes, _ = _stripes(board, places_m)
    return stripes[..., 0] * stripes[..., 1]


def _stripes(board: SurveyedBoard, places_m: Floats) -> tuple[Floats, Floats]:
    """The pattern's two factors, and their phases."""
    phases_rad = (places_m + board.half_size_m) * (np.pi / board.square_m)
    return np.tanh(np.sin(phases_rad) * (board.square_m / np.pi / _EDGE_M)), phases_rad


def _search(
    board: SurveyedBoard, flat_m: Floats, tones: Floats, slack_deg: float
) -> tuple[Floats, float]:
    """The pose at which the whole pattern agrees best, and -1 if its colours are swapped."""
    cell_m, half_m = board.square_m / _CELLS, board.half_size_m
    cells = np.indices([_CELLS * count for count in board.squares]).transpose(1, 2, 0)
    template = _pattern(board, (cells + 0.5) * cell_m - half_m).astype(np.float32)
    steps, found = np.ceil(slack_deg / _ROLL_STEP_DEG), []
    for roll_rad in np.radians(np.arange(-steps, steps + 1) * _ROLL_STEP_DEG):
        level_m = _placed(flat_m, np.array([0, 0, roll_rad]))
        low_m = level_m.min(axis=0) - 2 * board.square_m
        indices = ((level_m - low_m) / cell_m).astype(int)
        picture = np.zeros(np.maximum(indices.max(axis=0) + 2 * _CELLS, template.shape), np.float32)
        np.add.at(picture, tuple(indices.T), tones.astype(np.float32))
        scores = cv2.matchTemplate(picture, template, cv2.TM_CCORR)
        best = np.unravel_index(np.abs(scores).argmax(), scores.shape)
        middle_m = _placed(low_m + np.multiply(best, cell_m) + half_m, np.array([0, 0, -roll_rad]))
        found.append((float(scores[best]), np.append(middle_m, roll_rad)))
    score, pose = max(found, key=lambda each: abs(each[0]))
    return pose, float(np.sign(score))
