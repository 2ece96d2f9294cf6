"""Reads an RTSP stream through FFmpeg, on a thread, because a read that is interrupted ends it."""

import queue
import re
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import av
import av.logging
from pydantic import SecretStr

from reeds_ros.drivers.driver import POLL_S, LinkError

OPEN_S, READ_S = 4.0, 3.0
_QUEUE_PIECES = 8192
_FORMATS = {"h264": "h264", "hevc": "h265"}
_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    # FFmpeg's parser would give a frame the time of the next, and hide where packets are missing.
    "fflags": "noparse+nofillin",
    "probesize": "32",
    # With no queue, which is the default over TCP, sequence numbers go unchecked.
    "reorder_queue_size": "2",
}
_MISSED = re.compile(r"RTP: missed (\d+) packets")
_LATE = "RTP: dropping old packet"


@dataclass(frozen=True, slots=True)
class Piece:
    """One RTP packet's share of a frame, in Annex B.

    `media_ns` counts from anywhere. `ntp_ns` is the same instant by the camera's clock, once it
    has sent a report. `missed` and `late` count the packets since the piece before.
    """

    data: bytes
    media_ns: int
    ntp_ns: int | None
    arrival_ns: int
    missed: int = 0
    late: int = 0


class _Warnings:
    """Only FFmpeg's log tells of missed packets, and its level belongs to the whole process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: tuple[int | None, bool] = None, True

    @contextmanager
    def captured(self) -> Iterator[list[tuple[int, str, str]]]:
        """This thread's lines go nowhere else, for they may quote the address and its password."""
        with self._lock:
            if not self._users:
                self._before = av.logging.get_level(), av.logging.get_skip_repeated()
                self._set(av.logging.WARNING, False)
            self._users += 1
        try:
            with av.logging.Capture() as lines:
                yield lines
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._set(*self._before)

    @staticmethod
    def _set(level: int | None, skip_repeated: bool) -> None:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skip_repeated)


_WARNINGS = _Warnings()


class VideoLink:
    """Raises LinkError. When `pieces` is full, TCP makes the camera wait."""

    def __init__(self, url: SecretStr) -> None:
        self.pieces = queue.Queue[Piece](_QUEUE_PIECES)
        self.format = ""
        self.parameter_sets = b""
        self.failure: str | None = None
        self._opened, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(url,), name="rtsp", daemon=True)
        self._thread.start()
        # FFmpeg's own limit does not cover looking up a name.
        if not self._opened.wait(2 * OPEN_S) or not self.format:
            self._closing.set()
            raise LinkError(self.failure or "the camera does not answer")

    def close(self) -> None:
        self._closing.set()
        self._thread.join(READ_S + 1)

    def _run(self, url: SecretStr) -> None:
        try:
            with (
                _WARNINGS.captured() as lines,
                av.open(
                    url.get_secret_value(),
                    format="rtsp",
                    container_options=_OPTIONS,
                    metadata_errors="replace",
                    timeout=(OPEN_S, READ_S),
                ) as container,
            ):
                failure = self._read(container, lines)
        except av.FFmpegError as error:
            failure = _cause(error)
        self.failure = failure
        self._opened.set()

    def _read(self, container: Any, lines: list[tuple[int, str, str]]) -> str:  # noqa: ANN401
        streams = container.streams.video
        codec = streams[0].codec_context if streams else None
        if not codec or codec.name not in _FORMATS:
            return "the stream holds no H.264 or H.265 video; ask for videocodec=h264 in the url"
        self.format, self.parameter_sets = _FORMATS[codec.name], codec.extradata or b""
        self._opened.set()
        for packet in container.demux(streams[0]):
            if self._closing.is_set():
                break
            if packet.size and packet.pts is not None:
                self._put(_piece(packet, "".join(line for _, _, line in lines)))
                lines.clear()
        return "the camera closed the connection"

    def _put(self, piece: Piece) -> None:
        while not self._closing.is_set():
            with suppress(queue.Full):
                self.pieces.put(piece, timeout=POLL_S)
                return


def _piece(packet: Any, warnings: str) -> Piece:  # noqa: ANN401
    ntp_ns = None
    if packet.has_sidedata("prft"):  # AVProducerReferenceTime starts with Unix microseconds.
        ntp_ns = 1000 * struct.unpack_from("q", packet.get_sidedata("prft"))[0]
    unit = packet.time_base
    return Piece(
        bytes(packet),
        packet.pts * 10**9 * unit.numerator // unit.denominator,
        ntp_ns,
        time.time_ns(),
        sum(map(int, _MISSED.findall(warnings))),
        warnings.count(_LATE),
    )


def _cause(error: av.FFmpegError) -> str:
    """The error's whole text quotes the address, with the password."""
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return "the camera refuses the user or the password"
    if isinstance(error, av.HTTPNotFoundError):
        return "the camera has no stream at that url"
    if isinstance(error, av.ExitError):
        return "the camera does not answer"
    if isinstance(error, av.InvalidDataError):
        return "the camera does not answer, or not in RTSP"
    return f"the camera cannot be read: {error.strerror}"
