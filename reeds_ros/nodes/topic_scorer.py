"""The scorer node on its own: it scores what any running node publishes while a run is played."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock

from reeds_ros.algorithm.by_hand import DENSE_DEPTH
from reeds_ros.algorithm.fields import ros_class
from reeds_ros.errors import ReedsError, UsageError, listed
from reeds_ros.lending.rendezvous import topic_name
from reeds_ros.log.files import new_folder
from reeds_ros.log.header_stamps import header_stamp_ns
from reeds_ros.log.messages import CLOCK_TOPIC, nanoseconds
from reeds_ros.nodes.context import ros_running
from reeds_ros.nodes.graph import others_topics
from reeds_ros.nodes.heard_frames import HeardFrames
from reeds_ros.nodes.scorer import ScorerNode
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.records import Beginning, Ending
from reeds_ros.scoring.results import write_results
from reeds_ros.tasks import TASKS, Instance, Outcome, Step, StepKind

_LOOK_S = 0.05
_DEPTH = 10_000  # a node may revise a whole trajectory at once
_WARN_AFTER_S = 5.0
# Once the player has gone, answers are awaited until they pause for this long.
_QUIET_S = 2.0


class TopicScorerNode(ScorerNode):
    def __init__(self, casting: Casting, instance: Instance, topic: str, out: Path) -> None:
        super().__init__(casting.run, 0, out)
        try:
            self._topic = self.resolve_topic_name(topic)
        except (InvalidTopicNameException, RuntimeError):
            raise UsageError(f"{topic!r} is not a name that a ROS 2 topic can have") from None
        self._casting, self._asked_topic = casting, topic
        task = TASKS[instance.task or ""]
        self._types, self._depth = task.output_types, DENSE_DEPTH if task.dense else _DEPTH
        self._played = casting.run.streams[instance.inputs[instance.scored_role]]
        self._frames = HeardFrames(casting, instance)
        self._begin(Beginning([instance], [[instance.scored_role]]))
        self._subscription: Any = None
        self._subscribed: tuple[str, ReliabilityPolicy] | None = None
        self._has_clock = self._is_invalid = False
        self._heard_s: float | None = None
        self._problem: str | None = None
        self._clock_topic = self.create_subscription(
            Clock, CLOCK_TOPIC, self._hear_clock, qos_profile_sensor_data
        ).topic_name
        if len(self._types) == 1:  # before the publisher is there, for its very first answer
            self._subscribe(self._types[0], ReliabilityPolicy.RELIABLE)

    def listen(self, is_stopping: Callable[[], bool]) -> None:
        """Until the player has gone. Raises ReedsError if there is nothing to score."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        self.get_logger().info(f"listening to {self._topic} while {self._run.path} is played")
        began_s, timeout_s = time.monotonic(), self._casting.plan.timeout_s
        played_s, look_at_s, warn_at_s = None, began_s, began_s + _WARN_AFTER_S
        while not (is_stopping() or self._is_invalid):
            executor.spin_once(_LOOK_S)
            if (now_s := time.monotonic()) < look_at_s:
                continue
            look_at_s = now_s + _LOOK_S
            self._follow_publishers()
            self._publish_some()
            if self._is_played():
                played_s = now_s
            elif now_s > self._ends_at_s(played_s):
                if not self._has_clock:
                    self._add_steps(self._frames.up_to(clock_ns=math.inf))
                break
            if self._problem and self._heard_s is None and now_s > began_s + timeout_s:
                break
            if now_s > warn_at_s:
                self._warn(has_player=played_s is not None)
                warn_at_s = math.inf
        if self._heard_s is None:
            silent = f"{self._topic} has a publisher, but it gave no answer"
            raise ReedsError(f"there is nothing to score: {self._problem or silent}")

    def finish(self) -> None:
        plan = self._casting.plan
        facts = {
            "frames_decoded": 0,
            "frames_unpaired": 0,
            "presets_left_out": {},
            "start_s": plan.start_s,
            "end_s": plan.end_s,
        }
        self._finish(Ending([Outcome()], dict(facts)))

    def _ends_at_s(self, played_s: float | None) -> float:
        """`played_s` is when a player was last seen. One whose topic is remapped never is."""
        timeout_s = self._casting.plan.timeout_s
        if played_s is None:
            return math.inf if self._heard_s is None else self._heard_s + timeout_s
        return min(max(played_s, self._heard_s or 0) + _QUIET_S, played_s + timeout_s)

    def _warn(self, *, has_player: bool) -> None:
        if self._problem and self._heard_s is None:
            self.get_logger().warning(self._problem)
        if not has_player:
            self.get_logger().warning(
                f"no player so far: neither {self._clock_topic} nor {self._played.topic} has a "
                "publisher; if none appears, scoring ends once answers have come and then paused "
                f"for {self._casting.plan.timeout_s:g} s"
            )

    def _is_played(self) -> bool:
        """`ros2 bag play` has a clock only if asked, but always the stored stream."""
        ends = self.get_publishers_info_by_topic(self._clock_topic)
        stored = self.get_publishers_info_by_topic(topic_name(self._played.topic))
        return bool(ends) or any(each.topic_type == self._played.type for each in stored)

    def _follow_publishers(self) -> None:
        ends = self.get_publishers_info_by_topic(self._topic)
        if fitting := [each for each in ends if each.topic_type in self._types]:
            offered = {each.qos_profile.reliability for each in fitting}
            is_reliable = offered == {ReliabilityPolicy.RELIABLE}
            reliability = offered.pop() if is_reliable else ReliabilityPolicy.BEST_EFFORT
            self._subscribe(fitting[0].topic_type, reliability)
            self._problem = None
            self.get_logger().info(f"found a publisher of {self._topic}", once=True)
        elif self._heard_s is None:
            cause = f"nothing publishes {self._topic}"
            if ends:
                wanted = " or ".join(self._types)
                cause = f"{self._topic} carries {ends[0].topic_type}, but the task takes {wanted}"
            self._problem = f"{cause}; {self._what_exists()}"

    def _what_exists(self) -> str:
        """With those first that the task could score."""
        topics = sorted({(kind not in self._types, name) for name, kind in others_topics(self)})
        named = [name + ("" if unfit else " (fits the task)") for unfit, name in topics]
        return f"published in ROS domain {self.context.get_domain_id()}: {listed(named)}"

    def _subscribe(self, type_name: str, reliability: ReliabilityPolicy) -> None:
        if self._subscribed == (type_name, reliability):
            return
        if self._subscription:
            self.destroy_subscription(self._subscription)
        self._subscribed = type_name, reliability
        self._subscription = self.create_subscription(
            ros_class(type_name),
            self._asked_topic,
            lambda data: self._hear(type_name, data),
            QoSProfile(depth=self._depth, reliability=reliability),
            raw=True,
        )

    def _hear_clock(self, message: Clock) -> None:
        self._has_clock = True
        self._add_steps(self._frames.up_to(clock_ns=nanoseconds(message.clock)))

    def _hear(self, type_name: str, data: bytes) -> None:
        self._heard_s, stamp_ns = time.monotonic(), header_stamp_ns(data) or 0
        self._add_steps(self._frames.up_to(stamp_ns=stamp_ns))
        if not self._frames.is_cut_off(stamp_ns):
            outputs = ((type_name, data),)
            self._add_steps([Step(StepKind.TIMER, self._frames.clock_ns, "", 0, 0, 0, outputs)])

    def _add_steps(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._is_invalid |= bool(self._scorer.add(0, step))


def score_topic(
    casting: Casting, instance: Instance, topic: str, out: Path, is_stopping: Callable[[], bool]
) -> dict[str, Any]:
    """Writes the files of an evaluation to the new folder `out`, and returns result.json's."""
    with new_folder(out) as folder, ros_running():
        node = TopicScorerNode(casting, instance, topic, folder)
        node.listen(is_stopping)
        node.finish()
        return write_results(folder, [casting.run])
