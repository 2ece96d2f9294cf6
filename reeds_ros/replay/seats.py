"""The lender's record of each instance and of what it takes."""

from dataclasses import dataclass, field

from reeds_ros.geometry import Camera
from reeds_ros.lending.pool import Slots
from reeds_ros.lending.protocol import NO_TIMER
from reeds_ros.presets.pixels import Form
from reeds_ros.tasks import Instance, Status

# How many frames one camera of a list may be logged ahead of another.
MAX_WAITING = 8


@dataclass(eq=False)
class Input:
    """One role of one subscription. Only frames have a `form`; a small message has no `pool`.

    `pinhole` is the camera of frames that are lent rectified, at the recorded size. `api` is
    that through which the borrower reaches a form on a GPU.
    """

    role: str
    topic: str
    form: Form | None = None
    pinhole: Camera | None = None
    api: str | None = None
    pool: Slots | None = None
    held_slots: list[int] = field(default_factory=list)  # prompts can lend one slot twice
    waiting: list["Item"] = field(default_factory=list)


@dataclass(slots=True)
class Item:
    """One message as one input receives it: its descriptor, and the slot that holds its data.

    One that was lost on its way from a player has neither, and only keeps its place in the order.
    A prompt's slots are those of its `frames`.
    """

    descriptor: bytes
    stamp_ns: int
    slot: int = 0
    lent_bytes: int = 0
    is_lost: bool = False
    frames: tuple["Item", ...] | None = None

    def loans(self) -> tuple["Item", ...]:
        """The items whose slots an input with a pool holds for this one."""
        if self.is_lost:
            return ()
        return (self,) if self.frames is None else self.frames


@dataclass(eq=False)
class Subscription:
    """Frames whose stamps differ by under `tolerance_ns` are of one tick.

    A step goes by the role and the stamp of the input numbered `lead`.
    """

    seat: "Seat"
    number: int
    inputs: list[Input]
    tolerance_ns: int = 0
    frames_unpaired: int = 0
    lead: int = 0

    def pair(self, arrived: Input, item: Item) -> list[Item]:
        """A frame for each input, once the last of one tick is here. Takes over the item's slot."""

        def distance_ns(other: Item) -> int:
            return abs(other.stamp_ns - item.stamp_ns)

        arrived.waiting.append(item)
        nearest = [min(each.waiting[::-1], key=distance_ns, default=None) for each in self.inputs]
        tick = [each for each in nearest if each and distance_ns(each) < self.tolerance_ns]
        if len(tick) < len(self.inputs):
            self._drop(arrived, len(arrived.waiting) - MAX_WAITING)
            return []
        for each, chosen in zip(self.inputs, tick, strict=True):
            self._drop(each, each.waiting.index(chosen))
            del each.waiting[0]
        return tick

    def _drop(self, each: Input, oldest: int) -> None:
        assert each.pool is not None
        for _ in range(oldest):
            if not (item := each.waiting.pop(0)).is_lost:
                each.pool.release(item.slot)
            self.frames_unpaired += 1


@dataclass(eq=False)
class Seat:
    """One instance. `number` counts within its process, `index` within the run."""

    instance: Instance
    number: int = 0
    index: int = 0
    rate_hz: float | None = None
    bars_look_ahead: bool = False
    subscriptions: list[Subscription] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    clock_ns: int = 0
    next_timer_ns: int = NO_TIMER
    found_invalid: str | None = None
    status: Status = Status.OK
    reason: str | None = None
    remarks: dict[str, str] = field(default_factory=dict)

    def fail(self, status: Status, reason: str) -> None:
        if self.reason is None:
            self.status, self.reason = status, reason

    def subscribe(self, inputs: list[Input], tolerance_ns: int) -> None:
        self.subscriptions.append(Subscription(self, len(self.subscriptions), inputs, tolerance_ns))
        self.inputs += inputs
