"""Subscribes to another ROS driver's topics, whatever their types, for the `topics` driver."""

import re
import time
from collections.abc import Mapping
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import Output
from reeds_ros.drivers.tally import TallySink
from reeds_ros.drivers.topics import Topics, TopicsSettings
from reeds_ros.log.messages import Definition
from reeds_ros.nodes.context import ros_running
from reeds_ros.nodes.definitions import definition_of

_LOOK_S = 0.25
_DEPTH = 100
_PROBE_S = 8.0
_MAY_NAME_SHIPS = re.compile(
    r"^\S+ (\w+_)?(mmsi|imo|call_?sign|pgn|dlc)(_\w+)?$"
    r"|^MSG: (\w+_)?(ais|can|socketcan|n2k|nmea2000)(_\w+)?/",
    re.IGNORECASE | re.MULTILINE,
)


def may_name_ships(type_name: str, definition: Definition) -> bool:
    """Decoded identities and CAN frames cannot be screened message by message."""
    return bool(_MAY_NAME_SHIPS.search(f"MSG: {type_name}\n{definition.text}"))


class Subscriptions:
    def __init__(self, node: Node, driver: Topics) -> None:
        self._node, self._driver = node, driver
        self._made: dict[str, tuple[Any, tuple[bool, bool]]] = {}
        self._outputs: dict[str, Output] = {}
        self._refused: set[str] = set()
        self._publishers: dict[str, list[Any]] = {}
        self._timer = node.create_timer(_LOOK_S, self._look)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription, _ in self._made.values():
            self._node.destroy_subscription(subscription)

    def _look(self) -> None:
        for topic in set(self._driver.settings.topics) - self._refused:
            found = self._publishers[topic] = self._node.get_publishers_info_by_topic(topic)
            if problem := self._subscribe(topic, found) if found else "has no publisher":
                self._driver.problems[topic] = problem
            else:
                self._driver.problems.pop(topic, None)

    def _subscribe(self, topic: str, publishers: list[Any]) -> str | None:
        """With the strongest QoS that all the publishers offer. Returns why not, if not."""
        offered = [publisher.qos_profile for publisher in publishers]
        reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in offered)
        latched = all(qos.durability == DurabilityPolicy.TRANSIENT_LOCAL for qos in offered)
        if topic not in self._outputs and (
            problem := self._describe(topic, publishers[0].topic_type, latched)
        ):
            self._refused.add(topic)
            return problem
        type_name = self._outputs[topic].type
        if all(publisher.topic_type != type_name for publisher in publishers):
            return f"no longer carries {type_name}"
        if topic in self._made:
            subscription, (was_reliable, was_latched) = self._made[topic]
            if reliable >= was_reliable and latched >= was_latched:
                return None
            self._node.destroy_subscription(subscription)
        qos = QoSProfile(
            depth=_DEPTH,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )

        def take(data: bytes, info: Mapping[str, Any]) -> None:
            # rclpy does not say whose count it is.
            sequence = info["publication_sequence_number"]
            alone = len(self._publishers[topic]) == 1
            self._driver.take(topic, data, info["received_timestamp"], sequence if alone else None)

        made = self._node.create_subscription(ros_class(type_name), topic, take, qos, raw=True)
        self._made[topic] = made, (reliable, latched)
        return None

    def _describe(self, topic: str, type_name: str, latched: bool) -> str | None:
        try:
            definition = definition_of(type_name)
        except (ImportError, AttributeError):
            return f"carries {type_name}, which is not installed here"
        if may_name_ships(type_name, definition):
            return f"carries {type_name}, which may name ships; use the ais or nmea2000 driver"
        output = Output(topic, type_name, published=False, latched=latched, definition=definition)
        self._outputs[topic] = output
        self._driver.add(output, has_header=definition.text.startswith("std_msgs/Header "))
        return None


def probe_topics(name: str, settings: DeviceSettings) -> list[Check]:
    """For `reeds doctor`: whether each topic gives a message."""
    assert isinstance(settings, TopicsSettings)
    sink = TallySink()
    driver = Topics(name, settings, sink, Context(probing=True))
    with ros_running():
        node = Node(f"{name}_doctor", start_parameter_services=False)
        Subscriptions(node, driver)
        executor, deadline_s = SingleThreadedExecutor(), time.monotonic() + _PROBE_S
        executor.add_node(node)
        while time.monotonic() < deadline_s and len(sink.written) < len(driver.outputs):
            executor.spin_once(_LOOK_S)
            driver.disconnect()  # which hands over what has come
    return [
        Check(topic, "gives messages")
        if sink.written[topic]
        else Check(topic, driver.problems.get(topic, "gives no message"), driver.advice())
        for topic in settings.topics
    ]
