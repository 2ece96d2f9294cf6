"""Merges sorted sources by time, and starts none before its turn."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar

Item = TypeVar("Item")
Key = tuple[int] | tuple[int, str]

message_key: Callable[[object], Key] = attrgetter("stamp_ns", "topic")


def stamp_key(stamp_ns: int) -> Key:
    return (stamp_ns,)


def merge(
    sources: Iterable[tuple[int, int, Iterator[Item]]], key: Callable[[Item], Key]
) -> Iterator[Item]:
    """Each source is (a time at or before its first item, its rank among equal keys, its items).

    They come in order of that time. Only those that overlap are open at once.
    """
    heap: list[tuple[Key, int, Item, Iterator[Item]]] = []
    waiting = iter(sources)
    upcoming = next(waiting, None)
    while heap or upcoming:
        if upcoming and (not heap or upcoming[0] <= heap[0][0][0]):
            _, rank, items = upcoming
            upcoming = next(waiting, None)
        else:
            _, rank, item, items = heapq.heappop(heap)
            yield item
        if (following := next(items, None)) is not None:
            heapq.heappush(heap, (key(following), rank, following, items))
