"""The lender's end of a bridge: a borrower of our own, which answers for an unmodified node.

The two add to the loan protocol, between themselves. START comes after CREATED, so that nodes start
side by side, and COST comes before each step's DONE, so that a node is not billed for its bridge.
Before the last COST comes REMARK, with JSON to add to `unscored`. AGAIN says that the node is being
started anew, and so renews the time for START.
"""

import struct
from dataclasses import asdict

from pydantic import RootModel

from reeds_ros.lending.channel import Envelope
from reeds_ros.lending.protocol import Kind
from reeds_ros.presets.crop import Crop
from reeds_ros.replay.borrower import FATAL, Borrower
from reeds_ros.replay.camera_feed import calibrated_camera
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.replies import InstanceError, expected, parse_reply
from reeds_ros.replay.seats import Input
from reeds_ros.tasks.instance import REMARKS

START, COST, REMARK, AGAIN = 1000, 1001, 1002, 1003
# duration_ns, cpu_ns, bytes of memory at the peak
COST_BODY = struct.Struct("<qqq")
MOST_STARTS = 4

_Remarks = RootModel[dict[str, str]]


class BridgeBorrower(Borrower):
    _told_ns: tuple[int, int] | None = None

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
        """A bridge may share a sandbox with a stranger's node, so its replies are checked too."""
        reply = self.channel.receive()
        for _ in range(MOST_STARTS):
            reply = self.channel.receive() if reply.kind == AGAIN else reply
        if reply.kind == REMARK:
            remarks = parse_reply(reply, _Remarks).root
            self.seats[0].remarks |= {key: remarks[key] for key in REMARKS if key in remarks}
            reply = self.channel.receive()
        if reply.kind == COST and len(reply.body) == COST_BODY.size:
            duration_ns, cpu_ns, peak_bytes = (max(0, n) for n in COST_BODY.unpack(reply.body))
            self._told_ns, self.process.peak_private_bytes = (duration_ns, cpu_ns), peak_bytes
            reply = self.channel.receive()
        return expected(reply, kind)


def _camera(casting: Casting, each: Input) -> dict[str, object]:
    assert each.form is not None
    run, topic = casting.run, each.topic
    source = casting.frame_format(topic)
    camera = calibrated_camera(run.calibration, topic, source, casting.frame_id(topic), run.path)
    return asdict(Crop.centred(casting.size(topic), each.form.size).camera(each.pinhole or camera))
