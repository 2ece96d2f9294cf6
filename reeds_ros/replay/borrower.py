"""The lender's end of one algorithm process: it runs and times steps, and trusts no reply."""

import json
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from reeds_ros.errors import ReedsError
from reeds_ros.gpu.pool import GpuPool
from reeds_ros.lending import protocol
from reeds_ros.lending.channel import Channel, ClosedError, DeadlineError, Envelope, ProtocolError
from reeds_ros.lending.pool import Pool, Slots, whole_pages
from reeds_ros.lending.protocol import Kind
from reeds_ros.replay.boxed import BoxedProcess, Budget
from reeds_ros.replay.process import Process
from reeds_ros.replay.records import pack_step
from reeds_ros.replay.replies import InstanceError, Reply, parse_reply, receive_reply
from reeds_ros.replay.seats import Item, Seat, Subscription
from reeds_ros.tasks import Model, Status, StepKind

MAX_UNSCORED_BYTES = 1 << 18
_STEP, _DONE, _INPUT = Kind.STEP, Kind.DONE, StepKind.INPUT  # looking these up is slow
_NO_OUTPUTS = memoryview(b"")


class Launcher(Protocol):
    """Whoever owns the algorithms' processes."""

    def start(self, algorithm: int) -> tuple[int, int]:
        """Starts a process of the plan's algorithm; returns its id and our end of its socket."""

    def stop(self, pid: int) -> int | str | None:
        """Ends it and all that it started.

        Returns its exit code if it had ended by itself, or the limit of its sandbox that it passed.
        """


# These end a process, and so every instance in it.
FATAL = (ClosedError, DeadlineError, ProtocolError)


@dataclass
class Receipts:
    """What steps leave behind, to be applied under the scheduler's lock.

    `hand_in` is called between steps when the records are large, and must empty them.
    """

    records: list[bytes] = field(default_factory=list)
    releases: list[tuple[Slots, int]] = field(default_factory=list)
    hand_in: Callable[["Receipts"], None] | None = None
    size_bytes: int = 0

    def add(self, record: bytes) -> None:
        self.records.append(record)
        self.size_bytes += len(record)
        if self.size_bytes > MAX_UNSCORED_BYTES and self.hand_in:
            self.hand_in(self)


class Borrower:
    """One with a `budget` is in a sandbox."""

    def __init__(
        self, launcher: Launcher, algorithm: int, timeout_s: float, budget: Budget | None = None
    ) -> None:
        pid, fd = launcher.start(algorithm)
        self.process = BoxedProcess(pid) if budget else Process(pid)
        self._budget = budget
        self.channel = Channel.from_fd(fd, timeout_s, stamped=True)
        self.seats: list[Seat] = []
        self.cores = 1
        self.alive = True
        self.declared_model: Model | None = None
        self.describes = False
        self._launcher = launcher
        self._pool_numbers: dict[Slots, int] = {}
        self._apis: dict[Slots, str | None] = {}
        self._touched: dict[tuple[Slots, int], int] = {}
        # A GPU's memory cannot be sealed, so a stranger gets copies there of its own.
        self.private_name = pid if budget else None

    def live_seats(self) -> list[Seat]:
        return [seat for seat in self.seats if seat.reason is None]

    def retire_if_all_invalid(self) -> None:
        """The scorer's verdict comes late, by a varying number of steps. Stopping one instance on
        it could change the fate of the others in its process, so it runs on while they do."""
        if all(seat.found_invalid for seat in self.live_seats()):
            for seat in self.live_seats():
                seat.fail(Status.INVALID_OUTPUT, seat.found_invalid or "")

    def expect(self, kind: Kind, model: type[Reply]) -> Reply:
        return parse_reply(self._receive(kind), model)

    def tell(self, kind: Kind, fields: object, fd: int | None = None) -> None:
        self.channel.send(kind, json.dumps(fields).encode(), fd)

    def ask(self, kind: Kind, fields: object, fd: int | None = None) -> int:
        """For requests that DONE answers. Returns when the instance's next timer is due."""
        self.tell(kind, fields, fd)
        return protocol.unpack_done(self._receive(Kind.DONE).body)[0]

    def share(self, pool: Slots, api: str | None) -> int:
        """The pool's number on this connection."""
        if pool not in self._pool_numbers:
            self._apis[pool], self._pool_numbers[pool] = api, len(self._pool_numbers)
            fields, fd = described_pool(pool, api)
            self.ask(Kind.POOL, {"pool": self._pool_numbers[pool], **fields}, fd)
        if api != self._apis[pool]:
            raise ProtocolError("it takes the same frames through both CUDA and Vulkan")
        return self._pool_numbers[pool]

    def deliver(
        self, subscription: Subscription, items: Sequence[Item], clock_ns: int, receipts: Receipts
    ) -> None:
        """Runs the timers that are due, then the input's step. Takes over the items' slots."""
        seat = subscription.seat
        if seat.next_timer_ns <= clock_ns:
            self._run_timers(seat, clock_ns, receipts)
        descriptors = b""
        for number, each in enumerate(subscription.inputs):  # a strict zip is slow to make
            item = items[number]
            descriptors += item.descriptor
            if (pool := each.pool) is None:
                continue
            for lent in item.loans():
                if seat.reason is not None:
                    receipts.releases.append((pool, lent.slot))
                    continue
                each.held_slots.append(lent.slot)
                if self._touched.get((pool, lent.slot), 0) < lent.lent_bytes:
                    self._touch(pool, lent, receipts)
        if seat.reason is None:
            header = protocol.STEP.pack(seat.number, _INPUT, subscription.number, clock_ns)
            about = (_INPUT, subscription.number, clock_ns, items[subscription.lead].stamp_ns)
            receipts.add(self._step(seat, header + descriptors, about, receipts))

    def end_run(self, end_ns: int, receipts: Receipts) -> None:
        for seat in self.seats:
            clock_ns = max(end_ns, seat.clock_ns)  # its own last sweep may have ended later
            self._run_timers(seat, clock_ns, receipts)
            if seat.reason is None:
                self._plain_step(seat, StepKind.RUN_END, clock_ns, receipts)
        self.note_memory()

    def note_memory(self) -> None:
        if self.alive:
            mapped = (size for (pool, _), size in self._touched.items() if isinstance(pool, Pool))
            self.process.note_memory(sum(mapped))

    def end(self, error: ReedsError, when: str) -> None:
        """Ends the process, and fails every instance in it that has not failed yet."""
        self.note_memory()
        self.alive = False
        if isinstance(error, DeadlineError):
            self.process.ask_for_stack()
        self.channel.close()
        exit_code = self._launcher.stop(self.process.pid)
        status, cause = Status.CRASHED, str(error)
        if isinstance(exit_code, str):
            cause = f"its sandbox was ended, as it {exit_code}"
        elif isinstance(error, InstanceError):
            status = error.status
        elif isinstance(error, DeadlineError):
            status = Status.TIMEOUT
        elif isinstance(error, ClosedError):
            cause = f"its process {describe_exit(exit_code)}"
        for seat in self.seats:
            seat.fail(status, f"{cause} ({when})")

    def _run_timers(self, seat: Seat, until_ns: int, receipts: Receipts) -> None:
        while seat.next_timer_ns <= until_ns and seat.reason is None:
            due_ns = seat.next_timer_ns
            self._plain_step(seat, StepKind.TIMER, due_ns, receipts)
            seat.next_timer_ns = max(seat.next_timer_ns, due_ns + protocol.MIN_TIMER_SPACING_NS)

    def _plain_step(self, seat: Seat, kind: StepKind, clock_ns: int, receipts: Receipts) -> None:
        header = protocol.STEP.pack(seat.number, kind, 0, clock_ns)
        receipts.add(self._step(seat, header, (kind, 0, clock_ns, 0), receipts))

    def _touch(self, pool: Slots, item: Item, receipts: Receipts) -> None:
        self.note_memory()
        number, size_bytes = self._pool_numbers[pool], whole_pages(item.lent_bytes)
        try:
            if isinstance(pool, GpuPool):
                with pool.exported(item.slot) as (fields, fd):
                    self.ask(Kind.SLOT, {"pool": number, **fields}, fd)
            else:
                self.channel.send(Kind.TOUCH, protocol.TOUCH.pack(number, item.slot, size_bytes))
                self._receive(Kind.DONE)
        except (*FATAL, InstanceError) as error:
            self._end_and_reclaim(error, "between steps", receipts)
        self._touched[pool, item.slot] = size_bytes
        self.process.take_cpu_ns()

    def _step(
        self, seat: Seat, request: bytes, about: tuple[int, int, int, int], receipts: Receipts
    ) -> bytes:
        """Returns its record."""
        kind, number, clock_ns, stamp_ns = about
        seat.clock_ns = clock_ns
        duration_ns, outputs = 0, _NO_OUTPUTS
        started_ns, real_started_ns = time.monotonic_ns(), time.time_ns()
        try:
            self.channel.send(_STEP, request)
            reply = self._receive(_DONE)
            waited_ns = time.monotonic_ns() - started_ns
            next_timer_ns, releases, outputs = protocol.unpack_done(reply.body)
            # The kernel's stamp leaves out this thread's wait for the interpreter lock. It is of
            # the real-time clock, which can be set, so it counts only where it is plausible.
            duration_ns = reply.sent_ns - real_started_ns
            if not 0 < duration_ns <= waited_ns:
                duration_ns = waited_ns
            seat.next_timer_ns = max(next_timer_ns, clock_ns)
            for released, slot in releases:
                _release(seat, released, slot, receipts)
            _check_loans(seat)
            if self._budget:
                self._budget.spend(clock_ns, duration_ns, len(outputs))
        except InstanceError as error:
            if self._budget:  # It has no other instance, and must not go on using the machine.
                self._end_and_reclaim(error, _when(kind, clock_ns), receipts)
            # Its loans stay: its process may still show them to another instance.
            seat.fail(error.status, f"{error} ({_when(kind, clock_ns)})")
        except FATAL as error:
            where = f" at {seat.instance.preset}" if len(self.seats) > 1 else ""
            self._end_and_reclaim(error, _when(kind, clock_ns) + where, receipts)
        duration_ns, cpu_ns = self._cost_ns(duration_ns or time.monotonic_ns() - started_ns)
        return pack_step(seat.index, kind, number, clock_ns, stamp_ns, duration_ns, cpu_ns, outputs)

    def _cost_ns(self, duration_ns: int) -> tuple[int, int]:
        """The time and the CPU time of the step that has just ended."""
        return duration_ns, self.process.take_cpu_ns()

    def _end_and_reclaim(self, error: ReedsError, when: str, receipts: Receipts) -> None:
        self.end(error, when)
        for each in (each for seat in self.seats for each in seat.inputs):
            if each.pool:
                receipts.releases += [(each.pool, slot) for slot in each.held_slots]
                each.held_slots.clear()

    def _receive(self, kind: Kind) -> Envelope:
        return receive_reply(self.channel, kind)


def described_pool(pool: Slots, api: str | None) -> tuple[dict[str, object], int | None]:
    """The fields of POOL but for its number, and its descriptor."""
    if isinstance(pool, GpuPool):
        return pool.described() | {"api": api}, None
    assert isinstance(pool, Pool)
    return {"slot_bytes": pool.slot_bytes}, pool.fd


def describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its socket"
    if exit_code >= 0:
        return f"exited with code {exit_code}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-exit_code, f'signal {-exit_code}')}"


def _release(seat: Seat, number: int, slot: int, receipts: Receipts) -> None:
    each = seat.inputs[number] if number < len(seat.inputs) else None
    if each is None or each.pool is None or slot not in each.held_slots:
        raise ProtocolError("it released a loan that it does not hold")
    each.held_slots.remove(slot)
    receipts.releases.append((each.pool, slot))


def _check_loans(seat: Seat) -> None:
    for each in seat.inputs:
        if len(each.held_slots) > protocol.MAX_LOANS_PER_INPUT:
            raise InstanceError(Status.CRASHED, protocol.too_many_loans(each.role))


def _when(kind: int, clock_ns: int) -> str:
    if kind == StepKind.RUN_END:
        return "in on_run_end"
    return f"in the step at {clock_ns // 10**9}.{clock_ns % 10**9:09d} s"
