"""Listens for programs that want to borrow a stream, and keeps the list of those that do."""

import selectors
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Self

import cv2

from reeds_ros.errors import DataError
from reeds_ros.lending import rendezvous
from reeds_ros.lending.protocol import VERSION
from reeds_ros.replay.live.guest import Guest
from reeds_ros.replay.live.offers import MAX_BORROWERS
from reeds_ros.replay.live.streams import LiveStream

_LOOK_S = 0.2
_CLOSING_S = 2.0


class LiveLender:
    """`say` gets a line when a node comes, leaves or fails. `timeout_s` bounds each step.

    A message that cannot be decoded is missed by its borrowers, and kept in `fault`.
    """

    def __init__(self, say: Callable[[str], object], timeout_s: float, start_ns: int) -> None:
        cv2.setNumThreads(1)  # its pool would take the cores of a driver or an algorithm
        self.guests: tuple[Guest, ...] = ()
        self._departing: set[Guest] = set()
        self.fault: DataError | None = None
        self._say, self._timeout_s, self._start_ns = say, timeout_s, start_ns
        self._missed_by_those_gone = 0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._listeners = selectors.EpollSelector()
        self._thread = threading.Thread(target=self._listen, name="lender", daemon=True)
        self._thread.start()

    def lend(self, stream: LiveStream, roles: Iterable[str]) -> None:
        """Raises ReedsError if its topic or one of the roles is lent already."""
        with ExitStack() as unless_all:
            names = (rendezvous.topic_name(stream.topic), *roles)
            listeners = [unless_all.enter_context(rendezvous.listen(name)) for name in names]
            unless_all.pop_all()
        for listener in listeners:
            self._listeners.register(listener, selectors.EVENT_READ, stream)

    @property
    def topics(self) -> frozenset[str]:
        """Those that someone borrows, or waits to."""
        return frozenset(guest.stream.topic for guest in self.guests)

    @property
    def missed(self) -> int:
        with self._changed:
            present = sum(guest.inbox.missed for guest in self.guests if guest.inbox)
            return present + self._missed_by_those_gone

    def count_nodes(self) -> int:
        """Those with all their inputs connected."""
        nodes = Counter((guest.name, guest.inputs) for guest in self.guests if guest.is_connected)
        return sum(connected // inputs for (_, inputs), connected in nodes.items())

    def wait_until_idle(self, timeout_s: float) -> bool:
        """Whether every borrower has finished with all that was offered."""
        with self._changed:
            return self._changed.wait_for(lambda: all(g.is_idle for g in self.guests), timeout_s)

    def end_run(self, end_ns: int) -> None:
        """Borrowers finish what waits for them, are told of the end, and leave."""
        self._stop_listening()
        for guest in self.guests:
            guest.end_ns = end_ns

    def close(self) -> None:
        self._stop_listening()
        with self._changed:
            for guest in (*self.guests, *self._departing):
                guest.hang_up()
            self._changed.wait_for(lambda: not self.guests, _CLOSING_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stop_listening(self) -> None:
        self._closing.set()
        self._thread.join(_CLOSING_S)

    def _listen(self) -> None:
        while not self._closing.is_set():
            for key, _ in self._listeners.select(_LOOK_S):
                assert isinstance(key.fileobj, socket.socket)
                try:
                    self._admit(key.fileobj.accept()[0], key.data)
                except OSError as error:  # such as too many open files
                    self._say(f"cannot take a borrower of {key.data.topic}: {error}")
                    time.sleep(_LOOK_S)
        for key in list(self._listeners.get_map().values()):
            assert isinstance(key.fileobj, socket.socket)
            key.fileobj.close()
        self._listeners.close()

    def _admit(self, connection: socket.socket, stream: LiveStream) -> None:
        guest = Guest(connection, stream, self._timeout_s)
        with self._changed:
            borrowers = sum(each.stream is stream for each in (*self.guests, *self._departing))
        if borrowers >= MAX_BORROWERS:
            guest.turn_away(f"{stream.topic} has {MAX_BORROWERS} borrowers, which is the limit")
            return
        with self._changed:
            self.guests += (guest,)
        threading.Thread(target=self._serve, args=(guest, connection), daemon=True).start()

    def _serve(self, guest: Guest, connection: socket.socket) -> None:
        topic, was_connected, failure = guest.stream.topic, False, None

        def welcome() -> object:
            tf_static = guest.stream.source.pair.rig.tf_static().hex()
            return {"version": VERSION, "start_ns": self._start_ns, "tf_static": tf_static}

        def on_change() -> None:
            nonlocal was_connected
            if not was_connected:
                was_connected = True
                self._say(f"{guest.name} borrows {topic}")
            with self._changed:
                self._changed.notify_all()

        try:
            failure = guest.serve(welcome, on_change, self._note_fault)
        finally:
            missed = guest.inbox.missed + len(guest.inbox.waiting) if guest.inbox else 0
            if failure:
                self._say(f"{guest.name} is lent no more of {topic}: {failure}")
            if was_connected:
                self._say(f"{guest.name} got {guest.given} of {topic}, and missed {missed}")
            with self._changed:
                self.guests = tuple(each for each in self.guests if each is not guest)
                self._departing.add(guest)
                self._missed_by_those_gone += missed
                self._changed.notify_all()
            with connection:
                guest.await_departure()
            with self._changed:
                self._departing.remove(guest)

    def _note_fault(self, error: DataError) -> None:
        self.fault = self.fault or error
