"""The steps of `reeds calibrate extrinsics`, in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.extrinsics import verdict
from reeds_ros.calibration.extrinsics.adjustment import Fit, adjust
from reeds_ros.calibration.extrinsics.cameras import CameraSensor
from reeds_ros.calibration.extrinsics.lidars import LidarSensor
from reeds_ros.calibration.extrinsics.radars import RadarSensor
from reeds_ros.calibration.extrinsics.search import Survey, survey
from reeds_ros.calibration.extrinsics.sensor import LATE, Sensor
from reeds_ros.calibration.findings import Findings, SensorFindings, UndeterminedError
from reeds_ros.calibration.fusion import fuse
from reeds_ros.calibration.navigation import Sources, read_navigation
from reeds_ros.calibration.stereo import rectified
from reeds_ros.calibration.true_poses import Limits, strain_text, true_poses
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry.lenses import lens_fault
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import Calibration, Run, messages
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.truth import PoseTruth

_KINDS: dict[str, type[Sensor]] = {
    **dict.fromkeys(messages.FRAME_TYPES, CameraSensor),
    **{
        stored: LidarSensor if layout == messages.POINT_CLOUD else RadarSensor
        for stored, layout in LAYOUT_TYPES.items()
    },
}
_NEAR_M = 100.0
_ANTENNAS_FIRST = "`reeds calibrate antennas` finds those mounts, and comes first"


def calibrate_extrinsics(
    run: Run,
    board: SurveyedBoard,
    topics: Sequence[str] = (),
    sources: Sources | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Calibration, Findings]:
    """Of the `topics`, or of all that can be. Raises UndeterminedError unless each is found."""
    chosen, left_out = _choose(run, topics)
    poses = _boat_poses(run, board, sources or Sources())
    surveys = list[Survey]()
    for topic in chosen:
        sensor = _sensor(run, topic, poses, board)
        surveys.append(survey(sensor, lambda share: progress((len(surveys) + share) / len(chosen))))

    causes = [cause for each in surveys if (cause := verdict.unseen(each))]
    if not (seen := [each for each in surveys if not verdict.unseen(each)]):
        raise UndeterminedError(
            *causes,
            "No sensor found the board often enough. If it was in view, check the way that it "
            "faces, its place, and --board, which counts inner corners and not squares.",
        )
    assert poses.covariances is not None
    adjustment = adjust(seen, poses.covariances)
    causes += [cause for fit in adjustment.fits for cause in verdict.faults(fit)]
    sound = [fit.sensor.topic for fit in adjustment.fits if not any(verdict.faults(fit))]
    if board_causes := list(verdict.board_faults(board, adjustment)):
        raise UndeterminedError(*board_causes, *causes)
    if causes:
        others = " ".join(f"--sensor {topic}" for topic in sound)
        raise UndeterminedError(*causes, *[f"To calibrate the others, add {others}"] * bool(sound))

    found = {fit.sensor.topic: verdict.sensor_findings(fit) for fit in adjustment.fits}
    found |= {topic: SensorFindings(kept={"mount": why}) for topic, why in left_out.items()}
    found["board"] = verdict.board_findings(board, adjustment)
    calibration = _applied(run, adjustment.fits, poses.frame_id, found)
    return calibration, Findings(method="extrinsics", run=run.id, sensors=found)


def _choose(run: Run, topics: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Those to calibrate, and why each of the rest cannot be. A frame has one stream."""
    streams = [run.stream(topic) for topic in topics] or [
        stream for stream in run.streams.values() if stream.type in _KINDS and stream.messages
    ]
    by_frame, left_out = dict[str, str](), {}
    for stream in sorted(streams, key=lambda each: each.topic):
        if stream.type not in _KINDS:
            raise UsageError(f"{stream.topic} holds {stream.type}: no camera, lidar or radar")
        frame, why = run.frame_id(stream.topic), None
        if _KINDS[stream.type] is CameraSensor and not _has_lens(run, stream.topic):
            why = "no lens is known for its frames; run `reeds calibrate intrinsics` first"
        elif not any(each.child == frame for each in run.calibration.transforms):
            why = f"the frame {frame!r} has no mount to start from; give it one in the rig file"
        elif by_frame.setdefault(frame, stream.topic) != stream.topic:
            why = f"it is that of {by_frame[frame]}"
        if why and topics:
            raise UsageError(f"{stream.topic}: {why}")
        if why:
            left_out[stream.topic] = why
    if not by_frame:
        reasons = "".join(f"\n{topic}: {why}" for topic, why in left_out.items())
        raise ReedsError(f"{run.path} has no camera, lidar or radar to calibrate{reasons}")
    return list(by_frame.values()), left_out


def _has_lens(run: Run, topic: str) -> bool:
    camera, frames = run.calibration.cameras.get(topic), run.frame_format(topic)
    if camera is None or lens_fault(camera):
        return False
    return (camera.width, camera.height) == (frames.width, frames.height)


def _boat_poses(run: Run, board: SurveyedBoard, sources: Sources) -> PoseTruth:
    """Computed anew, since the run's truth may be older than its calibration."""
    navigation, frame = read_navigation(run, sources), LocalFrame(board.place)
    east_m, north_m, up_m = frame.positions_m(navigation.fixes["place"]).T
    closest = np.hypot(east_m, north_m).argmin()
    if (apart_m := np.hypot(east_m, north_m)[closest]) > _NEAR_M:
        raise UndeterminedError(
            f"The boat never came within {apart_m / 1e3:.1f} km of the board. Give its latitude, "
            "then its longitude, in decimal degrees."
        )
    if abs(height_m := np.median(up_m[np.hypot(east_m, north_m) < 2 * _NEAR_M])) > 10:
        raise UndeterminedError(
            f"The board is {abs(height_m):.0f} m {'below' if height_m > 0 else 'above'} the "
            "receiver. Give its height above the WGS 84 ellipsoid, and not above the sea."
        )
    try:
        legs = fuse(navigation, frame)
        if strain := strain_text(legs):
            raise ReedsError(strain)
        return true_poses(legs, navigation.body_frame, board.place, Limits())
    except ReedsError as error:
        raise UndeterminedError(
            f"The boat's poses are not known: {error}. {_ANTENNAS_FIRST}."
        ) from error


def _sensor(run: Run, topic: str, poses: PoseTruth, board: SurveyedBoard) -> Sensor:
    frame, calibration = run.frame_id(topic), run.calibration
    if (mount := calibration.transform(poses.frame_id, frame)) is None:
        raise UsageError(f"{topic}: no transforms connect {frame!r} with {poses.frame_id!r}")
    kind, offset_ns = _KINDS[run.streams[topic].type], calibration.time_offsets_ns.get(topic, 0)
    return kind(run, topic, frame, mount, offset_ns, poses.trajectory, board)


def _applied(
    run: Run, fits: Sequence[Fit], base_frame: str, found: dict[str, SensorFindings]
) -> Calibration:
    """A stereo pair that has moved is rectified again, or else `found` says why not."""
    calibration, offsets_ns = run.calibration, dict(run.calibration.time_offsets_ns)
    for fit in fits:
        sensor = fit.sensor
        calibration = calibration.remounted(sensor.frame_id, base_frame, verdict.stored_mount(fit))
        offsets_ns[sensor.topic] = sensor.offset_ns + round(fit.correction[LATE] * 1e9)
    calibration = replace(calibration, time_offsets_ns=offsets_ns)
    left, right = run.roles.get("left"), run.roles.get("right")
    if left and right and (moved := {left, right} & {fit.sensor.topic for fit in fits}):
        try:
            return rectified(calibration, left, right)
        except ReedsError as error:
            found[min(moved)].kept["rectification"] = str(error)
    return calibration
