"""Gives a run's cameras their lenses: from a hand-held checkerboard, or from ROS's YAML files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.board_views import View, find_views, sharp, varied
from reeds_ros.calibration.corners import Floats
from reeds_ros.calibration.findings import (
    Estimate,
    Findings,
    SensorFindings,
    UndeterminedError,
    move_text,
)
from reeds_ros.calibration.frame_samples import FrameSamples
from reeds_ros.calibration.lens_fit import NAMES, LensFit, coverage, fit_lens
from reeds_ros.calibration.pair_fit import LEAST_PAIRS, PairFit, fit_pair
from reeds_ros.calibration.stereo import rectified
from reeds_ros.errors import DataError, ReedsError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import lens_fault
from reeds_ros.geometry.poses import inverse
from reeds_ros.log import Calibration, Run, Transform
from reeds_ros.log.camera_files import read_camera_file
from reeds_ros.log.stereo_pair import PAIR, states_baseline

_METHOD = "intrinsics"
_POSE_NAMES = ("x_m", "y_m", "z_m", "about_x_deg", "about_y_deg", "about_z_deg")
_POSE_UNITS = np.repeat([1, np.degrees(1)], 3)


def calibrate_lenses(
    run: Run,
    cameras: Sequence[FrameSamples],
    board: Board,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Calibration, Findings]:
    """A camera that cannot be calibrated is kept. Raises UndeterminedError if none can be."""
    lenses, fits, seen = dict[str, Camera](), dict[str, LensFit](), dict[str, list[View]]()
    sensors, (left, right) = dict[str, SensorFindings](), _pair(run)
    for done, frames in enumerate(sorted(cameras, key=lambda each: each.topic == right)):
        topic, size = frames.topic, frames.size
        try:
            partners = seen.get(left, []) if topic == right else []
            found = find_views(
                frames,
                board,
                partners,
                lambda share, n=done: progress((n + share) / len(cameras)),  # type: ignore[misc]
            )
            seen[topic] = sharp(found)
            chosen = varied(seen[topic], size)
            fits[topic] = fit = fit_lens(chosen, board, size, topic)
        except UndeterminedError as error:
            sensors[topic] = SensorFindings(kept={"lens": str(error).splitlines()[0]})
            continue
        lenses[topic] = fit.camera(_frame_id(run, topic), size)
        sensors[topic] = _lens_findings(fit, run.calibration.cameras.get(topic))
        sensors[topic].residuals |= {
            "coverage_percent": 100 * coverage(fit.views, size),
            "views": len(fit.views),
            "blurred_views": len(found) - len(seen[topic]),
            "outlier_views": len(chosen) - len(fit.views),
        }
    if not lenses:
        raise UndeterminedError(*(each.kept["lens"] for each in sensors.values()))
    calibration = replace(run.calibration, cameras={**run.calibration.cameras, **lenses})
    if left in fits and right in fits:
        size = lenses[left].width, lenses[left].height
        pair = fit_pair((fits[left], fits[right]), (seen[left], seen[right]), board, size)
        calibration = _with_pair(
            calibration, (left, right), pair, sensors[right], fits[left].rms_px
        )
    return _rectified_again(run, calibration, sensors), _findings(run, sensors)


def import_lenses(run: Run, files: Mapping[str, Path]) -> tuple[Calibration, Findings]:
    """`files` are by topic. Those of a rectified pair give the right camera its mount too."""
    lenses, sensors = {}, {}
    for topic, path in files.items():
        lenses[topic] = lens = read_camera_file(path, _frame_id(run, topic))
        if fault := lens_fault(lens):
            raise DataError(path, fault)
        if not (0 < lens.k[2] < lens.width and 0 < lens.k[5] < lens.height):
            raise DataError(path, "its centre lies outside the picture", place="key camera_matrix")
        recorded = run.frame_format(topic)
        if (lens.width, lens.height) != (recorded.width, recorded.height):
            raise DataError(
                path,
                f"it is for {lens.width}x{lens.height}, but the frames of {topic} are "
                f"{recorded.width}x{recorded.height}",
            )
        how = f"that of {path.name}, with a focal length of {lens.k[0]:.1f} px and no deviations"
        sensors[topic] = SensorFindings(taken={"lens": how})
    calibration = replace(run.calibration, cameras={**run.calibration.cameras, **lenses})
    left, right = (lenses.get(topic) for topic in _pair(run))
    if not (left and right and states_baseline(left, right)):
        return _rectified_again(run, calibration, sensors), _findings(run, sensors)
    left_from_right = _optical_from_pair(left) @ np.linalg.inv(_optical_from_pair(right))
    if left_from_right[0, 3] <= 0:
        raise UsageError(
            "these files put the right camera on the left; give them the other way round"
        )
    calibration = _joined(calibration, left, right, left_from_right)
    if move := move_text(run.calibration, calibration, left.frame_id, right.frame_id):
        sensors[_pair(run)[1]].taken["mount"] = move
    return calibration, _findings(run, sensors)


def _pair(run: Run) -> tuple[str, str]:
    left, right = (run.roles.get(role, "") for role in PAIR)
    return left, right


def _frame_id(run: Run, topic: str) -> str:
    known = run.calibration.cameras.get(topic)
    return known.frame_id if known else run.frame_id(topic)


def _findings(run: Run, sensors: dict[str, SensorFindings]) -> Findings:
    return Findings(method=_METHOD, run=run.id, sensors=sensors)


def _lens_findings(fit: LensFit, before: Camera | None) -> SensorFindings:
    earlier: list[float | None] = [None] * len(NAMES)
    if before and before.k[0]:
        earlier[:4] = (before.k[index] for index in (0, 4, 2, 5))
        if before.distortion_model == "plumb_bob" and len(before.d) == 5:
            earlier[4:] = before.d
    rows = zip(NAMES, fit.values, fit.deviations, earlier, strict=True)
    estimates = {name: Estimate(value=v, deviation=d, before=b) for name, v, d, b in rows if d}
    kept = {} if "k3" in estimates else {"k3": "at 0, as the board did not reach the corners"}
    residuals = {"reprojection_rms_px": fit.rms_px}
    return SensorFindings(estimates=estimates, residuals=residuals, kept=kept)


def _with_pair(
    calibration: Calibration,
    topics: tuple[str, str],
    pair: PairFit | None,
    findings: SensorFindings,
    left_rms_px: float,
) -> Calibration:
    """Adds to the right camera's `findings`."""
    alone_px = max(left_rms_px, findings.residuals["reprojection_rms_px"])
    if pair is None or pair.rms_px > max(3 * alone_px, 0.3):
        findings.kept["from_left"] = (
            f"both cameras must see the whole board at one moment, in {LEAST_PAIRS} places or "
            "more. Fire them together, and hold it still where their pictures overlap"
        )
        return calibration
    left, right = (calibration.cameras[topic] for topic in topics)
    before = calibration.transform(left.frame_id, right.frame_id)
    earlier = [None] * 6 if before is None else _pose_values(before)
    values = _pose_values(pair.left_from_right)
    for name, v, d, b in zip(
        _POSE_NAMES, values, pair.deviations * _POSE_UNITS, earlier, strict=True
    ):
        findings.estimates[f"from_left_{name}"] = Estimate(value=v, deviation=d, before=b)
    findings.residuals |= {"pair_reprojection_rms_px": pair.rms_px, "pair_views": pair.pairs}
    return _joined(calibration, left, right, pair.left_from_right)


def _pose_values(pose: Floats) -> list[float]:
    return list(np.r_[pose[:3, 3], Rotation.from_matrix(pose[:3, :3]).as_rotvec()] * _POSE_UNITS)


def _optical_from_pair(camera: Camera) -> Floats:
    """From the frame that the P matrices of a rectified pair share."""
    p, turn = np.reshape(camera.p, (3, 4)), Rotation.from_matrix(np.reshape(camera.r, (3, 3)))
    pose = np.eye(4)
    pose[:3] = turn.as_matrix().T @ np.linalg.solve(p[:, :3], p)
    return pose


def _joined(
    calibration: Calibration, left: Camera, right: Camera, left_from_right: Floats
) -> Calibration:
    """The right camera moves, unless it is the one that the left one hangs from."""
    if left.frame_id == right.frame_id:
        return calibration
    parents = {each.child: each.parent for each in calibration.transforms}

    def chain(frame: str) -> list[str]:
        return [frame, *chain(parents[frame])] if frame in parents else [frame]

    right_from_left = inverse(left_from_right[np.newaxis])[0]
    if right.frame_id in chain(left.frame_id):
        return calibration.remounted(left.frame_id, right.frame_id, right_from_left)
    if (root := chain(right.frame_id)[-1]) in chain(left.frame_id):
        return calibration.remounted(right.frame_id, left.frame_id, left_from_right)
    right_from_root = calibration.transform(right.frame_id, root)
    assert right_from_root is not None
    link = Transform(left.frame_id, root, left_from_right @ right_from_root)
    if root not in parents.values() or len(chain(left.frame_id)) > 1:
        return replace(calibration, transforms=[*calibration.transforms, link])
    # Only the right camera is on the boat, whose frame must stay the root.
    link = Transform(right.frame_id, left.frame_id, right_from_left)
    return replace(calibration, transforms=[*calibration.transforms, link])


def _rectified_again(
    run: Run, calibration: Calibration, sensors: dict[str, SensorFindings]
) -> Calibration:
    """R and P of a pair depend on both lenses, so a new lens outdates its partner's too."""
    pair = _pair(run)
    changed = [t for t in pair if calibration.cameras.get(t) != run.calibration.cameras.get(t)]
    if not (changed and all(pair)):
        return calibration
    try:
        return rectified(calibration, *pair)
    except ReedsError as error:
        sensors[changed[-1]].kept["rectification"] = f"none, as {error}"
    cameras = dict(calibration.cameras)
    for topic in cameras.keys() & pair:
        p = np.c_[np.reshape(cameras[topic].k, (3, 3)), np.zeros(3)]
        cameras[topic] = replace(cameras[topic], r=Camera.r, p=tuple(p.ravel().tolist()))
    return replace(calibration, cameras=cameras)
