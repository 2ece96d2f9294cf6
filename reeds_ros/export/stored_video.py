"""Decodes a stream of foxglove_msgs/CompressedVideo, as network cameras are recorded."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Literal

import av

from reeds_ros.errors import DataError
from reeds_ros.log import Message, Run
from reeds_ros.log.key_frames import is_key_frame
from reeds_ros.presets.pixels import Pixels

_DECODERS: dict[str, Literal["h264", "hevc"]] = {"h264": "h264", "h265": "hevc"}


def video_frames(run: Run, topic: str, start_ns: int, end_ns: int) -> Iterator[tuple[int, Pixels]]:
    """Log times and RGB pixels. Frames that no key frame precedes cannot be given."""
    from_ns = _key_frame_ns(run, topic, start_ns)
    decoder = None
    for message in dropwhile(_depends, run.messages([topic], from_ns, end_ns)):
        fields = run.deserialize(message)
        if fields.format not in _DECODERS:
            raise message.error(f"the video is {fields.format!r:.20}, not h264 or h265")
        decoder = decoder or av.CodecContext.create(_DECODERS[fields.format], "r")
        packet = av.Packet(fields.data.tobytes())
        packet.pts = message.stamp_ns
        try:
            yield from _shown(decoder.decode(packet), start_ns)
        except av.FFmpegError as error:
            raise message.error(f"the video cannot be decoded: {error.strerror}") from error
    if decoder:
        try:
            yield from _shown(decoder.decode(None), start_ns)
        except av.FFmpegError as error:
            raise DataError(run.path, "the video's end cannot be decoded", place=topic) from error


def _shown(frames: list[av.VideoFrame], start_ns: int) -> Iterator[tuple[int, Pixels]]:
    for frame in frames:
        if frame.pts is not None and frame.pts >= start_ns:
            yield frame.pts, frame.to_ndarray(format="rgb24")


def _depends(message: Message) -> bool:
    return not is_key_frame(message.type, message.data)


def _key_frame_ns(run: Run, topic: str, stamp_ns: int) -> int:
    """That of the last one up to `stamp_ns`, or `stamp_ns` if there is none."""
    end_ns, span_ns = stamp_ns, 10**9
    while end_ns >= run.streams[topic].start_ns:
        earlier = run.messages([topic], end_ns - span_ns, end_ns)
        if keys_ns := [message.stamp_ns for message in earlier if not _depends(message)]:
            return keys_ns[-1]
        end_ns, span_ns = end_ns - span_ns - 1, 2 * span_ns
    return stamp_ns
