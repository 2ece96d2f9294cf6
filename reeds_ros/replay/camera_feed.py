"""Decodes each frame once, and makes each size and encoding of it once, in shared memory."""

import math
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from reeds_ros.errors import DataError
from reeds_ros.geometry import Camera
from reeds_ros.lending.pool import Pool
from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log import Message
from reeds_ros.log.frames import FrameDecoder, StoredFrame
from reeds_ros.presets import Crop
from reeds_ros.presets.pixels import Form, Pixels, convert
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.feed import Arrival, Feed, Round, Taker
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.reaches import Reaches
from reeds_ros.replay.seats import Input, Item


class CameraFeed(Feed):
    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        run, start_ns = self.run, self.start_ns
        self._parser = FrameDecoder(run, topic)
        self._idle_decoders = [self._parser]
        self._format = self._parser.format
        self._size = (self._format.width, self._format.height)
        self._camera = self._calibrated(casting.frame_id(topic))
        self._pool_of: dict[Form, Pool] = {}
        self._routes: dict[frozenset[Form], list[tuple[Form, Form | None]]] = {}
        self._rates_hz = {taker.subscription.seat.rate_hz for taker in takers}
        self._reaches = (
            Reaches(casting.timing, topic, start_ns) if self._rates_hz != {None} else None
        )
        self._goes_by_headers = casting.timing.goes_by_headers(topic)
        if not self._parser.independent:
            self.read_from_ns = min(start_ns, run.key_frame_ns(topic, start_ns))

    def open_pools(self, window: int) -> None:
        inputs = [taker.input for taker in self.takers]
        forms = frozenset(each.form for each in inputs if each.form)
        for form, _ in self._route(forms) + self._route(frozenset()):
            if form not in self._pool_of:
                name = f"{form.size[0]}x{form.size[1]} {form.encoding}"
                borrowing = [each for each in inputs if each.form == form]
                self._pool_of[form] = self.new_pool(name, _bytes(form), window, borrowing)

    def describe(self, each: Input) -> dict[str, object]:
        assert each.form is not None
        return {
            "role": each.role,
            "encoding": each.form.encoding,
            "shape": each.form.shape,
            "dtype": each.form.dtype,
            "bit_depth": min(self._format.bit_depth, each.form.bits),
            "camera": asdict(Crop.centred(self._size, each.form.size).camera(self._camera)),
        }

    def _calibrated(self, frame_id: str) -> Camera:
        camera = self.run.calibration.cameras.get(self.topic, Camera(frame_id, *self._size))
        if camera.k[0] and (camera.width, camera.height) != self._size:
            raise DataError(
                self.run.path,
                f"{self.topic} is calibrated at {camera.width}x{camera.height}, "
                f"but its frames are {self._size[0]}x{self._size[1]}",
            )
        return replace(camera, frame_id=frame_id)

    def arrive(self, message: Message) -> Arrival:
        stored = self._parser.parse(message)
        stamp_ns = stored.stamp_ns if self._goes_by_headers else message.stamp_ns
        reach = self._reaches.of(stamp_ns) if self._reaches else None
        return Arrival(message.stamp_ns, self.topic, partial(self._plan, message, stored, reach))

    def _plan(self, message: Message, stored: StoredFrame, reach: Reach | None) -> Round | None:
        rates_hz = {rate for rate in self._rates_hz if not reach or reach.holds_tick(rate)}
        takers = [each for each in self.live_takers() if each.subscription.seat.rate_hz in rates_hz]
        if message.stamp_ns < self.start_ns:
            takers = []
        if not takers and self._parser.independent:
            return None
        route = self._route(frozenset(each.input.form for each in takers if each.input.form))
        slots = {form: self._pool_of[form].take() for form, _ in route}
        planned = Round(
            message.stamp_ns,
            fill=partial(self._fill, stored, route, slots),
            lane=None if self._parser.independent else self,
            slots=[(self._pool_of[form], slot) for form, slot in slots.items()],
        )
        about = (stored.stamp_ns, stored.sequence, stored.exposure_s, stored.gain_db)
        items: dict[Form | None, Item] = {}
        for form, slot in slots.items():
            descriptor = DESCRIPTOR.pack(slot, 0, size_bytes := _bytes(form), *about)
            items[form] = Item(descriptor, stored.stamp_ns, slot, size_bytes)
        for taker in takers:
            self.offer(planned, taker, items[taker.input.form])
        self.frames_decoded += 1
        return planned

    def _route(self, wanted: frozenset[Form]) -> list[tuple[Form, Form | None]]:
        """Each form to make, after the one that it is made from. The first is the decoder's."""
        if wanted not in self._routes:
            shallow, deep = (Form(self._size, self._format.layout, bits) for bits in (8, 16))
            origins: dict[Form, Form | None] = {}

            def add(form: Form) -> None:
                if origin := form.made_from(self._format):
                    add(origin)
                origins[form] = origin

            for form in wanted or [shallow]:
                add(form)
            if shallow in origins and deep in origins:
                del origins[shallow], origins[deep]
                origins = {deep: None, shallow: deep, **origins}
            self._routes[wanted] = list(origins.items())
        return self._routes[wanted]

    def _fill(
        self, stored: StoredFrame, route: list[tuple[Form, Form | None]], slots: dict[Form, int]
    ) -> None:
        pixels: dict[Form, Pixels] = {}
        for form, origin in route:
            pool = self._pool_of[form]
            offset = slots[form] * pool.slot_bytes
            pixels[form] = np.ndarray(form.shape, form.dtype, pool.memory, offset)
            if origin:
                convert(origin, pixels[origin], form, pixels[form])
            else:
                self._decode(stored, pixels[form])

    def _decode(self, stored: StoredFrame, out: Pixels) -> None:
        # Dependent frames share a lane, so they always find their one decoder idle.
        try:
            decoder = self._idle_decoders.pop()
        except IndexError:
            decoder = FrameDecoder(self.run, self.topic)
        decoder.decode(stored, out)
        self._idle_decoders.append(decoder)


def _bytes(form: Form) -> int:
    return math.prod(form.shape) * form.bits // 8
