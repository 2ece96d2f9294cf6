"""What `reeds info` says of a run. It reads one frame of each camera, and no other message."""

from dataclasses import asdict
from typing import Any

from reeds_ros.errors import DataError
from reeds_ros.log.frames import parse_frame
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.run import Run
from reeds_ros.log.streams import Stream


def overview(run: Run) -> dict[str, Any]:
    """Ready for JSON."""
    return {
        "id": run.id,
        "revision": run.revision,
        "calibration": run.calibration_hash,
        "truth": run.truth_hash,
        "simulated": run.simulated,
        "start_ns": run.start_ns,
        "end_ns": run.end_ns,
        "duration_s": (run.end_ns - run.start_ns) / 1e9,
        "roles": dict(run.roles),
        "streams": {topic: _stream(run, stream) for topic, stream in run.streams.items()},
    }


def _stream(run: Run, stream: Stream) -> dict[str, object]:
    facts = asdict(stream)
    del facts["topic"]
    if stream.type in FRAME_TYPES and (message := next(run.messages([stream.topic]), None)):
        try:
            frame = parse_frame(message)
        except DataError as error:  # a depth image, say, which is a stream like any other
            facts["unreadable_frames"] = error.cause
        else:
            facts["frames"] = {**asdict(frame.format), "codec": frame.codec}
    return facts
