"""One connection to a live lender: a program that borrows one stream, served on its own thread."""

import json
import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field

from reeds_ros.errors import DataError, ReedsError, UsageError, printable
from reeds_ros.gpu.pool import GpuPool
from reeds_ros.lending import protocol
from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError, ProtocolError
from reeds_ros.lending.protocol import Kind
from reeds_ros.log import messages
from reeds_ros.presets import SOURCE, Preset
from reeds_ros.presets.pixels import OnGpu
from reeds_ros.replay.borrower import described_pool
from reeds_ros.replay.live.offers import Slot
from reeds_ros.replay.live.streams import Inbox, LiveStream
from reeds_ros.replay.replies import GpuRequest, parse_reply, receive_reply
from reeds_ros.tasks import PROMPT, ROLES, StepKind

_LOOK_S = 0.2
_TYPES = {PROMPT: (messages.PROMPT,), **{name: role.types for name, role in ROLES.items()}}


class _Hello(BaseModel):
    version: int
    name: str = Field(default="a program", max_length=300)
    preset: str = Field(default=str(SOURCE), max_length=100)
    inputs: int = Field(default=1, ge=1)
    task: str = Field(default="", max_length=100)


class _Request(GpuRequest):
    roles: tuple[str]
    encoding: str = "mono8"


class _Created(BaseModel):
    subscriptions: Annotated[list[_Request], Field(min_length=1, max_length=1)]


class Guest:
    """Guests with the same `name` are one node, which has `inputs` of them in all."""

    def __init__(self, connection: socket.socket, stream: LiveStream, timeout_s: float) -> None:
        self.stream = stream
        self.name, self.inputs = "a program", 1
        self.inbox: Inbox | None = None
        self.given = 0
        self.is_connected = False
        self.end_ns: int | None = None  # set to have it told that the run has ended
        self._socket = connection
        self._channel = Channel(connection, timeout_s, stamped=True)
        self._is_in_step = False
        self._joined = stream
        self._held: list[Slot] = []  # prompts can lend one slot twice
        self._shared_slots: set[int] = set()

    @property
    def is_idle(self) -> bool:
        # In this order: a step is marked before its offer is taken.
        return not (self.inbox and self.inbox.waiting) and not self._is_in_step

    def serve(
        self,
        welcome: Callable[[], object],
        on_change: Callable[[], None],
        on_fault: Callable[[DataError], None],
    ) -> str | None:
        """Returns when the run has ended or the guest has left, with the reason if it failed."""
        try:
            inbox = self._admit(welcome)
            self.is_connected = True
            on_change()
            while self.end_ns is None or inbox.waiting:
                self._serve_next(inbox, on_fault)
                on_change()
            self._step(protocol.STEP.pack(0, StepKind.RUN_END, 0, self.end_ns))
        except ClosedError:
            pass
        except (ReedsError, OSError) as error:
            self.refuse(str(error))
            return printable(str(error))
        finally:
            self.is_connected = False  # first, or a lock-step player would run on with nobody
            if self.inbox:
                self._joined.leave(self.inbox)
        return None

    def await_departure(self) -> None:
        """Its loans last until it hangs up, as it may still be in its step, or until we do."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
        poll = select.poll()
        poll.register(self._socket, select.POLLRDHUP)
        poll.poll(PATIENCE_S * 1000 if self._held else 0)

    def refuse(self, reason: str) -> None:
        self._channel.set_timeout(_LOOK_S)
        with suppress(ReedsError, OSError):
            self._tell(Kind.FAILED, {"status": "crashed", "reason": reason[:1000]})

    def turn_away(self, reason: str) -> None:
        """Closing with its HELLO unread would give it a reset in place of the reason."""
        self.refuse(reason)
        self.hang_up()
        with self._socket, suppress(OSError):
            while self._socket.recv(1):
                pass

    def hang_up(self) -> None:
        """Any thread may call it."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _admit(self, welcome: Callable[[], object]) -> Inbox:
        hello = parse_reply(receive_reply(self._channel, Kind.HELLO), _Hello)
        if hello.version != protocol.VERSION:
            raise ProtocolError(f"it speaks loan protocol {hello.version}, not {protocol.VERSION}")
        self.name, self.inputs = printable(hello.name), hello.inputs
        self._joined = stream = self.stream.for_task(hello.task)
        while not stream.is_described:
            time.sleep(_LOOK_S)
            self._check_present()
        preset = stream.sized(Preset.parse(hello.preset))
        self._ask(Kind.WELCOME, welcome())
        size = (preset.width, preset.height) if preset else None
        made_for = {"preset": str(preset) if preset else None, "size": size}
        self._tell(Kind.CREATE, {"instance": 0, **made_for, "parameters": {}})
        (request,) = parse_reply(receive_reply(self._channel, Kind.CREATED), _Created).subscriptions
        (role,) = request.roles
        if stream.type not in _TYPES.get(role, ()):
            raise UsageError(f"{stream.topic} holds {stream.type}, so it cannot be the {role!r}")
        request.check_roles(request.roles)
        gpu = OnGpu(request.usable_gpu()) if request.gpu else None
        self.inbox = inbox = stream.join(role, preset, request.encoding, hello.task, gpu)
        description = inbox.description
        if pool := inbox.pool:
            fields, fd = described_pool(pool, request.api)
            self._ask(Kind.POOL, {"pool": 0, **fields}, fd)
            description = {**description, "pool": 0}
        self._ask(Kind.CONNECT, {"instance": 0, "subscriptions": [[description]]})
        return inbox

    def _serve_next(self, inbox: Inbox, on_fault: Callable[[DataError], None]) -> None:
        inbox.arrived.clear()
        if not inbox.waiting:
            if not inbox.arrived.wait(_LOOK_S):
                self._check_present()
            return
        self._is_in_step = True
        try:
            clock_ns, offer = inbox.waiting.popleft()
            descriptor, slots = offer.lend(inbox.form)
            self._held += slots
            if isinstance(inbox.pool, GpuPool):
                self._share_slot(inbox.pool, slots[0].number)
            self._step(protocol.STEP.pack(0, StepKind.INPUT, 0, clock_ns) + descriptor)
            self.given += 1
        except DataError as error:
            inbox.missed += 1
            on_fault(error)
        finally:
            self._is_in_step = False

    def _share_slot(self, pool: GpuPool, slot: int) -> None:
        if pool.was_written_to and len(self._joined.inboxes) > 1:
            raise UsageError("a node has written to a frame that others share on the GPU")
        if slot not in self._shared_slots:
            with pool.exported(slot) as (fields, fd):
                self._ask(Kind.SLOT, {"pool": 0, **fields}, fd)
            self._shared_slots.add(slot)

    def _step(self, request: bytes) -> None:
        self._channel.send(Kind.STEP, request)
        _, releases, _ = protocol.unpack_done(receive_reply(self._channel, Kind.DONE).body)
        for _input, number in releases:
            if not (slot := next((each for each in self._held if each.number == number), None)):
                raise ProtocolError("it released a loan that it does not hold")
            self._held.remove(slot)
        if len(self._held) > protocol.MAX_LIVE_LOANS:
            raise UsageError(protocol.too_many_loans(self.stream.topic))

    def _check_present(self) -> None:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        if poll.poll(0):  # a borrower speaks only when asked
            raise ClosedError("the connection was closed")

    def _tell(self, kind: Kind, fields: object, fd: int | None = None) -> None:
        self._channel.send(kind, json.dumps(fields).encode(), fd)

    def _ask(self, kind: Kind, fields: object, fd: int | None = None) -> None:
        self._tell(kind, fields, fd)
        receive_reply(self._channel, Kind.DONE)
