"""What waits for one instance while it is busy."""

from collections import deque
from operator import attrgetter
from typing import NamedTuple

from reeds_ros.replay.seats import Item, Subscription

LENT_DEPTH = 10  # a player's history, all of which can come at once after a loss on the wire
COPIED_DEPTH = 2000


class Due(NamedTuple):
    order: int
    clock_ns: int
    subscription: Subscription
    items: list[Item]


class Backlog:
    """A short queue rides out a slow step. An instance that overflows it `is_behind`: it is then
    kept only the newest frame of each subscription, so that those it gets are evenly spread."""

    def __init__(self) -> None:
        self.is_behind = False
        self._queues: dict[Subscription, deque[Due]] = {}

    def add(self, due: Due) -> list[Due]:
        """Returns what it has pushed out."""
        queue = self._queues.setdefault(due.subscription, deque())
        queue.append(due)
        depth = COPIED_DEPTH
        if due.subscription.inputs[0].pool:
            self.is_behind |= len(queue) > LENT_DEPTH
            depth = 1 if self.is_behind else LENT_DEPTH
        return [queue.popleft() for _ in range(len(queue) - depth)]

    def take(self) -> list[Due]:
        """All of it, in order. Taken one by one, a subscription could starve another."""
        queues, self._queues = self._queues, {}
        return sorted((due for queue in queues.values() for due in queue), key=attrgetter("order"))
