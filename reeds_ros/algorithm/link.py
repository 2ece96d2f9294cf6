"""One input of a node started by hand: it looks for a lender, and again whenever that has gone."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from reeds_ros.algorithm.inputs import Input
from reeds_ros.algorithm.pools import Pools
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.lending import protocol, rendezvous
from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError, DeadlineError, Envelope
from reeds_ros.lending.protocol import Kind
from reeds_ros.tasks.roles import lends_frames

_LOOK_S = 0.1
_FIRST_WARNING_S = 3.0
_WARN_EVERY_S = 30.0


@dataclass(frozen=True)
class Session:
    """One connection, from when its input is described. Only cameras have a period."""

    channel: Channel
    input: Input
    period_ns: int


def what_is_lent() -> str:
    names = ", ".join(rendezvous.lent_names())
    where = f"on this machine in ROS domain {rendezvous.domain_id()}"
    return f"lent {where}: {names}" if names else f"no replay or recording runs {where}"


class Link:
    """Borrows `topic`, or with none, whatever plays `role`. `wishes` go into its request."""

    def __init__(
        self,
        role: str,
        topic: str,
        wishes: Mapping[str, str],
        hello: Mapping[str, object],
        warn: Callable[[str], object],
    ) -> None:
        self.name = rendezvous.topic_name(topic) if topic else role
        self.is_camera = lends_frames(str(hello["task"]), role)
        self.session: Session | None = None
        self._hello, self._warn = hello, warn
        self._request = {"roles": [role], **wishes}
        self._size: list[int] = []
        self._socket: socket.socket | None = None
        self._closing = threading.Event()

    def start(
        self,
        on_step: Callable[["Link", Session, bytes], None],
        on_slot: Callable[[Callable[[], None]], None],
        on_error: Callable[[ReedsError], None],
    ) -> None:
        """All are called on the link's thread. Whoever runs a step answers it.

        `on_slot` is given work for the thread of the steps, which has the GPU's queue.
        """

        def borrow() -> None:
            try:
                while not self._closing.wait(_LOOK_S):
                    with suppress(ClosedError), self._connected() as (channel, first):
                        self.session = session = self._set_up(channel, first, pools := Pools())
                        while (request := channel.receive()).kind != Kind.FAILED:
                            if request.kind == Kind.SLOT:
                                on_slot(partial(_take_slot, pools, channel, request))
                            else:
                                on_step(self, session, request.body)
                        on_error(self._refusal(request))
                        # Hanging up would end its loans, perhaps in the middle of a step.
                        self._closing.wait(PATIENCE_S)
                    self.session = None
            except ReedsError as error:
                on_error(error)

        threading.Thread(target=borrow, name=f"borrow {self.name}", daemon=True).start()

    def size(self, timeout_s: float) -> tuple[int, int]:
        """Of a camera's frames at the preset. Asks the lender, unless that has told already."""
        if not self._size:
            with self._connected(timeout_s) as (channel, _):
                channel.send(Kind.DONE, protocol.IDLE)
                self._size = json.loads(self._checked(channel.receive()).body)["size"]
        if not self._size:
            raise UsageError(f"cannot borrow {self.name} as a camera: it holds no frames")
        width, height = self._size
        return width, height

    def close(self) -> None:
        self._closing.set()
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @contextmanager
    def _connected(self, timeout_s: float = PATIENCE_S) -> Iterator[tuple[Channel, Envelope]]:
        """Yields the lender's first message, which a driver sends once its device has spoken."""
        started_s = time.monotonic()
        warn_at_s = started_s + _FIRST_WARNING_S

        def keep_waiting(why: Callable[[], str]) -> None:
            nonlocal warn_at_s
            if self._closing.wait(_LOOK_S):
                raise ClosedError("the node was destroyed")
            if time.monotonic() > started_s + timeout_s:
                raise ReedsError(f"waited {timeout_s:g} s for {self.name}: {why()}")
            if time.monotonic() > warn_at_s:
                warn_at_s += _WARN_EVERY_S
                self._warn(f"waiting for {self.name}: {why()}")

        while not (connection := rendezvous.connect(self.name)):
            keep_waiting(lambda: f"nobody lends it; {what_is_lent()}")
        with connection:
            self._socket, channel = connection, Channel(connection, _LOOK_S)
            with suppress(ClosedError):  # a refusal may be there to read
                channel.send(Kind.HELLO, json.dumps(self._hello).encode())
            while True:
                try:
                    first = self._checked(channel.receive())
                    break
                except DeadlineError:
                    keep_waiting(lambda: "its lender has had no frames yet")
            channel.set_timeout(PATIENCE_S)
            yield channel, first

    def _set_up(self, channel: Channel, request: Envelope, pools: Pools) -> Session:
        while True:
            fields: dict[str, Any] = json.loads(request.body)
            if request.kind == Kind.CREATE:
                self._size = fields["size"]
                channel.send(Kind.CREATED, json.dumps({"subscriptions": [self._request]}).encode())
            else:
                if request.kind == Kind.POOL:
                    pools.take(request)
                channel.send(Kind.DONE, protocol.IDLE)
            if request.kind == Kind.CONNECT:
                ((described,),) = fields["subscriptions"]
                return Session(channel, Input(0, described, pools), described.get("period_ns", 0))
            request = self._checked(channel.receive())

    def _checked(self, message: Envelope) -> Envelope:
        if message.kind == Kind.FAILED:
            raise self._refusal(message)
        return message

    def _refusal(self, failed: Envelope) -> UsageError:
        return UsageError(f"cannot borrow {self.name}: {json.loads(failed.body)['reason']}")


def _take_slot(pools: Pools, channel: Channel, request: Envelope) -> None:
    pools.take(request)
    with suppress(ClosedError, OSError):  # its link looks for the next lender
        channel.send(Kind.DONE, protocol.IDLE)
