"""The lender's record of each instance and of what it takes."""

from dataclasses import dataclass, field

from reeds_ros.lending.pool import Pool
from reeds_ros.lending.protocol import NO_TIMER
from reeds_ros.presets.pixels import Form
from reeds_ros.tasks import Instance, Status


@dataclass(eq=False)
class Input:
    """One role of one subscription. Only a camera has a `form`; a small message has no `pool`."""

    role: str
    topic: str
    form: Form | None = None
    pool: Pool | None = None
    held_slots: set[int] = field(default_factory=set)


@dataclass(slots=True)
class Item:
    """One message as one input receives it: its descriptor, and the slot that holds its data."""

    descriptor: bytes
    stamp_ns: int
    slot: int = 0
    lent_bytes: int = 0


@dataclass(eq=False)
class Subscription:
    """Frames whose stamps differ by under `tolerance_ns` are of one tick."""

    seat: "Seat"
    number: int
    inputs: list[Input]
    tolerance_ns: int = 0
    waiting: dict[Input, Item] = field(default_factory=dict)


@dataclass(eq=False)
class Seat:
    """One instance. `number` counts within its process, `index` within the run."""

    instance: Instance
    number: int = 0
    index: int = 0
    rate_hz: float | None = None
    subscriptions: list[Subscription] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    clock_ns: int = 0
    next_timer_ns: int = NO_TIMER
    status: Status = Status.OK
    reason: str | None = None

    def fail(self, status: Status, reason: str) -> None:
        if self.reason is None:
            self.status, self.reason = status, reason

    def subscribe(self, inputs: list[Input], tolerance_ns: int) -> None:
        self.subscriptions.append(Subscription(self, len(self.subscriptions), inputs, tolerance_ns))
        self.inputs += inputs
