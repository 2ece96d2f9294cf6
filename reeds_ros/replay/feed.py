"""What all kinds of stream share: who takes them, and how one message becomes one round."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

from reeds_ros.lending.pool import Slots
from reeds_ros.lending.protocol import DESCRIPTOR, MAX_LOANS_PER_INPUT
from reeds_ros.log import Message
from reeds_ros.log.messages import nanoseconds
from reeds_ros.replay.borrower import Borrower
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.seats import MAX_WAITING, Input, Item, Subscription

_Pool = TypeVar("_Pool", bound=Slots)


class Taker(NamedTuple):
    borrower: Borrower
    subscription: Subscription
    input: Input


@dataclass(eq=False)
class Round:
    """One message on its way to everyone who takes it.

    `fill` writes its slots, outside the scheduler's lock; until then the round holds `slots`
    itself. The fills of rounds with the same `lane` must run one after the other. Nothing after
    a barrier is planned until it has been served.
    """

    clock_ns: int
    fill: Callable[[], object] | None = None
    lane: object = None
    slots: list[tuple[Slots, int]] = field(default_factory=list)
    deliveries: dict[Borrower, list[tuple[Subscription, list[Item]]]] = field(default_factory=dict)
    is_last: bool = False
    is_barrier: bool = False
    filled: bool = False
    borrowers_left: int = 0


class Arrival(NamedTuple):
    """A message that has been read. `plan` makes its round, under the scheduler's lock."""

    clock_ns: int
    topic: str
    plan: Callable[[], Round | None]


def by_delivery(logged: Iterable[tuple[int, Arrival]]) -> Iterator[Arrival]:
    """Takes arrivals with their log times, in that order. A sweep waits here until its end."""
    waiting: list[tuple[int, str, int, Arrival]] = []
    for order, (log_ns, arrival) in enumerate(logged):
        heapq.heappush(waiting, (arrival.clock_ns, arrival.topic, order, arrival))
        while waiting and waiting[0][:2] <= (log_ns, arrival.topic):
            yield heapq.heappop(waiting)[-1]
    while waiting:
        yield heapq.heappop(waiting)[-1]


class Feed:
    """A stream of small messages, which are copied into each step.

    One that `has_groups` is decoded in order, but can start anew at each key frame.
    """

    has_groups = False
    round_bytes = 0

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        self.run = casting.run
        self.topic = topic
        self.takers = takers
        self.read_from_ns = self.start_ns = casting.start_ns
        self.most_rounds = self.run.streams[topic].messages if topic else 0
        self.pools: list[Slots] = []
        self.frames_decoded = 0

    def open_pools(self, window: int) -> None:
        """Makes room for `window` rounds in flight, and gives each taker's input its pool."""

    def describe(self, each: Input) -> dict[str, object]:
        """The input's entry in CONNECT, but for its pool."""
        return {"role": each.role, "type": self.run.streams[self.topic].type}

    def own_messages(self) -> Iterator[Message] | None:
        """What lock-step is to read for it, unless that is all of its stream within the span."""
        return None

    def prompts(self) -> Iterator[Arrival]:
        """In order. Each is to be planned after the messages that were logged by its time."""
        return iter(())

    def arrive(self, message: Message) -> Arrival:
        stamp_ns = nanoseconds(self.run.deserialize(message).header.stamp)
        data = bytes(message.data)
        item = Item(DESCRIPTOR.pack(0, len(data), 0, stamp_ns, 0, 0, 0) + data, stamp_ns)
        return Arrival(message.stamp_ns, self.topic, partial(self._to_all, message.stamp_ns, item))

    def miss(self, log_ns: int, stamp_ns: int) -> Arrival:
        """In place of `arrive`, for a message that did not come."""
        item = Item(b"", stamp_ns, is_lost=True)
        return Arrival(log_ns, self.topic, partial(self._to_all, log_ns, item))

    def _to_all(self, clock_ns: int, item: Item) -> Round:
        planned = Round(clock_ns)
        for taker in self.live_takers():
            self.offer(planned, taker, item)
        return planned

    def live_takers(self) -> list[Taker]:
        return [taker for taker in self.takers if taker.subscription.seat.reason is None]

    def new_pool(self, make: Callable[[int], _Pool], window: int, inputs: list[Input]) -> _Pool:
        """`make` takes the count of slots."""
        # Each input may hold its loans, the one that fails it, and those that wait for a partner.
        worst_case = window + len(inputs) * (MAX_LOANS_PER_INPUT + 1 + MAX_WAITING)
        self.pools.append(pool := make(min(worst_case, self.most_rounds)))
        for each in inputs:
            each.pool = pool
        return pool

    def offer(self, planned: Round, taker: Taker, item: Item) -> None:
        borrower, subscription, each = taker
        if each.pool:
            for lent in item.loans():
                each.pool.hold(lent.slot)
        planned.is_barrier |= subscription.seat.bars_look_ahead
        if items := [item] if len(subscription.inputs) == 1 else subscription.pair(each, item):
            planned.deliveries.setdefault(borrower, []).append((subscription, items))
