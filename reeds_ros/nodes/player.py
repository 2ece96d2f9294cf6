"""The node of `reeds replay`: it plays a run, or relays a player's topics, on demand."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.errors import UsageError
from reeds_ros.lending.rendezvous import topic_name
from reeds_ros.log import Message
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.messages import CLOCK_TOPIC, FRAME_TYPES
from reeds_ros.nodes.context import ros_running
from reeds_ros.nodes.services import offer
from reeds_ros.nodes.topic_source import TopicSource
from reeds_ros.replay.live.lender import LiveLender
from reeds_ros.replay.live.player import Playback, Player, check_rate
from reeds_ros.replay.live.programme import Programme
from reeds_ros.replay.live.tracks import CameraTrack
from reeds_ros.replay.plan import Casting
from reeds_ros.srv import Seek

_LOOK_S = 0.1
_LARGE_DEPTH, _SMALL_DEPTH = 10, 1000
_FIRST_WARNING_S, _WARN_EVERY_S = 3.0, 30.0
_LAST_MESSAGES_S = 2.0
_NOTABLE_SLIP_S = 0.5


class PlayerNode(Node):  # type: ignore[misc]
    """`subscribed` names topics as the run does, before any remapping."""

    def __init__(self) -> None:
        super().__init__("replay", namespace="reeds")
        self.subscribed: frozenset[str] = frozenset()
        self._outlets: dict[str, Publisher] = {}
        self._every(_LOOK_S, self._count_subscribers)

    def advertise(self, topic: str, type_name: str, *, latched: bool = False) -> str | None:
        is_large = type_name in FRAME_TYPES or type_name in LAYOUT_TYPES
        qos = QoSProfile(depth=_LARGE_DEPTH if is_large else _SMALL_DEPTH)
        if latched or topic == CLOCK_TOPIC:
            qos.depth = 1 if topic == CLOCK_TOPIC else _LARGE_DEPTH
        if latched:
            qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
        try:
            if topic not in self._outlets:
                kind = ros_class(type_name)
                self._outlets[topic] = self.create_publisher(kind, topic_name(topic), qos)
        except (ImportError, AttributeError, ValueError):
            return f"{type_name} is not installed here"
        except InvalidTopicNameException:
            return "ROS 2 does not allow that name"
        return None

    def publish(self, topic: str, data: bytes) -> None:
        self._outlets[topic].publish(data)

    def play(self, casting: Casting, playback: Playback, lender: LiveLender) -> None:
        log = self.get_logger()
        tracks = Programme(casting, self, lender, log.warning, as_stored=True).tracks
        player = Player(casting, playback, tracks, self, lender, log.info)
        for name in ("pause", "resume", "step"):
            order = partial(lambda work, _: player.order(work), getattr(player, name))
            offer(self, Trigger, f"~/{name}", order)
        offer(self, Seek, "~/seek", lambda asked: player.order(partial(player.seek, asked.time_s)))
        self._offer_rate(player, playback)
        span_s = (casting.end_ns - casting.start_ns) / 1e9
        pace = "in lock-step" if playback.lock_step else f"at rate {player.rate:g}"
        state = "paused; ~/resume plays" if playback.paused else "playing"
        log.info(f"{state} {span_s:.1f} s of {casting.run.path} {pace}")
        with _spinning(self):
            player.play()
            deadline_s = time.monotonic() + _LAST_MESSAGES_S
            for topic in self.subscribed:
                wait = Duration(seconds=max(0.0, deadline_s - time.monotonic()))
                self._outlets[topic].wait_for_all_acked(wait)
        if player.slipped_s > _NOTABLE_SLIP_S and not playback.lock_step:
            log.warning(f"it could not keep that rate, and took {player.slipped_s:.1f} s longer")
        log.info("the run has ended")

    def relay(self, casting: Casting, lender: LiveLender) -> None:
        """Until it is interrupted."""
        log = self.get_logger()
        programme = Programme(casting, self, lender, log.warning, as_stored=False)
        tracks = {track.topic: track for track in programme.tracks}
        warn_at_s: dict[str, float] = {}

        def take(message: Message) -> None:
            if (track := tracks[message.topic]).is_wanted:
                track.relay(message)

        def follow_demand() -> None:
            for topic in (topic for topic, track in tracks.items() if track.is_wanted):
                source.add(topic)
                now_s = time.monotonic()
                is_due = now_s > warn_at_s.setdefault(topic, now_s + _FIRST_WARNING_S)
                if is_due and (problem := source.problem(topic)):
                    warn_at_s[topic] = now_s + _WARN_EVERY_S
                    log.warning(problem)

        source = TopicSource(self, casting.run, (), take)
        self._every(_LOOK_S, follow_demand)
        log.info(f"decoding and lending what a player publishes of {casting.run.path}")
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        try:
            while not lender.fault:
                executor.spin_once(_LOOK_S)
        finally:
            for track in tracks.values():
                if isinstance(track, CameraTrack) and (count := track.frames_without_key):
                    log.warning(f"{count} frames of {track.topic} lacked the frames before them")
        raise lender.fault

    def _every(self, period_s: float, work: Callable[[], None]) -> None:
        # With use_sim_time, the node's own clock would stop whenever the replay is paused.
        self.create_timer(period_s, work, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _count_subscribers(self) -> None:
        outlets = self._outlets.items()
        self.subscribed = frozenset(t for t, each in outlets if each.get_subscription_count())

    def _offer_rate(self, player: Player, playback: Playback) -> None:
        def on_set(parameters: list[Parameter]) -> Any:  # noqa: ANN401
            for rate in (each.value for each in parameters if each.name == "rate"):
                try:
                    if type(rate) not in (int, float):
                        raise UsageError("the rate must be a number")
                    check_rate(rate, lock_step=playback.lock_step)
                except UsageError as error:
                    return SetParametersResult(successful=False, reason=str(error))
                player.rate = float(rate)
            return SetParametersResult(successful=True)

        about = ParameterDescriptor(description="run seconds per second", dynamic_typing=True)
        self.declare_parameter("rate", playback.rate, about, ignore_override=True)
        self.add_on_set_parameters_callback(on_set)


@contextmanager
def _spinning(node: Node) -> Iterator[None]:
    executor, ending = SingleThreadedExecutor(), threading.Event()
    executor.add_node(node)

    def spin() -> None:
        while not ending.is_set():
            executor.spin_once(_LOOK_S)

    thread = threading.Thread(target=spin, name="executor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ending.set()
        thread.join(_LAST_MESSAGES_S)


def replay(casting: Casting, playback: Playback) -> None:
    """Raises ReedsError if the run is damaged, or another replay lends its streams."""
    with ros_running():
        node = PlayerNode()
        with LiveLender(node.get_logger().info, casting.plan.timeout_s, casting.start_ns) as lender:
            if casting.plan.from_topics:
                node.relay(casting, lender)
            else:
                node.play(casting, playback, lender)
