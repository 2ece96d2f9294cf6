"""A network camera such as the Axis F44: its H.264 or H.265 video, stored as it was coded."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver, LinkError
from reeds_ros.drivers.rtsp_link import READ_S, Piece, VideoLink
from reeds_ros.drivers.rtsp_settings import RtspSettings
from reeds_ros.drivers.sink import Clock, ClockSource, Sink
from reeds_ros.log import messages
from reeds_ros.log.messages import COMPRESSED_VIDEO
from reeds_ros.sensors.annex_b import START_CODE, Frame, Framer

MAX_FRAME_BYTES = 32 << 20
# How far the camera's time may be behind and ahead of a frame's arrival.
_BEHIND_NS, _AHEAD_NS = 2 * 10**9, 500_000_000
_LAST_POLLS = 3

_NTP = Clock(ClockSource.NTP, True, "sender reports")
_NO_REPORT = Clock(ClockSource.HOST, False, "arrival time: no sender report yet")
_WRONG_TIME = Clock(ClockSource.HOST, False, "arrival time: the camera's clock is wrong")


@dataclass
class _Gathering:
    """The pieces of one frame. It is known to be complete when the next one begins."""

    first: Piece
    data: bytearray = field(default_factory=bytearray)
    missed: int = 0
    damaged: bool = False


class Rtsp(Driver[RtspSettings]):
    Settings = RtspSettings
    silence_s = READ_S
    stamped_by_host = False

    def __init__(self, name: str, settings: RtspSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self.video = self.output("video", COMPRESSED_VIDEO, steady=True, published=False)
        self._link: VideoLink | None = None
        self._framer = Framer("h264")
        self._gathering: _Gathering | None = None
        self._intervals_ns = deque[int](maxlen=15)
        # Of the last frame seen. Media time starts anew with each connection.
        self._media_ns: int | None = None
        self._stamp_ns: int | None = None
        self._ntp_minus_media_ns: int | None = None
        self._clock: Clock | None = None

    def connect(self) -> None:
        self._link = VideoLink(self.settings.url_with_login())
        self._framer = Framer(self._link.format)
        self._framer.take(self._link.parameter_sets)
        self._media_ns = self._ntp_minus_media_ns = None

    def poll(self) -> bool:
        link = self._link
        assert link
        failure = link.failure
        if not (heard := self._drain(link, POLL_S / 2)) and failure:
            raise LinkError(failure)
        return heard

    def disconnect(self) -> None:
        link, self._link = self._link, None
        if link is None:
            return
        # A frame is whole if a pause follows it. One that is still arriving is past the end.
        paused = not all(self._drain(link, POLL_S) for _ in range(_LAST_POLLS))
        if self._gathering and paused:
            self._finish(self._gathering)
        self._gathering = None
        link.close()

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes one whole H.264 frame in Annex B, or parameter sets alone."""
        first = Piece(data, arrival_ns, None, arrival_ns)
        self._finish(_Gathering(first, bytearray(data)))

    def status(self) -> dict[str, str]:
        facts = {"url": self.settings.url, "format": self._framer.format}
        return facts | ({"stamps": self._clock.state} if self._clock else {})

    def checks(self) -> Iterator[Check]:
        if self._clock:
            fix = "point the camera's NTP client at this boat's time server"
            yield Check("clock", self._clock.state, fix if self._clock is _WRONG_TIME else None)

    def advice(self) -> str:
        return "check its power and its cable, and the url, user and password or password_file"

    def _drain(self, link: VideoLink, wait_s: float) -> bool:
        # Sleeping costs far less than waking for each packet, and the link notes the arrivals.
        time.sleep(wait_s)
        waiting = link.pieces.qsize()
        for _ in range(waiting):
            self._gather(link.pieces.get_nowait())
        return waiting > 0

    def _gather(self, piece: Piece) -> None:
        if piece.late:
            self.sink.reject("late or repeated packet", piece.late)
        frame = self._gathering
        if frame and piece.missed:
            # Between two frames, nothing tells whether they were the end of the first.
            frame.missed += piece.missed
            frame.damaged = True
        if frame is None or piece.media_ns != frame.first.media_ns:
            if frame:
                self._finish(frame)
            frame = self._gathering = _Gathering(piece)
        if len(frame.data) + len(piece.data) > MAX_FRAME_BYTES:
            frame.damaged = True
        else:
            frame.data += piece.data

    def _finish(self, gathered: _Gathering) -> None:
        first, data = gathered.first, bytes(gathered.data)
        has_start = data.startswith((START_CODE, START_CODE[1:]))
        frame = self._framer.take(data) if has_start and not gathered.damaged else None
        if frame is None and not (gathered.damaged or first.missed):
            if not has_start:
                self.sink.reject("not a frame")
            return
        stamp_ns = self._stamp(first)
        self._count_unseen(first, stamp_ns, frame)
        if frame is None or not frame.has_first_slice:
            self._framer.pass_over()
            span_ns = stamp_ns, stamp_ns
            self.sink.gap(self.video, span_ns, 1, "incomplete frame", packets=gathered.missed)
            return
        message = messages.message_class(COMPRESSED_VIDEO)(
            timestamp=messages.time_message(stamp_ns),
            frame_id=self.name,
            data=np.frombuffer(frame.data, np.uint8),
            format=self._framer.format,
        )
        self.sink.write(
            self.video, stamp_ns, messages.serialize(message), key_frame=frame.key_frame
        )

    def _stamp(self, piece: Piece) -> int:
        stamp_ns, clock = piece.arrival_ns, _NO_REPORT
        trusted_ns, self._ntp_minus_media_ns = self._ntp_minus_media_ns, None
        if piece.ntp_ns is not None:
            ntp_minus_media_ns, clock = piece.ntp_ns - piece.media_ns, _WRONG_TIME
            # A frame that was held up on the way says nothing against a clock that has not jumped.
            steady = trusted_ns is not None and abs(ntp_minus_media_ns - trusted_ns) < _AHEAD_NS
            behind_ns = piece.arrival_ns - piece.ntp_ns
            if behind_ns > -_AHEAD_NS and (steady or behind_ns < _BEHIND_NS):
                stamp_ns, clock, self._ntp_minus_media_ns = piece.ntp_ns, _NTP, ntp_minus_media_ns
        if clock is not self._clock:
            self._clock = clock
            self.sink.clock(stamp_ns, clock)
        return stamp_ns

    def _count_unseen(self, first: Piece, stamp_ns: int, frame: Frame | None) -> None:
        """Writes a gap for the frames before this one of which nothing came."""
        last_media_ns, self._media_ns = self._media_ns, first.media_ns
        last_ns, self._stamp_ns = self._stamp_ns, stamp_ns
        if last_ns is None:
            return
        estimated = True
        if last_media_ns is None:
            count, cause = self._periods(stamp_ns - last_ns) - 1, "not connected"
        else:
            count, cause = self._periods(first.media_ns - last_media_ns) - 1, "frame never came"
            self._intervals_ns.append(first.media_ns - last_media_ns)
            if frame and frame.missing:
                count, estimated = count or frame.missing, count != frame.missing
            # Any other pause before a dependent frame is the camera's own: it slows in the dark.
            elif not (count and (first.missed or (frame and frame.key_frame))):
                return
        step_ns = (stamp_ns - last_ns) // (count + 1) if count else 0
        span_ns = last_ns + step_ns, stamp_ns - step_ns
        self.sink.gap(self.video, span_ns, count, cause, estimated=estimated)

    def _periods(self, elapsed_ns: int) -> int:
        """At least 1, which it also is while the rate is unknown or frames come out of order."""
        if not self._intervals_ns or min(self._intervals_ns) <= 0:
            return 1
        return max(1, round(elapsed_ns / statistics.median_low(self._intervals_ns)))
