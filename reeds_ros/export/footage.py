"""A camera's frames at a preset, chosen and computed as for an algorithm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError, UsageError
from reeds_ros.export.selection import Selection
from reeds_ros.geometry import Camera
from reeds_ros.log import Stream
from reeds_ros.log.frames import FrameDecoder, parse_frame
from reeds_ros.log.messages import COMPRESSED_VIDEO, ENCODED_FRAME, FRAME_TYPES
from reeds_ros.log.reaches import LOOK_BACK_NS, Reaches
from reeds_ros.log.stored_calibration import InvalidCalibrationError, stored_camera
from reeds_ros.log.stored_video import video_frames, why_undecodable
from reeds_ros.log.timing import Timing
from reeds_ros.presets import SOURCE, Crop, Preset
from reeds_ros.presets.pixels import Form, Pixels, make_forms, route

CAMERA_TYPES = (*FRAME_TYPES, COMPRESSED_VIDEO)

_PREVIEW_SIDE_PX = 1280
_PREVIEW_RATE_HZ = 30.0


class Shot(NamedTuple):
    """`stamp_ns` is the header's. `time_ns` is that too, unless headers never change or jump."""

    log_time_ns: int
    stamp_ns: int
    time_ns: int
    exposure_s: float = nan
    gain_db: float = nan


@dataclass(frozen=True)
class Footage:
    """`camera` is the virtual one that sees `form`, and `rate_hz` the usual rate of the frames."""

    selection: Selection
    stream: Stream
    source: FrameFormat
    preset: Preset
    form: Form
    crop: Crop
    camera: Camera
    rate_hz: float | None
    timing: Timing

    def frames(self) -> Iterator[tuple[Shot, Pixels]]:
        """Every frame comes in the same array."""
        steps = route(self.source, frozenset([self.form]))
        pixels = {form: np.empty(form.shape, form.dtype) for form, _ in steps}
        read = self._video if self.stream.type == COMPRESSED_VIDEO else self._stored
        for shot, decode in read(self._chooser()):
            make_forms(steps, pixels, decode)
            yield shot, pixels[self.form]

    def stamps_ns(self) -> Iterator[int]:
        """Those of `frames`, without making their pixels."""
        for shot, _ in self._stored(self._chooser(), decoding=False):
            self.selection.reached(shot.log_time_ns)
            yield shot.stamp_ns

    def describe(self) -> str:
        return f"{self.form.size[0]}x{self.form.size[1]} {self.form.encoding}"

    def _chooser(self) -> Callable[[int], bool]:
        if (rate_hz := self.preset.rate_hz) is None:
            return lambda _: True
        reaches = Reaches(self.timing, self.stream.topic, self.selection.start_ns)
        return lambda time_ns: reaches.of(time_ns).holds_tick(rate_hz)

    def _stored(
        self, chosen: Callable[[int], bool], *, decoding: bool = True
    ) -> Iterator[tuple[Shot, Callable[[Pixels], None]]]:
        run, topic, start_ns = self.selection.run, self.stream.topic, self.selection.start_ns
        decoder, by_headers = FrameDecoder.of(run, topic), self.timing.goes_by_headers(topic)
        from_ns = start_ns if decoder.independent else run.key_frame_ns(topic, start_ns)
        for message in run.messages([topic], min(from_ns, start_ns), self.selection.end_ns):
            stored = decoder.parse(message)
            time_ns = stored.stamp_ns if by_headers else message.stamp_ns
            if chosen(time_ns) and message.stamp_ns >= start_ns:
                times_ns = message.stamp_ns, stored.stamp_ns, time_ns
                shot = Shot(*times_ns, stored.exposure_s, stored.gain_db)
                yield shot, partial(decoder.decode, stored)
            elif decoding and not decoder.independent:
                decoder.decode(stored, decoder.empty())

    def _video(
        self, chosen: Callable[[int], bool]
    ) -> Iterator[tuple[Shot, Callable[[Pixels], None]]]:
        run, topic = self.selection.run, self.stream.topic
        frames = video_frames(run, topic, self.selection.start_ns, self.selection.end_ns)
        for at_ns, stamp_ns, rgb in frames:
            if rgb.shape != self.source.shape:
                raise DataError(run.path, "the video changes size", place=f"{topic} at {at_ns} ns")
            if chosen(time_ns := stamp_ns if self.timing.goes_by_headers(topic) else at_ns):
                yield Shot(at_ns, stamp_ns or at_ns, time_ns), partial(_fill, rgb)


def footage_of(
    selection: Selection, streams: Sequence[Stream], *, viewing: bool = False, small: bool = False
) -> list[Footage]:
    """Leaves out the cameras that cannot give what is asked, and raises UsageError if none can.

    Footage for `viewing` is mono8 or rgb8. `small` footage is reduced unless a preset is asked for.
    """
    found, refusals = [], []
    for stream in filter(selection.has_messages, streams):
        if opened := _open(selection, stream):
            try:
                found.append(_footage(selection, stream, *opened, viewing=viewing, small=small))
            except UsageError as error:
                selection.leave_out(stream, str(error))
                refusals.append(f"{stream.topic} cannot be exported: {error}")
    if refusals and not found:
        raise UsageError(f"{selection.run.path}: {refusals[0]}")
    return found


def only_footage(selection: Selection, *, viewing: bool = False) -> Footage:
    """Of the stream that was named, or else of the role `camera` or the only camera."""
    run = selection.run
    cameras = [each for each in selection.streams if each.type in CAMERA_TYPES and each.messages]
    if len(selection.named) > 1:
        raise UsageError("this format holds one camera; give --stream once")
    if selection.named and not cameras:
        selection.leave_out(selection.named[0], "it holds no pictures")
    chosen = [each for each in cameras if each.topic == run.roles.get("camera")] or cameras
    if len(chosen) > 1:
        topics = ", ".join(each.topic for each in chosen)
        raise UsageError(f"{run.path} has several cameras; name one of {topics} with --stream")
    if not (found := footage_of(selection, chosen, viewing=viewing)):
        raise selection.nothing_to_export("pictures")
    for each in cameras:
        if each not in chosen:
            selection.leave_out(each, "this format holds one camera; choose it with --stream")
    return found[0]


def _open(selection: Selection, stream: Stream) -> tuple[FrameFormat, str] | None:
    """The format and the frame id. None for pictures that are not read here, such as depth."""
    run = selection.run
    first = next(run.messages([stream.topic]))
    if stream.type == COMPRESSED_VIDEO:
        fields = run.deserialize(first)
        if why := why_undecodable(fields.format):
            selection.leave_out(stream, why)
            return None
        for *_, rgb in video_frames(run, stream.topic, selection.start_ns, selection.end_ns):
            return FrameFormat(rgb.shape[1], rgb.shape[0], 8, "rgb"), fields.frame_id
        selection.leave_out(stream, "no key frame comes before the end of this span")
        return None
    try:
        return parse_frame(first).format, run.frame_id(stream.topic)
    except DataError as error:
        if stream.type == ENCODED_FRAME:
            raise
        selection.leave_out(stream, error.cause)
        return None


def _footage(
    selection: Selection,
    stream: Stream,
    source: FrameFormat,
    frame_id: str,
    *,
    viewing: bool,
    small: bool,
) -> Footage:
    run, request, full_size = selection.run, selection.request, (source.width, source.height)
    timing = Timing(run)
    rate_hz = timing.rate_hz(stream.topic)
    preset = request.preset or (_small_preset(source, rate_hz) if small else SOURCE)
    if why := preset.why_unfilled(*full_size, rate_hz):
        raise UsageError(f"it cannot fill the preset {preset}: {why}")
    size = full_size if preset.is_source else (preset.width, preset.height)
    layout = "rgb" if source.is_bayer and (viewing or size != full_size) else source.layout
    form = Form(size, layout, 8 if viewing or source.bit_depth == 8 else 16)
    if request.encoding:
        form = Form.asked(source, size, request.encoding)
    if form.is_bayer and size != full_size:
        raise UsageError("raw Bayer frames come only at full size")
    camera = _calibrated(selection, stream, full_size) or Camera(frame_id, *full_size)
    crop = Crop.centred(full_size, size)
    camera = crop.camera(replace(camera, frame_id=frame_id))
    if viewing or preset.rate_hz:
        timing = _steady(selection, stream, timing)
    rate_hz = preset.rate_hz or rate_hz
    return Footage(selection, stream, source, preset, form, crop, camera, rate_hz, timing)


def _calibrated(selection: Selection, stream: Stream, size: tuple[int, int]) -> Camera | None:
    """None if it has no calibration, or with a note if it has one that cannot be used."""
    run, topic = selection.run, stream.topic
    try:
        has_own = run.calibration_hash is not None
        camera = run.calibration.cameras.get(topic) if has_own else stored_camera(run, topic)
    except InvalidCalibrationError as error:
        why = error.cause
    else:
        if not camera or not camera.k[0] or (camera.width, camera.height) == size:
            return camera
        why = f"its camera info is of {camera.width}x{camera.height}, not {size[0]}x{size[1]}"
    selection.report.notes.append(f"{topic} is exported as uncalibrated: {why}.")
    return None


def _steady(selection: Selection, stream: Stream, timing: Timing) -> Timing:
    """`timing`, or with a note the log's if the headers jump where the span needs them."""
    from_ns = max(0, selection.start_ns - LOOK_BACK_NS)
    if (jump_ns := timing.first_jump_ns(stream.topic, from_ns, selection.end_ns)) is None:
        return timing
    at_s = (jump_ns - selection.run.start_ns) / 1e9
    selection.report.notes.append(
        f"The stamps of {stream.topic} jump at {at_s:.3f} s, so its frames go by log time."
    )
    return Timing(selection.run, trusts_headers=False)


def _small_preset(source: FrameFormat, rate_hz: float | None) -> Preset:
    sides = source.width, source.height
    if (scale := _PREVIEW_SIDE_PX / max(sides)) < 1:
        sides = (max(1, round(sides[0] * scale / 2) * 2), max(1, round(sides[1] * scale / 2) * 2))
    return Preset(*sides, _PREVIEW_RATE_HZ if (rate_hz or 0) > 1.1 * _PREVIEW_RATE_HZ else None)


def _fill(rgb: Pixels, out: Pixels) -> None:
    np.left_shift(rgb, 8 * (out.itemsize - 1), out=out, dtype=out.dtype)
