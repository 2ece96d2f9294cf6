"""The pose between two cameras that saw a board at the same moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.board_views import View, varied
from reeds_ros.calibration.corners import Floats
from reeds_ros.calibration.lens_fit import LensFit, k_and_d
from reeds_ros.geometry.trajectory import nearest

LEAST_PAIRS = 5
SAME_MOMENT_NS = 2_000_000  # in which a hand moves the board by a fraction of a millimetre
_DRAWS = 24


@dataclass(frozen=True, eq=False)
class PairFit:
    """`deviations` are of the position in metres, then of the rotation vector in radians."""

    left_from_right: Floats
    deviations: Floats
    pairs: int
    rms_px: float


def fit_pair(
    lenses: tuple[LensFit, LensFit],
    views: tuple[Sequence[View], Sequence[View]],
    board: Board,
    size: tuple[int, int],
) -> PairFit | None:
    """None with under LEAST_PAIRS that agree. The lenses stay as they are."""
    seen_px = _together(*views, size)
    values = [lens.values for lens in lenses]
    while len(seen_px) >= LEAST_PAIRS:
        pose, errors_px = _solved(seen_px, values, board, size)
        limit_px = max(3 * float(np.median(errors_px)), 0.1, errors_px.max() / 2)
        if errors_px.max() <= limit_px:
            break
        seen_px = seen_px[errors_px <= limit_px]
    else:
        return None
    # An error in a lens's centre turns the pose, so the lenses are drawn anew as well as the views.
    random, differences = np.random.default_rng(0), []
    for _ in range(_DRAWS):
        drawn = [random.multivariate_normal(each.values, each.covariance) for each in lenses]
        other = _solved(random.choice(seen_px, len(seen_px)), drawn, board, size)[0]
        turn = Rotation.from_matrix(other[:3, :3] @ pose[:3, :3].T).as_rotvec()
        differences.append(np.r_[other[:3, 3] - pose[:3, 3], turn])
    deviations = np.sqrt(np.square(differences).mean(axis=0))
    return PairFit(pose, deviations, len(seen_px), float(np.sqrt(np.mean(errors_px**2))))


def _together(lefts: Sequence[View], rights: Sequence[View], size: tuple[int, int]) -> Floats:
    """(pairs, 2, corners, 2), with both cameras' corners in one order."""
    rights = sorted(rights, key=lambda view: view.stamp_ns)
    stamps_ns = (np.array([view.stamp_ns for view in each], np.int64) for each in (rights, lefts))
    found = nearest(next(stamps_ns), next(stamps_ns), SAME_MOMENT_NS)
    partners = {left: rights[index] for left, index in zip(lefts, found, strict=True) if index >= 0}
    pairs = []
    for left in varied(list(partners), size) if partners else ():
        # A board looks the same after half a turn, and a square one after a quarter.
        turned = (np.rot90(partners[left].corners_px, quarters) for quarters in range(4))
        right_px = min(
            (each for each in turned if each.shape == left.corners_px.shape),
            key=lambda each: float((each - left.corners_px).std(axis=(0, 1)).sum()),
        )
        pairs.append((left.corners_px.reshape(-1, 2), right_px.reshape(-1, 2)))
    return np.array(pairs)


def _solved(
    seen_px: Floats, lenses: Sequence[Floats], board: Board, size: tuple[int, int]
) -> tuple[Floats, Floats]:
    """left_from_right, and each pair's error."""
    left_px, right_px = (
        list(each) for each in seen_px.swapaxes(0, 1).astype(np.float32, order="C")
    )
    found = cv2.stereoCalibrateExtended(
        [board.corners_m.astype(np.float32)] * len(seen_px),
        left_px,
        right_px,
        *k_and_d(lenses[0]),
        *k_and_d(lenses[1]),
        size,
        np.eye(3),
        np.zeros((3, 1)),
        flags=cv2.CALIB_FIX_INTRINSIC,
    )
    right_from_left = np.r_[np.c_[found[5], found[6]], [[0, 0, 0, 1]]]
    return np.linalg.inv(right_from_left), np.sqrt(np.square(found[-1]).mean(axis=1))
