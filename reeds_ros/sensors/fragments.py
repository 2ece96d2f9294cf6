"""Joins messages that come in numbered pieces, as those of AIS and NMEA 2000 do."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

MAX_WAITING = 256

Piece = TypeVar("Piece")


@dataclass
class Attempt(Generic[Piece]):
    """`pieces` are those that came in turn, so none if the first one did not."""

    count: int
    began_ns: int
    newest: Piece = field(repr=False)
    pieces: list[Piece] = field(default_factory=list, repr=False)
    seen: set[int] = field(default_factory=set)
    in_turn: bool = True
    # Pieces that came just before the first: of a lost message, or of this one out of order.
    strays: "Attempt[Piece] | None" = None

    @property
    def is_whole(self) -> bool:
        return len(self.pieces) == self.count


class Joiner(Generic[Piece]):
    """Pieces must come in order: one out of turn may belong to another message of the same key.

    `lost` is called once for each message that cannot be completed, and `repeated` for each piece
    that comes twice running.
    """

    def __init__(
        self,
        patience_ns: int,
        lost: Callable[[Attempt[Piece]], None],
        repeated: Callable[[], None],
    ) -> None:
        self._patience_ns = patience_ns
        self._lost = lost
        self._repeated = repeated
        self._attempts: dict[Hashable, Attempt[Piece]] = {}

    def add(
        self, key: Hashable, index: int, count: int, piece: Piece, now_ns: int
    ) -> list[Piece] | None:
        """The whole message, if this completes it. `count` is at least 1, and read at index 0."""
        self.expire(now_ns)
        if (index, count) == (0, 1):
            return [piece]
        attempt = self._attempts.get(key)
        if attempt and piece == attempt.newest:
            self._repeated()
            return None
        if not attempt or attempt.is_whole or index == 0:
            attempt = self._begin(key, Attempt(count, now_ns, piece))
        attempt.in_turn &= index == len(attempt.pieces)
        if attempt.in_turn:
            attempt.pieces.append(piece)
        attempt.seen.add(index)
        attempt.newest = piece
        return attempt.pieces if attempt.is_whole else None

    def expire(self, now_ns: int) -> None:
        while self._attempts:
            key, oldest = next(iter(self._attempts.items()))
            if abs(now_ns - oldest.began_ns) <= self._patience_ns:
                return
            self._end(key)

    def finish(self) -> None:
        for key in list(self._attempts):
            self._end(key)

    def _begin(self, key: Hashable, attempt: Attempt[Piece]) -> Attempt[Piece]:
        if key in self._attempts and not self._attempts[key].pieces:
            attempt.strays = self._attempts.pop(key)
        elif key in self._attempts:
            self._end(key)
        elif len(self._attempts) == MAX_WAITING:
            self._end(next(iter(self._attempts)))
        self._attempts[key] = attempt
        return attempt

    def _end(self, key: Hashable) -> None:
        attempt = self._attempts.pop(key)
        if attempt.strays and attempt.strays.seen & attempt.seen:
            self._lost(attempt.strays)
        if not attempt.is_whole:
            self._lost(attempt)
