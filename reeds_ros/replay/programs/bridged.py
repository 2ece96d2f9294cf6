"""The lender's end of a bridge: a borrower of our own, which answers for an unmodified node.

The two add to the loan protocol, between themselves. START comes after CREATED, so that nodes start
side by side, and COST comes before each step's DONE, so that a node is not billed for its bridge.
Before the last COST comes REMARK, with JSON to add to `unscored`. AGAIN says that the node is being
started anew, and so renews the time for START.
"""

import json
import struct
from dataclasses import asdict

from reeds_ros.lending.channel import Envelope
from reeds_ros.lending.protocol import Kind
from reeds_ros.presets.crop import Crop
from reeds_ros.replay.borrower import FATAL, Borrower, Launcher
from reeds_ros.replay.camera_feed import calibrated_camera
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.replies import InstanceError
from reeds_ros.replay.seats import Input
from reeds_ros.tasks import Status

START, COST, REMARK, AGAIN = 1000, 1001, 1002, 1003
# duration_ns, cpu_ns, bytes of memory at the peak
COST_BODY = struct.Struct("<qqq")


class BridgeBorrower(Borrower):
    def __init__(self, launcher: Launcher, algorithm: int, timeout_s: float) -> None:
        super().__init__(launcher, algorithm, timeout_s)
        self._told_ns: tuple[int, int] | None = None

    def start_node(self, casting: Casting) -> None:
        """Returns when the node is ready for its first input, or has failed."""
        for seat in self.live_seats():
            cameras = {each.role: _camera(casting, each) for each in seat.inputs if each.form}
            fields = {"cameras": cameras, "period_ns": seat.instance.period_ns}
            try:
                self.ask(START, {**fields, "rate_hz": seat.rate_hz})  # type: ignore[arg-type]
            except (*FATAL, InstanceError) as error:
                self.end(error, "while starting")

    def note_memory(self) -> None:
        """The bridge reports its node's."""

    def _cost_ns(self, duration_ns: int) -> tuple[int, int]:
        told_ns, self._told_ns = self._told_ns, None
        return told_ns or super()._cost_ns(duration_ns)

    def _receive(self, kind: Kind) -> Envelope:
        """A bridge is trusted: it may say that its node timed out, and it ends once it fails."""
        reply = self.channel.receive()
        while reply.kind == AGAIN:
            reply = self.channel.receive()
        if reply.kind == REMARK:
            self.seats[0].remarks |= json.loads(reply.body)
            reply = self.channel.receive()
        if reply.kind == COST:
            duration_ns, cpu_ns, self.process.peak_private_bytes = COST_BODY.unpack(reply.body)
            self._told_ns = duration_ns, cpu_ns
            reply = self.channel.receive()
        if reply.kind == Kind.FAILED:
            failed = json.loads(reply.body)
            raise InstanceError(Status(failed["status"]), failed["reason"])
        return reply


def _camera(casting: Casting, each: Input) -> dict[str, object]:
    assert each.form is not None
    run, topic = casting.run, each.topic
    source = casting.frame_format(topic)
    camera = calibrated_camera(run.calibration, topic, source, casting.frame_id(topic), run.path)
    return asdict(Crop.centred(casting.size(topic), each.form.size).camera(each.pinhole or camera))
