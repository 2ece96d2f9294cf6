"""The lender against a borrower that breaks the protocol, on a real socket."""

import json
import math
import struct
import subprocess

import pytest

from reeds_ros.lending import protocol
from reeds_ros.lending.channel import Channel, socket_pair
from reeds_ros.lending.pool import Pool
from reeds_ros.lending.protocol import Kind
from reeds_ros.replay.borrower import Borrower, Receipts
from reeds_ros.replay.models import ask_models
from reeds_ros.replay.seats import Input, Item, Seat
from reeds_ros.tasks import Instance, Model


class Puppet:
    """A launcher whose process does nothing, and whose socket the test speaks for."""

    def start(self, algorithm):
        ours, theirs = socket_pair()
        self.channel, self.process = Channel(theirs, 5), subprocess.Popen(["sleep", "60"])
        return self.process.pid, ours.detach()

    def stop(self, pid):
        self.process.kill()
        self.process.wait()


def done(*releases, next_timer_ns=protocol.NO_TIMER):
    body = protocol.DONE.pack(next_timer_ns, len(releases))
    return Kind.DONE, body + b"".join(protocol.RELEASE.pack(*each) for each in releases)


@pytest.fixture
def deliver():
    """Lends one slot, with these replies waiting. Gives the seat and the receipts."""
    puppet, pool = Puppet(), Pool("test", 16, 2)
    borrower, seat = Borrower(puppet, 0, 0.2), Seat(Instance("a", "odometry", None))
    seat.subscribe([Input("camera", "/camera", pool=pool)], 0)
    borrower.seats = [seat]

    def deliver(*replies, clock_ns=0, next_timer_ns=protocol.NO_TIMER):
        for reply in (done(), *replies):
            puppet.channel.send(*reply)
        borrower.share(pool, None)
        seat.next_timer_ns, receipts = next_timer_ns, Receipts()
        borrower.deliver(seat.subscriptions[0], [Item(b"", 0, pool.take())], clock_ns, receipts)
        return seat, receipts

    yield deliver
    puppet.stop(0)
    puppet.channel.close()
    borrower.channel.close()
    pool.close()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (done((0, 1)), "does not hold"),
        (done((5, 0)), "does not hold"),
        (done((0, 0), (0, 0)), "does not hold"),
        ((Kind.DONE, b"short"), "cut short"),
        ((Kind.DONE, struct.pack("<qI", 0, 2**32 - 1)), "cut short"),
        ((99, b""), "kind 99 in place of DONE"),
        ((Kind.FAILED, b"[" * 5000), "broke the loan protocol"),
        ((Kind.FAILED, json.dumps({"status": "ok", "reason": ""}).encode()), "FAILED.status"),
    ],
)
def test_a_bad_reply_ends_the_process_and_frees_its_loan_once(deliver, reply, reason):
    seat, receipts = deliver(reply)
    assert seat.status == "crashed"
    assert reason in seat.reason
    assert [slot for _, slot in receipts.releases] == [0]


def test_a_timer_that_is_always_due_cannot_stop_the_clock(deliver):
    replies = [done(next_timer_ns=-5)] * 5
    seat, receipts = deliver(*replies, clock_ns=3_000_000, next_timer_ns=0)
    assert seat.status == "ok"
    assert len(receipts.records) == 5  # timers at 0, 1, 2 and 3 ms, then the frame


def test_no_reply_about_a_model_fails_an_instance():
    borrower = Borrower(puppet := Puppet(), 0, 0.2)
    borrower.seats = [Seat(Instance("a", "odometry", None), number) for number in range(5)]
    counted, _, raised, broken, _ = borrower.seats
    try:
        assert ask_models(borrower) == {}  # it has not offered, so it is not asked
        borrower.describes = True
        for kind, fields in [
            (Kind.DESCRIBED, {"parameters_m": 3, "device": "cpu"}),
            (Kind.DESCRIBED, {}),
            (Kind.FAILED, {"status": "crashed", "reason": "no memory"}),
            (Kind.DESCRIBED, {"flops_g": math.nan}),
        ]:
            puppet.channel.send(kind, json.dumps(fields).encode())
        assert ask_models(borrower) == {counted: Model("counted", 3, device="cpu")}
    finally:
        puppet.stop(0)
        puppet.channel.close()
        borrower.channel.close()
    assert "no memory" in raised.remarks["model"]
    assert "flops_g" in broken.remarks["model"]
    assert {seat.status for seat in borrower.seats} == {"ok"}
