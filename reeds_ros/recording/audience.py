"""Passes messages to live subscribers, on a thread of its own so that they never cost any data."""

import threading
from collections import deque
from collections.abc import Callable

_MAX_WAITING = 256
# What is made on demand is large, and only the latest is of use.
_MAX_WAITING_MADE = 2
_CLOSING_S = 5.0


class Audience:
    """`topics` are those with subscribers, and are set by the node."""

    def __init__(self, publish: Callable[[str, bytes], None]) -> None:
        self.topics: frozenset[str] = frozenset()
        self.dropped = 0
        self.failed = 0
        self._publish = publish
        self._waiting: dict[str, deque[bytes | Callable[[], bytes]]] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="audience", daemon=True)
        self._thread.start()

    def offer(self, topic: str, message: bytes | Callable[[], bytes]) -> None:
        if topic not in self.topics:
            return
        with self._changed:
            limit = _MAX_WAITING if isinstance(message, bytes) else _MAX_WAITING_MADE
            waiting = self._waiting.setdefault(topic, deque(maxlen=limit))
            self.dropped += len(waiting) == waiting.maxlen
            waiting.append(message)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join(_CLOSING_S)

    def _serve(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or any(self._waiting.values()), 1.0)
                turn = [(topic, each.popleft()) for topic, each in self._waiting.items() if each]
            for topic, message in turn:
                try:
                    self._publish(topic, message if isinstance(message, bytes) else message())
                except Exception:  # noqa: BLE001  A preview must never end a recording.
                    self.failed += 1
