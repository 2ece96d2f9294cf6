"""Reads and decodes one frame of a camera, apart from whoever reads its stream in order."""

from collections.abc import Sequence

from reeds_ros.log import Run
from reeds_ros.log.frames import FrameDecoder, StoredFrame, parse_frame
from reeds_ros.presets.pixels import Pixels
from reeds_ros.replay.agenda import Shot


def read_alone(run: Run, topic: str, shot: Shot) -> list[StoredFrame]:
    """The frame, after those that it depends on."""
    frames = []
    for message in run.messages([topic], run.key_frame_ns(topic, shot.log_ns), shot.log_ns):
        frames.append(parse_frame(message))
        if (message.stamp_ns, frames[-1].stamp_ns) == (shot.log_ns, shot.stamp_ns):
            break
    return frames


def decode_alone(frames: Sequence[StoredFrame], out: Pixels) -> None:
    """Leaves the last of them in `out`."""
    decoder = FrameDecoder(frames[0])
    for frame in frames:
        decoder.decode(frame, out)
