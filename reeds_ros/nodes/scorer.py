"""The scorer node: the only process that parses outputs, and compares them with the truth."""

import json
import sys
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import QoSProfile
from rclpy.time import Time

from reeds_ros.lending.channel import Channel, ProtocolError
from reeds_ros.lending.middleware import destroy_last
from reeds_ros.lending.protocol import unpack_outputs
from reeds_ros.log import Run
from reeds_ros.msg import Score
from reeds_ros.nodes.child import run_as_child
from reeds_ros.replay.plan import Plan
from reeds_ros.replay.records import Beginning, Ending, ToScorer, unpack_steps
from reeds_ros.scoring import RunScorer
from reeds_ros.tasks import Step, StepKind

# Running scores take at most this share of one core, and none while nobody listens.
_SCORING_SHARE = 0.1
_TURN_S = 0.05
_KINDS = list(StepKind)
_OF_INPUTS = (StepKind.INPUT, StepKind.MISSED)


class ScorerNode(Node):  # type: ignore[misc]
    def __init__(self, run: Run, run_number: int, out: Path) -> None:
        super().__init__("scorer", namespace="reeds", start_parameter_services=False)
        self._run = run
        self._run_number = run_number
        self._out = out
        self._scores = self.create_publisher(Score, "scores", QoSProfile(depth=2000))
        self._publish_at_s = 0.0

    def serve(self, replay: Channel) -> None:
        self._begin(TypeAdapter(Beginning).validate_json(replay.receive().body))
        replay.send(ToScorer.BEGIN)
        while (request := replay.receive()).kind == ToScorer.STEPS:
            reasons = self._add(request.body)
            self._publish_some()
            replay.send(ToScorer.STEPS, json.dumps(reasons).encode())
        replay.send(ToScorer.FINISH)
        self._finish(TypeAdapter(Ending).validate_json(request.body))

    def _begin(self, beginning: Beginning) -> None:
        self._instances, self._roles = beginning.instances, beginning.roles
        self._scorer = RunScorer(self._run, self._run_number, self._instances, self._out)
        self._turns = cycle(range(len(self._instances)))

    def _add(self, records: bytes) -> dict[int, str]:
        reasons = {}
        for (index, kind, subscription, *times_ns), packed in unpack_steps(records):
            clock_ns, stamp_ns, duration_ns, cpu_ns = times_ns
            role = self._roles[index][subscription] if kind in _OF_INPUTS else ""
            try:
                outputs = unpack_outputs(packed) if packed else ()
            except ProtocolError:
                outputs = (("bytes that break the loan protocol", b""),)
            step = Step(_KINDS[kind], clock_ns, role, stamp_ns, duration_ns, cpu_ns, outputs)
            if reason := self._scorer.add(index, step):
                reasons[index] = reason
        return reasons

    def _publish_some(self) -> None:
        started_s = time.monotonic()
        if started_s < self._publish_at_s or not self._scores.get_subscription_count():
            return
        for _ in self._instances:
            self._publish(next(self._turns))
            if time.monotonic() > started_s + _TURN_S:
                break
        self._publish_at_s = started_s + (time.monotonic() - started_s) / _SCORING_SHARE

    def _finish(self, ending: Ending) -> None:
        outcomes = [
            replace(outcome, log=f"logs/{instance.algorithm}.log")
            for outcome, instance in zip(ending.outcomes, self._instances, strict=True)
        ]
        self._scorer.finish(outcomes, ending.run_facts)
        for index in range(len(outcomes)):
            self._publish(index)
        self._scores.wait_for_all_acked(Duration(seconds=2))

    def _publish(self, index: int) -> None:
        instance, score = self._instances[index], self._scorer.score(index)
        metrics = {name: float(value) for name, value in score.metrics.items() if value is not None}
        message = Score(
            stamp=Time(nanoseconds=score.clock_ns).to_msg(),
            run=self._run.id,
            algorithm=instance.algorithm,
            task=instance.task or "",
            preset=instance.preset or "",
            status=str(score.status),
            frames_offered=score.frames_offered,
            frames_answered=score.frames_answered,
            metric_names=list(metrics),
            metric_values=list(metrics.values()),
        )
        self._scores.publish(message)


def _work(_: Channel, fields: dict[str, Any], replay: Channel) -> None:
    with TypeAdapter(Plan).validate_python(fields["plan"]).open_run() as run:
        node = ScorerNode(run, fields["run_number"], Path(fields["out"]))
        try:
            node.serve(replay)
        finally:
            destroy_last(node)


if __name__ == "__main__":
    run_as_child(_work, *sys.argv[1:4])
