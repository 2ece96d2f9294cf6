"""Decodes a stream of foxglove_msgs/CompressedVideo, as network cameras are recorded."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Literal, NamedTuple

import av

from reeds_ros.errors import DataError
from reeds_ros.log import Message, Run
from reeds_ros.log.key_frames import is_key_frame, last_key_frame_ns
from reeds_ros.log.messages import nanoseconds
from reeds_ros.presets.pixels import Pixels

_DECODERS: dict[str, Literal["h264", "hevc"]] = {"h264": "h264", "h265": "hevc"}


class VideoFrame(NamedTuple):
    log_time_ns: int
    stamp_ns: int
    rgb: Pixels


def why_undecodable(video_format: str) -> str | None:
    if video_format in _DECODERS:
        return None
    return f"the video is {video_format!r:.20}, not h264 or h265"


def video_frames(run: Run, topic: str, start_ns: int, end_ns: int) -> Iterator[VideoFrame]:
    """Frames that no key frame precedes cannot be given."""
    key_ns = last_key_frame_ns(run, topic, start_ns)
    stored = run.messages([topic], start_ns if key_ns is None else key_ns, end_ns)
    decoder = None
    times_ns: dict[int, tuple[int, int]] = {}  # of the frames that the decoder holds

    def shown(frames: list[av.VideoFrame]) -> Iterator[VideoFrame]:
        for frame in frames:
            times = None if frame.pts is None else times_ns.pop(frame.pts, None)
            if times and times[0] >= start_ns:
                yield VideoFrame(*times, frame.to_ndarray(format="rgb24"))

    for number, message in enumerate(dropwhile(_depends, stored)):
        fields = run.deserialize(message)
        if why := why_undecodable(fields.format):
            raise message.error(why)
        decoder = decoder or av.CodecContext.create(_DECODERS[fields.format], "r")
        packet = av.Packet(fields.data.tobytes())
        packet.pts, times_ns[number] = number, (message.stamp_ns, nanoseconds(fields.timestamp))
        try:
            yield from shown(decoder.decode(packet))
        except av.FFmpegError as error:
            raise message.error(f"the video cannot be decoded: {error.strerror}") from error
    if decoder:
        try:
            yield from shown(decoder.decode(None))
        except av.FFmpegError as error:
            raise DataError(run.path, "the video's end cannot be decoded", place=topic) from error


def _depends(message: Message) -> bool:
    return not is_key_frame(message.type, message.data)
