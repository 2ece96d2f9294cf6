"""Feeds a node that runs under an executor, from whichever replay or driver lends its inputs."""

import os
import secrets
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from nav_msgs.msg import Path
from rclpy.duration import Duration
from rclpy.exceptions import InvalidHandle
from rclpy.node import Node
from rclpy.publisher import Publisher

from reeds_ros.algorithm.awaiting import call
from reeds_ros.algorithm.fields import ros_class, type_name_of
from reeds_ros.algorithm.link import Link, Session
from reeds_ros.algorithm.loans import Frame
from reeds_ros.errors import ReedsError
from reeds_ros.lending import protocol, rendezvous
from reeds_ros.lending.channel import ClosedError
from reeds_ros.lending.protocol import MAX_UNPAIRED, Kind
from reeds_ros.presets import SOURCE, Preset
from reeds_ros.presets.ticks import pairing_tolerance_ns
from reeds_ros.tasks import ROLES, TASKS, Delivery, StepKind

RESULTS_TOPIC = "~/results"
DENSE_DEPTH = 8  # of a topic whose messages are as large as frames

_CAMERA_ROLES = [name for name, role in ROLES.items() if role.delivery is Delivery.FRAME]
_RESULTS_DEPTH = 10_000  # on_run_end may revise a whole trajectory at once
_SIZE_WAIT_S = 60.0
_LAST_RESULTS_S = 2.0


class _Subscription:
    """Cameras may have different lenders, so their frames are paired here."""

    def __init__(self, callback: Callable[..., object], links: list[Link]) -> None:
        self.links = links
        self.frames_unpaired = 0
        self._callback = callback
        self._waiting: dict[Link, list[Frame]] = {link: [] for link in links}

    def take(self, link: Link, argument: object) -> None:
        if len(self.links) == 1:
            call(self._callback, argument)
        elif isinstance(argument, Frame) and (tick := self._pair(link, argument)):
            call(self._callback, *tick)

    def _pair(self, link: Link, frame: Frame) -> list[Frame]:
        def distance_ns(other: Frame) -> int:
            return abs(other._stamp_ns - frame._stamp_ns)

        self._waiting[link].append(frame)
        periods_ns = [session.period_ns for each in self.links if (session := each.session)]
        tolerance_ns = pairing_tolerance_ns(periods_ns or [0])
        nearest = [min(each[::-1], key=distance_ns) for each in self._waiting.values() if each]
        tick = [each for each in nearest if distance_ns(each) < tolerance_ns]
        if len(tick) < len(self.links):
            if len(self._waiting[link]) > MAX_UNPAIRED:
                del self._waiting[link][0]
                self.frames_unpaired += 1
            return []
        for waiting, chosen in zip(self._waiting.values(), tick, strict=True):
            self.frames_unpaired += (older := waiting.index(chosen))
            del waiting[: older + 1]
        return tick


class HandFeed:
    """Borrowing begins when the node is first spun, and every step runs on its executor."""

    def __init__(self, node: Node, task: str, on_start: Callable[[], None]) -> None:
        self._node = node
        self._preset = Preset.parse(self._declared("preset", str(SOURCE)))
        self._subscriptions: list[_Subscription] = []
        self._ended: set[Link] = set()
        self._publisher: Publisher | None = None
        # The last part tells apart processes of one id, in two containers.
        name = f"{node.get_fully_qualified_name()[:200]} ({os.getpid()}.{secrets.token_hex(2)})"
        self._hello = {"version": protocol.VERSION, "name": name, "preset": str(self._preset)}
        self._hello["task"] = task
        is_dense = task in TASKS and TASKS[task].dense
        self._results_depth = DENSE_DEPTH if is_dense else _RESULTS_DEPTH
        self._takes_path = task in TASKS and TASKS[task].takes_path
        self._last_pose: tuple[bytes, str] | None = None
        # A link has one step or one error here at most.
        self._jobs: deque[Callable[[], None]] = deque([on_start, self._start])
        self._wake = node.create_guard_condition(self._work)
        self._wake.trigger()

    def preset(self) -> Preset | None:
        """`source` has the size of a camera, so this may have to wait for its lender."""
        cameras = [link for each in self._subscriptions for link in each.links if link.is_camera]
        if self._subscriptions and not cameras:
            return None
        if not self._preset.width:
            link = cameras[0] if cameras else self._link(self._likely_camera(), {})
            self._preset = self._preset.for_camera(*link.size(_SIZE_WAIT_S))
        return self._preset

    def subscribe(
        self, roles: Sequence[str], wishes: Mapping[str, str], callback: Callable[..., object]
    ) -> None:
        links = [self._link(role, wishes) for role in roles]
        self._subscriptions.append(_Subscription(callback, links))

    def advertise(self, type_name: str) -> None:
        if not self._publisher:
            self._advertise(ros_class(type_name))

    def publish(self, kind: type, data: bytes) -> None:
        if self._takes_path:
            if kind is Path:
                self._publish_poses_of(data)
                return
            self._last_pose = data, type_name_of(kind)
        if not self._publisher or self._publisher.msg_type is not kind:
            self._advertise(kind)
        assert self._publisher is not None
        self._publisher.publish(data)

    def close(self) -> None:
        for link in self._links():
            link.close()

    def _publish_poses_of(self, path: bytes) -> None:
        """A topic has one type, so whoever hears the poses would miss a Path."""
        # Both are slow to import.
        from reeds_ros.log.messages import deserialize
        from reeds_ros.scoring.revised_paths import poses_of_path

        last = self._last_pose and deserialize(*self._last_pose)
        for type_name, data in poses_of_path(path, last, at_end=True):
            self.publish(ros_class(type_name), data)

    def _advertise(self, kind: type) -> None:
        if self._publisher:
            self._node.destroy_publisher(self._publisher)
        self._publisher = self._node.create_publisher(kind, RESULTS_TOPIC, self._results_depth)

    def _declared(self, name: str, default: str) -> str:
        if not self._node.has_parameter(name):
            self._node.declare_parameter(name, default)
        return str(self._node.get_parameter(name).value)

    def _link(self, role: str, wishes: Mapping[str, str]) -> Link:
        topic = self._declared(f"inputs.{role}", "")
        return Link(role, topic, wishes, self._hello, self._node.get_logger().warning)

    def _likely_camera(self) -> str:
        """For a constructor that asks for its preset before it subscribes."""
        named = [role for role in _CAMERA_ROLES if self._declared(f"inputs.{role}", "")]
        lent = [role for role in _CAMERA_ROLES if role in rendezvous.lent_names()]
        return (*named, *lent, "camera")[0]

    def _links(self) -> list[Link]:
        return [link for each in self._subscriptions for link in each.links]

    def _start(self) -> None:
        self._hello["inputs"] = len(self._links())
        if not self._links():
            self._node.get_logger().warning("it has no input: call create_loaned_subscription")
        for each in self._subscriptions:
            for link in each.links:
                link.start(partial(self._queue_step, each), self._queue, self._queue_error)

    def _queue_step(self, to: _Subscription, link: Link, session: Session, body: bytes) -> None:
        self._queue(partial(self._step, to, link, session, body))

    def _queue_error(self, error: ReedsError) -> None:
        def fail() -> None:
            raise error

        self._queue(fail)

    def _queue(self, job: Callable[[], None]) -> None:
        self._jobs.append(job)
        with suppress(InvalidHandle):  # the node has been destroyed
            self._wake.trigger()

    def _work(self) -> None:
        # Only those that are here now, so that the node's timers and services get their turn.
        for _ in range(len(self._jobs)):
            self._jobs.popleft()()

    def _step(self, subscription: _Subscription, link: Link, session: Session, body: bytes) -> None:
        try:
            if protocol.STEP.unpack_from(body)[1] == StepKind.INPUT:
                self._ended.discard(link)
                subscription.take(link, session.input.unpack(body, protocol.STEP.size)[0])
            else:
                self._end_run(link)
        finally:
            releases: list[bytes] = []
            session.input.collect_releases(releases)
            done = protocol.DONE.pack(protocol.NO_TIMER, len(releases))
            with suppress(ClosedError, OSError):  # its link looks for the next lender
                session.channel.send(Kind.DONE, b"".join((done, *releases)))

    def _end_run(self, link: Link) -> None:
        self._ended.add(link)
        if any(each.session for each in self._links() if each not in self._ended):
            return
        self._ended.clear()
        call(self._node.on_run_end)
        if self._publisher:
            self._publisher.wait_for_all_acked(Duration(seconds=_LAST_RESULTS_S))
        unpaired = sum(each.frames_unpaired for each in self._subscriptions)
        remark = f"; {unpaired} frames had no partner" if unpaired else ""
        self._node.get_logger().info(f"the run has ended{remark}")
