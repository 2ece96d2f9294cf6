"""A Flir Oryx camera over GigE Vision: packed 10-bit frames, stored losslessly."""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec.bitplane import BitplaneEncoder
from reeds_ros.codec.nvenc import NvencEncoder
from reeds_ros.drivers import oryx_checks
from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver, LinkError
from reeds_ros.drivers.oryx_aravis import Arrival
from reeds_ros.drivers.oryx_clock import CameraClock, Reading, Timescale
from reeds_ros.drivers.oryx_link import CameraLink
from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.drivers.raw_frame import PackedStream, RawFrame
from reeds_ros.drivers.sink import Clock, Sink
from reeds_ros.log import messages
from reeds_ros.sensors import packed10
from reeds_ros.sensors.gige_counter import FrameCounter

PREVIEW_WIDTH = 480
_PREVIEW_INTERVAL_S = 0.25
# A frame waits for the next reading of the PTP state, but no longer than this.
_HOLD_S = 0.2
# With this share of the buffers in use, no frame is held any longer.
_CROWDED_SHARE = 0.85
_STRAY_NS = 60 * 10**9
# How long after its stamp a frame is taken to arrive, where the camera's clock cannot be read.
_MAX_DELAY_NS = 100_000_000
# A missing packet holds up the frames behind it this long. A simulator may stall; a camera not.
_PATIENCE_S, _SIMULATED_PATIENCE_S = 0.1, 0.5
_CLOSING_S = 1.0


@dataclass(slots=True)
class _Held:
    arrival: Arrival
    since_s: float


class Oryx(Driver[OryxSettings]):
    Settings = OryxSettings
    stamped_by_host = False

    def __init__(self, name: str, settings: OryxSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self.image = self.output("image", messages.ENCODED_FRAME, steady=True, published=False)
        self.preview = self.output("preview/compressed", messages.COMPRESSED_IMAGE, stored=False)
        self.silence_s = max(2.0, 3 / settings.rate_hz)
        frame_format = settings.frame_format
        gpu, frame_id = settings.nvenc_gpu, f"{name}_optical"
        self._nvenc = None if gpu is None else NvencEncoder(frame_format, gpu)
        self._stream = (
            PackedStream(frame_id, frame_format, self._nvenc, "hevc")
            if self._nvenc
            else PackedStream(frame_id, frame_format, BitplaneEncoder(frame_format))
        )
        self._picture_bytes = packed10.packed_bytes(frame_format)
        self._link: CameraLink | None = None
        self._connected = False
        self._held = deque[_Held]()
        self._counter = FrameCounter()
        self._camera_clock = CameraClock()
        self._clock: Clock | None = None
        self._cause: str | None = None
        self._underruns = 0
        self._previewed_s = -math.inf
        self._without_chunks = 0

    def connect(self) -> None:
        if self._link and not self._link.close(_CLOSING_S):
            raise LinkError("the camera does not answer")
        if self._nvenc:
            self._nvenc.open()
        patience_s = _SIMULATED_PATIENCE_S if self.context.simulated else _PATIENCE_S
        self._link = link = CameraLink(self.settings, patience_s)
        self._connected, self._camera_clock, self._underruns = True, CameraClock(), 0
        self._counter.restart(link.setup.rate_hz)
        self._cause = "camera was not acquiring" if self._clock else None

    def poll(self) -> bool:
        link = self._link
        assert link
        if link.failure:
            raise LinkError(link.failure)
        heard = self._collect(link, POLL_S / 5 if self._held else POLL_S)
        self._settle(link, time.monotonic() - _HOLD_S)
        return heard

    def disconnect(self) -> None:
        if (link := self._link) and self._connected:
            self._connected = False
            self._collect(link, 0)
            self._settle(link, math.inf)
            link.close(_CLOSING_S)

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes one whole packed frame, which is stamped as it arrives."""
        if len(data) != self._picture_bytes:
            self.sink.reject("frame of another size")
            return
        clock = self.context.host_clock()
        self._write(RawFrame(self._stream, memoryview(data), lambda: None, arrival_ns, clock))

    def status(self) -> dict[str, str]:
        if not (link := self._link):
            return {}
        setup = link.setup
        facts = {
            "camera": f"{setup.model} {setup.serial}".strip(),
            "camera_rate_hz": f"{setup.rate_hz:.2f}",
            "packet_bytes": str(setup.packet_bytes),
            "buffers_in_use": f"{link.stream.lent} of {link.stream.buffers}",
            "goes_without": ", ".join(setup.lacks),
            "ptp": self._clock.state if self._clock else "",
            "temperature_c": "" if link.temperature_c is None else f"{link.temperature_c:.1f}",
            "frames_without_chunks": str(self._without_chunks or ""),
        }
        return {key: value for key, value in facts.items() if value}

    def checks(self) -> Iterator[Check]:
        yield from oryx_checks.host_checks(self.settings)
        if self._nvenc:
            yield oryx_checks.nvenc_check(self.settings, self._nvenc)
        if self._link:
            latest = self._camera_clock.latest
            clock = latest.clock if latest else None
            yield from oryx_checks.camera_checks(self.settings, self._link.setup, clock)

    def advice(self) -> str:
        if self.settings.trigger and self.settings.trigger.role == "follower":
            return f"{super().advice()}; a follower sends nothing until its leader is running"
        return f"{super().advice()}; close any other program that uses the camera"

    def _collect(self, link: CameraLink, timeout_s: float) -> bool:
        before = len(self._held)
        while arrival := link.stream.take(timeout_s if len(self._held) == before else 0):
            self._held.append(_Held(arrival, time.monotonic()))
        return len(self._held) > before

    def _settle(self, link: CameraLink, overdue_s: float) -> None:
        """Passes on each frame once the camera's state after it is known, or it is overdue."""
        self._follow(link.readings)
        held, clock = self._held, self._camera_clock
        crowded = link.stream.lent > _CROWDED_SHARE * link.stream.buffers
        while held and (
            crowded or held[0].since_s < overdue_s or clock.read_since(held[0].arrival.arrival_ns)
        ):
            arrival = held.popleft().arrival
            self._take(link, arrival, clock.at(arrival.arrival_ns, arrival.camera_ns))

    def _follow(self, readings: deque[Reading]) -> None:
        """A camera whose clock cannot be read is compared with the host by its frames."""
        while readings:
            ahead_ns = readings[0].ahead_ns
            if ahead_ns is None:
                arrivals = [held.arrival for held in self._held if held.arrival.block_id]
                if not arrivals:
                    return
                least_ns = max(each.camera_ns - each.arrival_ns for each in arrivals)
                ahead_ns = least_ns, least_ns + _MAX_DELAY_NS
            reading, host = readings.popleft(), self.context.host_clock()
            self._camera_clock.update(reading.host_ns, reading.state, ahead_ns, host)

    def _take(self, link: CameraLink, arrival: Arrival, timescale: Timescale | None) -> None:
        if timescale is None or _is_stray(arrival, timescale):
            # It cannot be placed. If it was a frame, the next one's id will count it.
            arrival.give_back()
            self.sink.reject("packets of no known frame")
            self._cause = self._cause or "incomplete frame"
            return
        stream, size = link.stream, len(arrival.data)
        chunks = stream.chunks(arrival) if size >= self._picture_bytes else {}
        exposure_s = chunks.get("ExposureTime", link.setup.exposure_s * 1e6) / 1e6
        camera_ns = chunks.get("Timestamp", arrival.camera_ns)
        half_ns = 0 if math.isnan(exposure_s) else round(exposure_s * 5e8)
        to_middle_ns = half_ns if self.settings.stamped_at == "exposure_start" else -half_ns
        stamp_ns = camera_ns - timescale.ahead_ns + to_middle_ns
        self._count(link, arrival.block_id, chunks.get("FrameID"), stamp_ns)
        # A cut packet passes Aravis, but leaves the frame short and its chunks out of place.
        if not (chunks or size == stream.payload_bytes):
            arrival.give_back()
            self.sink.gap(self.image, (stamp_ns, stamp_ns), 1, "incomplete frame")
        else:
            self._without_chunks += link.setup.chunks and not chunks
            frame = RawFrame(
                self._stream,
                arrival.data[: self._picture_bytes],
                arrival.give_back,
                stamp_ns,
                timescale.clock,
                exposure_s,
                chunks.get("Gain", link.setup.gain_db),
                {} if timescale.clock.locked else {"camera_ns": str(camera_ns)},
            )
            self._write(frame)

    def _count(self, link: CameraLink, block_id: int, number: int | None, stamp_ns: int) -> None:
        cause, self._cause = self._cause, None
        if loss := self._counter.take(block_id, number, stamp_ns):
            before, self._underruns = self._underruns, link.stream.count("n_underruns")
            cause = "no free buffer" if self._underruns > before else cause or "frame never came"
            self.sink.gap(self.image, loss.span_ns, loss.count, cause, estimated=loss.estimated)

    def _write(self, frame: RawFrame) -> None:
        if frame.clock != self._clock:
            self._clock = frame.clock
            self.sink.clock(frame.stamp_ns, frame.clock)
        if self.sink.wanted(self.preview):
            self._show(frame)
        self.sink.write(self.image, frame.stamp_ns, frame)

    def _show(self, frame: RawFrame) -> None:
        if (now_s := time.monotonic()) - self._previewed_s >= _PREVIEW_INTERVAL_S:
            self._previewed_s = now_s
            # Copied now, because the buffer is filled again before the preview is made.
            small = packed10.thumbnail(frame.packed, self._stream.format, PREVIEW_WIDTH)
            stamp_ns, frame_id = frame.stamp_ns, self._stream.frame_id
            self.sink.show(self.preview, lambda: _jpeg_message(small, stamp_ns, frame_id))


def _is_stray(arrival: Arrival, timescale: Timescale) -> bool:
    """Whether it has no leader, or is incomplete and has one that cannot be believed."""
    delay_ns = arrival.arrival_ns - (arrival.camera_ns - timescale.ahead_ns)
    return not arrival.block_id or (not arrival.data and abs(delay_ns) > _STRAY_NS)


def _jpeg_message(pixels: NDArray[np.uint8], stamp_ns: int, frame_id: str) -> bytes:
    import cv2  # slow to import, and of no use while nobody looks

    header = messages.header_message(stamp_ns, frame_id)
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return messages.serialize(
        messages.message_class(messages.COMPRESSED_IMAGE)(header, "jpeg", data)
    )
