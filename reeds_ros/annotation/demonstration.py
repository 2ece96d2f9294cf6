"""A part of a run that may be handed out: blurred, without AIS, and then searched."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from reeds_ros.annotation.blurring import blur, is_reviewed
from reeds_ros.annotation.identity_scan import findings
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.publishing import truth_of
from reeds_ros.annotation.recording import MS, Lens, Recording
from reeds_ros.geometry import Trajectory
from reeds_ros.log import Stream, open_run
from reeds_ros.log import messages as types
from reeds_ros.log.run_files import DEMONSTRATION
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.log.transcode import stored_definition
from reeds_ros.truth import PoseTruth

STEP_MS = 100
MOST_S = 120

_LEFT_OUT = {
    types.VESSEL: "an AIS archive can match its tracks to names",
    types.MARK: "it is free text",
    **dict.fromkeys(
        (*types.FRAME_TYPES, types.COMPRESSED_VIDEO), "boxes cannot be placed in it, to blur it"
    ),
}
# The cameras' writers make the first two anew, and the others tell of messages that are not there.
_NOT_COPIED = (types.CAMERA_INFO, types.TF_MESSAGE, types.GAP, types.CLOCK_STATUS)


@dataclass
class Report:
    """It may be signed off only with no `findings`. `left_out` says why, by topic."""

    frames: int = 0
    blurred_regions: int = 0
    unreviewed_frames: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    findings: list[str] = field(default_factory=list)


def make_demonstration(
    recording: Recording, labels: Labels, seconds: range, leave_out: Collection[str], out: Path
) -> Report:
    """`out` becomes a run, named as its folder. `labels` are the published ones."""
    run, report = recording.run, Report()
    lenses = {lens.topic: lens for lens in recording.lenses if lens.mount}
    span_ns = seconds[0] * 10**9, seconds[-1] * 10**9
    kept = []
    for stream in run.streams.values():
        why = None if stream.topic in lenses else _LEFT_OUT.get(stream.type)
        if why := "it was asked to be" if stream.topic in leave_out else why:
            report.left_out[stream.topic] = why
        elif stream.type not in _NOT_COPIED and _has_any(recording, stream, span_ns):
            kept.append(stream)
    topics = {stream.topic for stream in kept}
    with create_run(
        out,
        roles={role: topic for role, topic in run.roles.items() if topic in topics},
        calibration=run.calibration,
        simulated=run.simulated,
        run_id=out.name,
        privacy=DEMONSTRATION,
    ) as writer:
        for stream in kept:
            if stream.topic in lenses:
                _film(writer, recording, labels, lenses[stream.topic], seconds, report)
            else:
                _copy(writer, recording, stream, span_ns)
        reviewed = [each for each in seconds if each in labels.reviews]
        truth = truth_of(recording, labels, reviewed)
        writer.add_truth(
            replace(
                truth,
                poses=_poses_within(recording.poses, span_ns),
                boxes_2d={topic: own for topic, own in truth.boxes_2d.items() if topic in topics},
                maps=[each for each in truth.maps if each.topic in topics],
            )
        )
    if unreviewed := [
        each - recording.span.start for each in seconds if each not in labels.reviews
    ]:
        report.findings.append(
            f"{len(unreviewed)} of its seconds are not reviewed and published, the first at "
            f"{unreviewed[0]} s; that leaves {report.unreviewed_frames} frames unchecked"
        )
    with open_run(out) as made:
        report.findings += findings(made)
    return report


def _has_any(recording: Recording, stream: Stream, span_ns: tuple[int, int]) -> bool:
    return next(recording.run.stamps(stream.topic, span_ns[0]), span_ns[1] + 1) <= span_ns[1]


def _film(
    writer: RunWriter,
    recording: Recording,
    labels: Labels,
    lens: Lens,
    seconds: range,
    report: Report,
) -> None:
    film, last_ns = writer.camera(lens.topic, lens.frame_format), 0
    for time_ms in range(1000 * seconds[0], 1000 * seconds[-1] + 1, STEP_MS):
        shot = recording.shot(lens, time_ms)
        if shot is None or shot.stamp_ns <= last_ns or shot.camera_from_world is None:
            continue
        pixels, last_ns = recording.pixels(shot), shot.stamp_ns
        report.blurred_regions += blur(pixels, recording, labels, shot, time_ms)
        report.frames += 1
        report.unreviewed_frames += not is_reviewed(labels, time_ms)
        np.right_shift(pixels, 8 * pixels.itemsize - lens.frame_format.bit_depth, out=pixels)
        film.write(shot.stamp_ns, pixels)


def _copy(
    writer: RunWriter, recording: Recording, stream: Stream, span_ns: tuple[int, int]
) -> None:
    bag = writer.topic_bag(stream.topic)
    definition = stored_definition(recording.run, stream.type)
    bag.add_stream(stream.topic, stream.type, definition=definition)
    for message in recording.run.messages([stream.topic], *span_ns):
        bag.write(stream.topic, stream.type, message.stamp_ns, message.data)


def _poses_within(poses: PoseTruth, span_ns: tuple[int, int]) -> PoseTruth:
    stamps_ns, reach_ns = poses.trajectory.stamps_ns, 500 * MS
    own = (stamps_ns >= span_ns[0] - reach_ns) & (stamps_ns <= span_ns[1] + reach_ns)
    path = Trajectory(stamps_ns[own], poses.trajectory.world_from_body[own])
    return PoseTruth(poses.frame_id, path, poses.origin)
