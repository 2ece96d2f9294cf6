"""Decodes each frame once, and makes each size and encoding of it once, in shared memory."""

import math
from copy import copy
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.vignette import Vignette
from reeds_ros.lending.pool import Pool, Slots
from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log import Calibration, Message
from reeds_ros.log.frames import FrameDecoder, StoredFrame, first_frame
from reeds_ros.log.reaches import Reaches
from reeds_ros.presets import Crop
from reeds_ros.presets.pixels import Form, Pixels, Route, make_forms, route
from reeds_ros.presets.rectifying import vignette_grid
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.feed import Arrival, Feed, Round, Taker
from reeds_ros.replay.gpu_frames import GpuDecoding, fill_on_gpu, gpu_pool
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.seats import Input, Item, Seat


def calibrated_camera(
    calibration: Calibration, topic: str, source: FrameFormat, frame_id: str, path: Path
) -> Camera:
    """Raises DataError, which names `path`, if the calibration is for frames of another size."""
    camera = calibration.cameras.get(topic, Camera(frame_id, source.width, source.height))
    if camera.k[0] and (camera.width, camera.height) != (source.width, source.height):
        raise DataError(
            path,
            f"{topic} is calibrated at {camera.width}x{camera.height}, "
            f"but its frames are {source.width}x{source.height}",
        )
    return replace(camera, frame_id=frame_id)


def describe_frames(
    role: str, form: Form, source: FrameFormat, camera: Camera, vignette: Vignette | None
) -> dict[str, object]:
    crop = Crop.centred((source.width, source.height), form.size)
    return {
        "role": role,
        "encoding": form.encoding,
        "shape": form.shape,
        "dtype": form.dtype,
        "bit_depth": min(source.bit_depth, form.bits),
        "camera": asdict(crop.camera(camera)),
        **({"vignette": vignette_grid(vignette, crop, form.lens)} if vignette else {}),
    }


def frame_item(stored: StoredFrame, form: Form, slot: int) -> Item:
    about = (stored.stamp_ns, stored.sequence, stored.exposure_s, stored.gain_db)
    descriptor = DESCRIPTOR.pack(slot, 0, form.size_bytes, *about)
    return Item(descriptor, stored.stamp_ns, slot, form.size_bytes)


def frame_pool(topic: str, form: Form, slots: int) -> Slots:
    name = f"{topic} {form.name}"
    return gpu_pool(name, form, slots) if form.gpu else Pool(name, form.size_bytes, slots)


def slot_pixels(pool: Slots, slot: int, form: Form) -> Pixels:
    assert isinstance(pool, Pool)
    return np.ndarray(form.shape, form.dtype, pool.memory, slot * pool.slot_bytes)


class CameraFeed(Feed):
    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        run, start_ns = self.run, self.start_ns
        self._parser = FrameDecoder.of(run, topic)
        self._decoder = copy(self._parser)  # of the present group of dependent frames
        self._idle_decoders: list[FrameDecoder] = []
        self._format = self._parser.format
        self._camera = calibrated_camera(
            run.calibration, topic, self._format, casting.frame_id(topic), run.path
        )
        self._pool_of: dict[Form, Slots] = {}
        self._forms = frozenset(taker.input.form for taker in takers if taker.input.form)
        self.nvdec: GpuDecoding | None = None
        if casting.plan.nvdec and any(form.gpu for form in self._forms):
            self.nvdec = GpuDecoding(first_frame(run, topic), self._forms)
        self._route = self.nvdec.route if self.nvdec else partial(route, self._format)
        self._rates_hz = {taker.subscription.seat.rate_hz for taker in takers}
        self._seated = lru_cache(self._seated_at)  # there can be over a thousand takers
        self._reaches = (
            Reaches(casting.timing, topic, start_ns) if self._rates_hz != {None} else None
        )
        self._goes_by_headers = casting.timing.goes_by_headers(topic)
        self._awaits_key_frame = False
        if not self._parser.independent:
            self.read_from_ns = min(start_ns, run.key_frame_ns(topic, start_ns))
        self.has_groups = not (self._parser.independent or self.nvdec or casting.plan.from_topics)
        stored_bytes = 2 * math.prod(self._format.shape)  # at most
        self.round_bytes = stored_bytes + sum(f.size_bytes for f, _ in self._route(self._forms))

    def open_pools(self, window: int) -> None:
        inputs = [taker.input for taker in self.takers]
        for form, _ in self._route(self._forms) + self._route(frozenset()):
            if form not in self._pool_of:
                borrowing = [each for each in inputs if each.form == form]
                make = partial(frame_pool, self.topic, form)
                self._pool_of[form] = self.new_pool(make, window, borrowing)

    def describe(self, each: Input) -> dict[str, object]:
        assert each.form is not None
        camera, vignette = (
            each.pinhole or self._camera,
            self.run.calibration.vignettes.get(self.topic),
        )
        return describe_frames(each.role, each.form, self._format, camera, vignette)

    def arrive(self, message: Message) -> Arrival:
        stored = self._parser.parse(message)
        if self._awaits_key_frame and not stored.key_frame:
            return self.miss(message.stamp_ns, stored.stamp_ns)
        self._awaits_key_frame = False
        reach = self._reach(message.stamp_ns, stored.stamp_ns)
        return Arrival(message.stamp_ns, self.topic, partial(self._plan, message, stored, reach))

    def miss(self, log_ns: int, stamp_ns: int) -> Arrival:
        self._awaits_key_frame = not self._parser.independent
        reach = self._reach(log_ns, stamp_ns)

        def plan() -> Round:
            planned, item = Round(log_ns), Item(b"", stamp_ns, is_lost=True)
            for taker in self._takers_of(log_ns, reach):
                self.offer(planned, taker, item)
            return planned

        return Arrival(log_ns, self.topic, plan)

    def _reach(self, log_ns: int, stamp_ns: int) -> Reach | None:
        if self._reaches is None:
            return None
        return self._reaches.of(stamp_ns if self._goes_by_headers else log_ns)

    def _takers_of(self, log_ns: int, reach: Reach | None) -> list[Taker]:
        if log_ns < self.start_ns:
            return []
        rates_hz = frozenset(r for r in self._rates_hz if not reach or reach.holds_tick(r))
        return [taker for taker, seat in self._seated(rates_hz) if seat.reason is None]

    def _seated_at(self, rates_hz: frozenset[float | None]) -> list[tuple[Taker, Seat]]:
        pairs = ((taker, taker.subscription.seat) for taker in self.takers)
        return [(taker, seat) for taker, seat in pairs if seat.rate_hz in rates_hz]

    def _plan(self, message: Message, stored: StoredFrame, reach: Reach | None) -> Round | None:
        takers = self._takers_of(message.stamp_ns, reach)
        if not takers and self._parser.independent:
            return None
        steps = self._route(frozenset(each.input.form for each in takers if each.input.form))
        slots = {form: self._pool_of[form].take() for form, _ in steps}
        if self.has_groups and stored.key_frame:
            self._decoder = copy(self._parser)
        decoder = None if self._parser.independent and not self.nvdec else self._decoder
        planned = Round(
            message.stamp_ns,
            fill=partial(self._fill, stored, steps, slots, decoder),
            lane=decoder,
            slots=[(self._pool_of[form], slot) for form, slot in slots.items()],
        )
        items: dict[Form | None, Item] = {
            form: frame_item(stored, form, slot) for form, slot in slots.items()
        }
        for taker in takers:
            self.offer(planned, taker, items[taker.input.form])
        self.frames_decoded += 1
        return planned

    def _fill(
        self, stored: StoredFrame, steps: Route, slots: dict[Form, int], own: FrameDecoder | None
    ) -> None:
        placed = {form: (self._pool_of[form], slot) for form, slot in slots.items()}
        on_cpu = tuple(step for step in steps if not step[0].gpu)
        pixels = {form: slot_pixels(*placed[form], form) for form, _ in on_cpu}
        decode = own.decode if own else self._decode_alone
        make_forms(on_cpu, pixels, partial(decode, stored), stored.stamp_ns)
        if self.nvdec:
            self.nvdec.decode(stored, {f: placed[f] for f, origin in steps if f.gpu and not origin})
        for form, origin in steps:
            if form.gpu and origin:
                fill_on_gpu(placed[form], placed[origin])

    def _decode_alone(self, stored: StoredFrame, out: Pixels) -> None:
        try:
            decoder = self._idle_decoders.pop()
        except IndexError:
            decoder = copy(self._parser)
        decoder.decode(stored, out)
        self._idle_decoders.append(decoder)
