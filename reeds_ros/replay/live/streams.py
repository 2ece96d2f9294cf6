"""The streams that a live lender has, and who takes each."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.lending.pool import Pool, Slots
from reeds_ros.log import Calibration, Message, StoredFrame
from reeds_ros.log.array_reader import LAYOUT_TYPES, ArrayReader
from reeds_ros.log.arrays import StoredArray
from reeds_ros.log.frames import FrameDecoder, parse_frame
from reeds_ros.log.messages import FRAME_TYPES, RADAR_SPOKES, nanoseconds
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.presets import Preset
from reeds_ros.presets.pixels import Form, OnGpu, Pixels, route
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.array_feed import ArrayFeed, SpokeFeed
from reeds_ros.replay.camera_feed import calibrated_camera, describe_frames
from reeds_ros.replay.live.offers import (
    ArrayOffer,
    FrameOffer,
    MessageOffer,
    Offer,
    open_frame_pool,
    open_pool,
)
from reeds_ros.tasks import ROLES, TASKS

LENT_TYPES = frozenset(type_name for role in ROLES.values() for type_name in role.types)

# Small messages, such as an IMU's, are all of use; of frames and sweeps only the latest is.
_WAITING_MESSAGES = 4096
_FIRST_PERIODS = 3
_SAMPLED_PERIODS = 8


@dataclass(frozen=True)
class Source:
    """Where streams come from. `path` is named in errors."""

    path: Path
    calibration: Calibration
    pair: StereoPair
    deserialize: Callable[[Message], Any]
    is_replay: bool = False


@dataclass(eq=False)
class Inbox:
    """What one borrower has yet to be given, each with the run's clock, and what it has missed."""

    waiting: deque[tuple[int, Offer]]
    description: dict[str, object]
    pool: Slots | None = None
    form: Form | None = None
    rate_hz: float | None = None
    missed: int = 0
    arrived: threading.Event = field(default_factory=threading.Event)

    def put(self, clock_ns: int, offer: Offer) -> None:
        self.missed += len(self.waiting) == self.waiting.maxlen
        self.waiting.append((clock_ns, offer))
        self.arrived.set()


class LiveStream:
    """A stream of small messages, which are copied. One thread offers; any may join and leave.

    `rate_hz` is None where it is not known.
    """

    def __init__(self, source: Source, topic: str, type_name: str, rate_hz: float | None) -> None:
        self.source, self.topic, self.type, self.rate_hz = source, topic, type_name, rate_hz
        self.inboxes: tuple[Inbox, ...] = ()
        self._joining = threading.RLock()

    @property
    def is_described(self) -> bool:
        """Whether borrowers can join: a camera needs to have seen a few frames."""
        return True

    def for_task(self, task: str) -> "LiveStream":
        """What a borrower with this task gets. Raises UsageError if it may not have it."""
        if task == "restoration" and self.source.is_replay and self.type in FRAME_TYPES:
            raise UsageError(
                "a replay shows the clean frames, which are the truth of restoration; "
                "use reeds evaluate, which lays raindrops on them"
            )
        return self

    def sized(self, preset: Preset) -> Preset | None:
        """The preset that a borrower gets. Raises UsageError if the stream cannot fill it."""
        return None

    def join(
        self, role: str, preset: Preset | None, encoding: str, task: str, gpu: OnGpu | None
    ) -> Inbox:
        """Raises UsageError if the stream cannot be had in that encoding."""
        with self._joining:
            self.inboxes += (inbox := self._new_inbox(role, preset, encoding, task, gpu),)
        return inbox

    def _new_inbox(
        self, role: str, preset: Preset | None, encoding: str, task: str, gpu: OnGpu | None
    ) -> Inbox:
        return Inbox(deque(maxlen=_WAITING_MESSAGES), {"role": role, "type": self.type})

    def leave(self, inbox: Inbox) -> None:
        with self._joining:
            self.inboxes = tuple(each for each in self.inboxes if each is not inbox)

    def offer(self, message: Message) -> None:
        """Never waits for a borrower. Raises DataError."""
        if inboxes := self.inboxes:
            stamp_ns = nanoseconds(self.source.deserialize(message).header.stamp)
            offer = MessageOffer(bytes(message.data), stamp_ns)
            for inbox in inboxes:
                inbox.put(message.stamp_ns, offer)


class LiveArrays(LiveStream):
    """A lidar or a radar."""

    def __init__(self, source: Source, topic: str, type_name: str, rate_hz: float | None) -> None:
        super().__init__(source, topic, type_name, rate_hz)
        self._reader = self.new_reader()
        self._pool: Pool | None = None

    def new_reader(self) -> ArrayReader:
        return ArrayReader(self.source.deserialize, self.rate_hz)

    def _new_inbox(
        self, role: str, preset: Preset | None, encoding: str, task: str, gpu: OnGpu | None
    ) -> Inbox:
        if not self.inboxes:  # it may hold the start of a turn, from when someone last borrowed
            self._reader = self.new_reader()
        description: dict[str, object] = {"role": role, "type": LAYOUT_TYPES[self.type]}
        return Inbox(deque(maxlen=1), description, self._opened_pool())

    def _opened_pool(self) -> Pool:
        """Not before it is needed, as it takes much address space."""
        with self._joining:
            slot_bytes = (SpokeFeed if self.type == RADAR_SPOKES else ArrayFeed).slot_bytes
            self._pool = self._pool or open_pool(f"{self.topic} arrays", slot_bytes)
            return self._pool

    def offer(self, message: Message) -> None:
        for array in self._reader.add(message):
            self.offer_array(array)

    def offer_array(self, array: StoredArray) -> ArrayOffer:
        offer = ArrayOffer(array, self._opened_pool())
        for inbox in self.inboxes:
            inbox.put(array.end_ns, offer)
        return offer


class LiveCamera(LiveStream):
    def __init__(self, source: Source, topic: str, type_name: str, rate_hz: float | None) -> None:
        super().__init__(source, topic, type_name, rate_hz)
        self.format: FrameFormat
        self.camera: Camera
        self.independent = True
        self._decoder: FrameDecoder | None = None
        self._decoding = threading.Lock()
        self._pools: dict[Form, Slots] = {}
        self._stamps_ns: deque[int] = deque(maxlen=_SAMPLED_PERIODS + 1)
        self._period_ns = round(1e9 / (rate_hz or 1))
        self._reach = Reach(0, 0)

    @property
    def is_described(self) -> bool:
        return self._decoder is not None

    def describe(self, first: StoredFrame, decoder: FrameDecoder) -> None:
        self.format, self.independent, source = first.format, decoder.independent, self.source
        self.camera = calibrated_camera(
            source.calibration, self.topic, first.format, first.frame_id, source.path
        )
        self._decoder = decoder

    def sized(self, preset: Preset) -> Preset:
        size = self.format.width, self.format.height
        return filled_preset(preset, self.topic, size, self.rate_hz or preset.rate_hz)

    def _new_inbox(
        self, role: str, preset: Preset | None, encoding: str, task: str, gpu: OnGpu | None
    ) -> Inbox:
        assert preset is not None
        form, camera = lent_form(self.format, preset, encoding), self.camera
        rectifies = task in TASKS and TASKS[task].rectifies
        if rectifies and (found := self.source.pair.rectified(role, self.topic)):
            form, camera = form.rectified(found.lens), found.camera
        form, vignette = form._replace(gpu=gpu), self.source.calibration.vignettes.get(self.topic)
        description = describe_frames(role, form, self.format, camera, vignette)
        description["period_ns"] = self._period_ns
        return Inbox(deque(maxlen=1), description, self._pool(form), form, preset.rate_hz)

    def offer(self, message: Message) -> None:
        stored = parse_frame(message)
        reach = self.guess_reach(stored.stamp_ns)
        if self.is_described:
            self.offer_frame(stored, reach)
        elif len(self._stamps_ns) > _FIRST_PERIODS:
            self.describe(stored, FrameDecoder(stored))

    def offer_frame(
        self, stored: StoredFrame, reach: Reach | None, also: Form | None = None
    ) -> tuple[FrameOffer, int]:
        """The offer, which can be had in the form `also` too, and how many borrowers it went to.

        With no `reach` it goes to none: it is only there for the frames that depend on it.
        """
        inboxes = [each for each in self.inboxes if reach and reach.holds_tick(each.rate_hz)]
        wanted = frozenset(form for form in (also, *(each.form for each in inboxes)) if form)
        steps = route(self.format, wanted)
        with self._joining:
            pools = {form: self._pool(form) for form, _ in steps}
        offer = FrameOffer(stored, steps, pools, self._decode)
        if not self.independent:
            offer.pixels(steps[0][0])
        for inbox in inboxes:
            inbox.put(stored.message.stamp_ns, offer)
        return offer, len(inboxes)

    def guess_reach(self, stamp_ns: int) -> Reach:
        """The next frame is not here yet, so it is taken to come one period from now."""
        stamps_ns = self._stamps_ns
        if stamps_ns and stamp_ns <= stamps_ns[-1]:
            stamps_ns.clear()
        stamps_ns.append(stamp_ns)
        periods_ns = sorted(later - earlier for earlier, later in pairwise(stamps_ns)) or [0]
        self._period_ns = period_ns = periods_ns[len(periods_ns) // 2]
        # Reaches must tile, or jitter would give a tick to two frames or to none.
        twice_from_ns = self._reach.twice_to_ns if len(stamps_ns) > 1 else 2 * stamp_ns
        self._reach = Reach(twice_from_ns, max(twice_from_ns, 2 * stamp_ns + period_ns))
        return self._reach

    def leave(self, inbox: Inbox) -> None:
        super().leave(inbox)
        with self._joining:
            kept = dict(
                route(self.format, frozenset(each.form for each in self.inboxes if each.form))
            )
            self._pools = {form: pool for form, pool in self._pools.items() if form in kept}

    def _pool(self, form: Form) -> Slots:
        if form not in self._pools:
            self._pools[form] = open_frame_pool(self.topic, form)
        return self._pools[form]

    def _decode(self, stored: StoredFrame, out: Pixels) -> None:
        assert self._decoder is not None
        with self._decoding:
            self._decoder.decode(stored, out)


def filled_preset(
    preset: Preset, topic: str, size: tuple[int, int], rate_hz: float | None
) -> Preset:
    if why := preset.why_unfilled(*size, rate_hz):
        raise UsageError(f"{topic} cannot fill the preset {preset}: {why}")
    return preset.for_camera(*size)


def lent_form(source: FrameFormat, preset: Preset, encoding: str) -> Form:
    form = Form.asked(source, (preset.width, preset.height), encoding)
    if form.is_bayer and form.size != (source.width, source.height):
        raise UsageError("raw Bayer frames come only at full size")
    return form


def live_stream(
    source: Source, topic: str, type_name: str, rate_hz: float | None = None
) -> LiveStream:
    kinds = dict.fromkeys(FRAME_TYPES, LiveCamera) | dict.fromkeys(LAYOUT_TYPES, LiveArrays)
    kind: type[LiveStream] = kinds.get(type_name, LiveStream)
    return kind(source, topic, type_name, rate_hz)
