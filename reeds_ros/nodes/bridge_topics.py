"""The topics between a bridge and its node, and why they do not connect."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import rclpy
from rclpy.duration import Infinite
from rclpy.node import Node
from rclpy.qos import (
    DurabilityPolicy,
    LivelinessPolicy,
    QoSCompatibility,
    QoSProfile,
    ReliabilityPolicy,
    qos_check_compatible,
)
from type_description_interfaces.srv import GetTypeDescription

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.errors import listed, suggest
from reeds_ros.log import messages
from reeds_ros.nodes.graph import others_topics
from reeds_ros.replay.programs.description import UnmodifiedNode
from reeds_ros.replay.programs.ordinary import ordinary_type
from reeds_ros.tasks import TASKS

OUTPUT_DEPTH = 4096
_NO_TYPE = "RIHS01_" + "0" * 64
_MOST_NAMED = 12
# The most that can be offered and the least that can be asked, so that any ordinary QoS matches.
_OFFERED = QoSProfile(
    depth=1,
    durability=DurabilityPolicy.TRANSIENT_LOCAL,
    deadline=Infinite,
    liveliness=LivelinessPolicy.AUTOMATIC,
    liveliness_lease_duration=Infinite,
)
_ASKED = QoSProfile(depth=OUTPUT_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)


class Problem(NamedTuple):
    """`is_certain` unless waiting may solve it."""

    cause: str
    is_certain: bool = False


class BridgeTopics(Node):  # type: ignore[misc]
    def __init__(self, described: UnmodifiedNode) -> None:
        super().__init__("reeds_bridge", enable_rosout=False, start_parameter_services=False)
        self.output_type = ""
        self.output_topic = described.output
        self._output_types = TASKS[described.task].output_types
        self.is_causal = TASKS[described.task].causal
        self._output: Any = None
        self._questions: dict[str, Any] = {}
        self._needed = {each.topic: ordinary_type(role) for role, each in described.inputs.items()}
        self._needed |= dict.fromkeys(described.image_topics().values(), messages.IMAGE)
        named = (each.camera_info for each in described.inputs.values() if each.camera_info)
        self._needed |= dict.fromkeys(named, messages.CAMERA_INFO)
        self._offered = {
            **dict.fromkeys(described.info_topics().values(), messages.CAMERA_INFO),
            **self._needed,
            messages.CLOCK_TOPIC: messages.CLOCK,
            messages.TF_STATIC_TOPIC: messages.TF_MESSAGE,
        }
        self._inputs = {
            topic: self.create_publisher(ros_class(type_name), topic, _OFFERED)
            for topic, type_name in self._offered.items()
        }

    def publish(self, topic: str, data: bytes) -> None:
        self._inputs[topic].publish(data)

    def publish_clock(self, clock_ns: int) -> None:
        self.publish(messages.CLOCK_TOPIC, messages.serialized_clock(clock_ns))

    def is_clock_followed(self) -> bool:
        return bool(self._inputs[messages.CLOCK_TOPIC].get_subscription_count())

    def take_outputs(self) -> Iterator[tuple[bytes, int]]:
        """Each with the real time of its arrival."""
        output = self._output
        for _ in range(OUTPUT_DEPTH):
            with output.handle:
                taken = output.handle.take_message(output.msg_type, True)
            if taken is None:
                return
            yield taken[0], taken[1]["received_timestamp"]

    def connect(self) -> Problem | None:
        """Call until it returns None. The output is first, as a lazy node subscribes only then."""
        problems = [self._connect_output(), *map(self._input_problem, self._needed)]
        if not (found := [each for each in problems if each]):
            return None
        return Problem("; ".join(each.cause for each in found), any(each[1] for each in found))

    def is_spinning(self) -> bool:
        """Whether the connected nodes have each answered a call, if they offer the service.

        A node may subscribe, and then take long to load. An answer also proves that it has
        discovered our topics, which are older than the client.
        """
        for end in self._ends():
            service = f"{end.node_namespace.rstrip('/')}/{end.node_name}/get_type_description"
            if end.node_namespace[:1] != "/":  # its node is not known yet
                return False
            if service not in self._questions and self.count_services(service):
                self._questions[service] = [self.create_client(GetTypeDescription, service)]
        for asked in self._questions.values():
            if len(asked) == 1 and asked[0].service_is_ready():
                asked.append(asked[0].call_async(GetTypeDescription.Request(type_hash=_NO_TYPE)))
        rclpy.spin_once(self, timeout_sec=0)
        return all(len(asked) > 1 and asked[1].done() for asked in self._questions.values())

    def short_pids(self) -> set[int]:
        """Of the connected processes. Fast DDS puts the low 16 bits in each endpoint's id."""
        return {int.from_bytes(bytes(end.endpoint_gid[4:6]), "little") for end in self._ends()}

    def unfed_topics(self) -> list[str]:
        """Those that the node subscribes to and that nothing publishes."""
        return [
            topic
            for topic, _ in self.get_topic_names_and_types()
            if not self.count_publishers(topic) and topic not in (self.output_topic, "/tf")
        ]

    def what_exists(self) -> str:
        if len(self.get_node_names()) < 2:
            return "no ROS 2 node of it has appeared, so it has no topics"
        taken, given = others_topics(self, subscribed=True), others_topics(self)
        return f"it subscribes to {_listed(taken)}, and publishes {_listed(given)}"

    def _ends(self) -> list[Any]:
        ends = list(self.get_publishers_info_by_topic(self.output_topic))
        return ends + [
            e for topic in self._needed for e in self.get_subscriptions_info_by_topic(topic)
        ]

    def _connect_output(self) -> Problem | None:
        topic, wanted = self.output_topic, self._output_types
        types = {end.topic_type for end in self.get_publishers_info_by_topic(topic)}
        if not types:
            return Problem(f"it does not publish {topic}{self._hint(topic, wanted, False)}")
        if types.isdisjoint(wanted):
            cause = (
                f"it publishes {topic} as {min(types)}, but the task takes {' or '.join(wanted)}"
            )
            return Problem(cause, is_certain=True)
        if not self._output:
            self.output_type = min(types.intersection(wanted))
            kind = ros_class(self.output_type)
            self._output = self.create_subscription(kind, topic, lambda _: None, _ASKED, raw=True)
        return None if self._output.get_publisher_count() else Problem(f"{topic} does not connect")

    def _input_problem(self, topic: str) -> Problem | None:
        wanted, publisher = self._needed[topic], self._inputs[topic]
        if not (ends := self.get_subscriptions_info_by_topic(topic)):
            return Problem(f"it does not subscribe to {topic}{self._hint(topic, (wanted,), True)}")
        for end in ends:
            if end.topic_type != wanted:
                cause = f"it subscribes to {topic} as {end.topic_type}, but is given {wanted}"
                return Problem(cause, is_certain=True)
            verdict, why = qos_check_compatible(_OFFERED, end.qos_profile)
            if verdict == QoSCompatibility.ERROR:
                faults = [each.strip() for each in why.split(";") if "ERROR" in each]
                cause = ", ".join(each.removeprefix("ERROR: ") for each in faults)
                return Problem(f"its QoS on {topic} cannot be met ({cause})", is_certain=True)
        is_matched = publisher.get_subscription_count() >= len(ends)
        return None if is_matched else Problem(f"{topic} does not connect")

    def _hint(self, topic: str, types: tuple[str, ...], subscribed: bool) -> str:
        theirs = dict(others_topics(self, subscribed=subscribed))
        fitting = [name for name in theirs if theirs[name] in types and name not in self._offered]
        hint = f"did you mean {fitting[0]!r}?" if len(fitting) == 1 else suggest(topic, fitting)
        return f" ({hint})" if hint.startswith("did you") else ""


def _listed(topics: list[tuple[str, str]]) -> str:
    return listed([f"{name} [{kind.rpartition('/')[2]}]" for name, kind in topics], _MOST_NAMED)
