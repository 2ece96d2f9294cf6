"""Stores a video's frames as PNG, so that no loss is added to the video's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2

from reeds_ros.codec import FrameFormat
from reeds_ros.datasets.image_files import MAX_DURATION_S, START_NS, Progress, steady_period_ns
from reeds_ros.errors import CodecError, DataError
from reeds_ros.log.run_writer import RunWriter


def video_size(path: Path) -> tuple[int, int]:
    with _opened(path) as stream:
        if (frame := next(_frames(stream), None)) is None:
            raise DataError(path, "it has no frames")
        try:
            FrameFormat(frame.width, frame.height)
        except CodecError as error:
            raise DataError(path, str(error), place="frame 0") from error
        return frame.width, frame.height


def store_video(
    writer: RunWriter, topic: str, path: Path, rate_hz: float | None, progress: Progress
) -> list[int]:
    """Returns the stamps: a steady `rate_hz`, or else the video's own times, from START_NS."""
    pictures, size, stamps_ns = writer.pictures(topic), video_size(path), list[int]()
    period_ns, first_s = steady_period_ns(rate_hz) if rate_hz else None, None
    with _opened(path) as stream:
        for number, frame in enumerate(_frames(stream)):
            place = f"frame {number}"
            if (frame.width, frame.height) != size:
                cause = f"its size changes from {size[0]}x{size[1]} to {frame.width}x{frame.height}"
                raise DataError(path, cause, place=place)
            if frame.is_corrupt:
                raise DataError(path, "the video is damaged", place=place)
            if period_ns:
                since_ns = round(number * period_ns)
            elif frame.pts is None or frame.time_base is None:
                raise DataError(path, "it has no time; give a steady --rate-hz", place=place)
            else:
                time_s: Fraction = frame.pts * frame.time_base
                first_s = time_s if first_s is None else first_s
                since_ns = round((time_s - first_s) * 10**9)
            is_later = not stamps_ns or START_NS + since_ns > stamps_ns[-1]
            if not is_later or since_ns > MAX_DURATION_S * 10**9:
                cause = "its time does not follow the last frame's; give a steady --rate-hz"
                raise DataError(path, cause, place=place)
            stamps_ns.append(START_NS + since_ns)
            pictures.write(stamps_ns[-1], _as_png(frame))
            progress(min(1.0, (number + 1) / stream.frames) if stream.frames else 0.0)
    return stamps_ns


def _as_png(frame: av.VideoFrame) -> bytes:
    components = frame.format.components
    is_deep = any(each.bits > 8 for each in components)
    if len(components) == 1 and not frame.format.has_palette:
        pixels = frame.to_ndarray(format="gray16le" if is_deep else "gray")
    else:
        pixels = frame.to_ndarray(format="bgr48le" if is_deep else "bgr24")
    return cv2.imencode(".png", pixels)[1].tobytes()


def _frames(stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container.decode(stream)


@contextmanager
def _opened(path: Path) -> Iterator[av.VideoStream]:
    if not path.is_file():
        raise DataError(path, "there is no such video file")
    try:
        # A playlist could otherwise name addresses on the network.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise DataError(path, "it holds no video")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise DataError(path, f"it is not a readable video: {error.strerror}") from None
