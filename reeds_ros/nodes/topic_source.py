"""Takes a run's messages from topics, where a player such as `ros2 bag play` publishes them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.errors import UsageError, listed
from reeds_ros.lending.rendezvous import topic_name
from reeds_ros.log import Message, Run
from reeds_ros.log.header_stamps import header_stamp_ns
from reeds_ros.log.messages import FRAME_TYPES, POINT_CLOUD, RADAR_SCAN
from reeds_ros.nodes.graph import others_topics

_LOOK_S = 0.1
_LARGE_TYPES = (*FRAME_TYPES, POINT_CLOUD, RADAR_SCAN)
_LARGE_DEPTH, _SMALL_DEPTH = 50, 2000
_STAMPS = ("std_msgs/Header", "builtin_interfaces/Time")
_MOST_AT_ONCE = 200


@dataclass
class _Topic:
    name: str
    type: str
    message_class: Any
    subscription: Any = None
    publishers: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ros_name = topic_name(self.name)
        field_types = self.message_class.get_fields_and_field_types().values()
        self.is_stamped = next(iter(field_types), None) in _STAMPS


class TopicSource:
    """Calls `on_message` on the executor's thread, with the bytes as they came.

    A topic does not carry log times, so a message's `stamp_ns` is that of its header, or, if it has
    none, that of the message before it on any topic.
    """

    def __init__(
        self, node: Node, run: Run, topics: Iterable[str], on_message: Callable[[Message], None]
    ) -> None:
        self._node, self._run, self._on_message = node, run, on_message
        self._topics: dict[str, _Topic] = {}
        self._stamp_ns = run.start_ns
        for topic in topics:
            self.add(topic)
        node.create_timer(_LOOK_S, self._look, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def add(self, topic: str) -> None:
        """Raises UsageError if the run has no such stream, or ROS cannot subscribe to it here."""
        if topic in self._topics:
            return
        type_name = self._run.stream(topic).type
        try:
            added = _Topic(topic, type_name, ros_class(type_name))
            # Before any player is there, so that its first message is heard.
            self._subscribe(added)
        except (ImportError, AttributeError):
            raise UsageError(f"{topic} holds {type_name}, which is not installed here") from None
        except InvalidTopicNameException:
            raise UsageError(f"{topic!r} is not a name that a ROS 2 topic can have") from None
        self._topics[topic] = added

    def has_publisher(self) -> bool:
        """On any of the topics."""
        return any(each.publishers for each in list(self._topics.values()))

    def problem(self, *topics: str) -> str | None:
        """Why nothing can come, as a sentence. None if each has a fitting publisher."""
        causes = [cause for topic in topics if (cause := self._cause(self._topics[topic]))]
        return "; ".join([*causes, self._what_exists()]) if causes else None

    def _cause(self, topic: _Topic) -> str | None:
        types = {each.topic_type for each in self._publishers(topic)}
        if topic.type in types:
            return None
        if not types:
            return f"nothing publishes {topic.name}"
        return f"{topic.name} carries {' and '.join(sorted(types))}, but the run holds {topic.type}"

    def _publishers(self, topic: _Topic) -> list[Any]:
        return list(self._node.get_publishers_info_by_topic(topic.ros_name))

    def _what_exists(self) -> str:
        names = sorted({n for n, _ in others_topics(self._node) if not n.startswith("/reeds/")})
        where = f"in ROS domain {self._node.context.get_domain_id()}"
        if not names:
            return f"no other topic is published {where}"
        return f"the topics published {where} are {listed(names)}"

    def _look(self) -> None:
        for topic in list(self._topics.values()):
            found = self._publishers(topic)
            topic.publishers = [each for each in found if each.topic_type == topic.type]
            if topic.publishers:
                self._subscribe(topic)

    def _subscribe(self, topic: _Topic) -> None:
        """With the strongest QoS that all the publishers offer."""
        offered = [each.qos_profile for each in topic.publishers]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offered)
        latched = {qos.durability for qos in offered} == {DurabilityPolicy.TRANSIENT_LOCAL}
        qos = QoSProfile(
            depth=_LARGE_DEPTH if topic.type in _LARGE_TYPES else _SMALL_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        if topic.subscription:
            if topic.subscription.qos_profile == qos:
                return
            self._node.destroy_subscription(topic.subscription)
        topic.subscription = self._node.create_subscription(
            topic.message_class, topic.ros_name, partial(self._take, topic), qos, raw=True
        )

    def _take(self, topic: _Topic, data: bytes) -> None:
        """An executor takes one message a turn, and its turns are slower than an IMU."""
        self._pass_on(topic, data)
        if topic.subscription is None:  # another thread is still making it
            return
        with (handle := topic.subscription.handle):
            for _ in range(0 if topic.type in _LARGE_TYPES else _MOST_AT_ONCE):
                if (taken := handle.take_message(topic.message_class, True)) is None:
                    break
                self._pass_on(topic, taken[0])

    def _pass_on(self, topic: _Topic, data: bytes) -> None:
        if topic.is_stamped and (stamp_ns := header_stamp_ns(data)) is not None:
            self._stamp_ns = stamp_ns
        self._on_message(Message(topic.name, topic.type, self._stamp_ns, data, self._run.path))
