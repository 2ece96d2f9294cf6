"""The base class of every algorithm."""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, ClassVar

from rclpy.clock import Clock
from rclpy.logging import get_logger
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.time import Time
from rclpy.timer import Timer
from rclpy.type_support import check_for_type_support

from reeds_ros.algorithm.by_hand import HandFeed
from reeds_ros.algorithm.fields import ros_class
from reeds_ros.algorithm.outputs import Outbox, ResultPublisher
from reeds_ros.errors import UsageError
from reeds_ros.gpu.borrowing import request_for
from reeds_ros.presets import Preset
from reeds_ros.tasks import Delivery, find_task
from reeds_ros.tasks.roles import check_lent_on_gpu, delivery_of


@dataclass(frozen=True)
class Request:
    roles: tuple[str, ...]
    encoding: str
    on_gpu: Mapping[str, str]
    callback: Callable[..., object]


@dataclass
class Wiring:
    """What passes between a node and the process that hosts it."""

    preset: Preset | None = None
    parameters: dict[str, object] = field(default_factory=dict)
    is_evaluated: bool = False
    requests: list[Request] = field(default_factory=list)
    outbox: Outbox = field(default_factory=Outbox)
    is_initialised: bool = False
    accepts_requests: bool = True
    has_result_publisher: bool = False
    clock_ns: int = 0
    # Setting rclpy's clock is a third of a delivery's cost, so it waits until the node wants it.
    clock: Clock | None = None

    def tell_time(self) -> None:
        if self.clock:
            self.clock.set_ros_time_override(Time(nanoseconds=self.clock_ns))


# Set by the host while it constructs a node. Constructor arguments would do, but only for
# subclasses that remember to pass them on.
NEXT_WIRING: ContextVar[Wiring] = ContextVar("NEXT_WIRING")


class AlgorithmNode(Node):  # type: ignore[misc]
    """An rclpy node that borrows its inputs and has its outputs scored.

    Attributes:
        task: What the algorithm claims to do, such as "detection_2d".
        cores: How many cores each step has to itself.
        declared: What cannot be measured: `parameters_m`, `flops_g` and `precision`, and what its
            answers mean, such as `{"depth": "relative"}`.
    """

    task: ClassVar[str] = ""
    cores: ClassVar[int] = 1
    declared: ClassVar[Mapping[str, object]] = {}

    def __init__(self, node_name: str, **options: Any) -> None:  # noqa: ANN401
        """Takes the options of rclpy.node.Node."""
        self.__wiring = wiring = NEXT_WIRING.get(None) or Wiring()
        wiring.is_initialised = True
        self.__by_hand: HandFeed | None = None
        if not wiring.is_evaluated:
            super().__init__(node_name, **options)
            _load_once(self.load)
            on_start = partial(setattr, wiring, "accepts_requests", False)
            self.__by_hand = HandFeed(self, self.task, on_start)
            return
        given = {**wiring.parameters, "use_sim_time": True}
        options["parameter_overrides"] = [
            *(options.get("parameter_overrides") or ()),
            *(Parameter(name, value=value) for name, value in given.items()),
        ]
        # Nothing can reach an evaluated node, and these are most of the cost of making one.
        options.setdefault("start_parameter_services", False)
        options.setdefault("enable_rosout", False)
        super().__init__(node_name, **options)
        if wiring.preset:  # an algorithm's instances share one log
            self._logger = get_logger(f"{self.get_logger().name} {wiring.preset}")

    @classmethod
    def load(cls) -> None:
        """Runs once in each process, before any instance is made. Load weights here."""

    def on_run_end(self) -> object:
        """Runs as the last step, plain or async. It may publish, and is timed apart."""
        return None

    @property
    def preset(self) -> Preset | None:
        """This instance's size and rate; None once it is known to have no camera input."""
        return self.__by_hand.preset() if self.__by_hand else self.__wiring.preset

    def create_loaned_subscription(
        self,
        role: str | Sequence[str],
        callback: Callable[..., object],
        *,
        encoding: str = "mono8",
        device: str = "cpu",
    ) -> None:
        """Has `callback`, plain or async, called with every input that plays `role`.

        A camera gives a Frame in `encoding`, a lidar a Cloud, a radar a Turn, `prompt` a Prompt
        with its frames in `encoding`, and any other role its ROS message. A list of camera roles
        gives one call for each tick, with one argument for each role.

        With the `device` "cuda" or "vulkan", or one such as "cuda:1", a camera's pixels are lent in
        that GPU's memory, and a step ends when the GPU has done its work.

        Raises:
            UsageError: The task does not allow the role, the device is missing, or the constructor
                has already returned.
        """
        roles = (role,) if isinstance(role, str) else tuple(role)
        if not self.__wiring.accepts_requests:
            raise UsageError("loaned subscriptions can be made only in the node's constructor")
        for each in roles:
            find_task(self.task).check_role(each)
        cameras = {each for each in roles if delivery_of(each) is Delivery.FRAME}
        if not roles or (len(roles) > 1 and len(cameras) != len(roles)):
            raise UsageError(f"a list of roles must name different cameras, not {list(roles)}")
        if device != "cpu":
            check_lent_on_gpu(roles)
        on_gpu = request_for(device)
        self.__wiring.requests.append(Request(roles, encoding, on_gpu, callback))
        if self.__by_hand:
            self.__by_hand.subscribe(roles, {"encoding": encoding, **on_gpu}, callback)

    def create_result_publisher(self) -> ResultPublisher:
        """A publisher for the task's output message."""
        # rclpy loads a type's serializer at first use, which the first frame should not pay for.
        for type_name in (output_types := find_task(self.task).output_types):
            check_for_type_support(ros_class(type_name))
        self.__wiring.has_result_publisher = True
        if by_hand := self.__by_hand:
            by_hand.advertise(output_types[0])
        return ResultPublisher(self.__wiring.outbox, by_hand.publish if by_hand else None)

    def destroy_node(self) -> None:
        if self.__by_hand:
            self.__by_hand.close()
        super().destroy_node()

    def get_clock(self) -> Clock:
        """As in any node. An evaluated node's clock is the run's."""
        clock, wiring = super().get_clock(), self.__wiring
        if wiring.is_evaluated and not wiring.clock:
            wiring.clock = clock
            wiring.tell_time()
        return clock

    def create_timer(
        self,
        timer_period_sec: float,
        callback: Callable[[], object] | None,
        callback_group: object = None,
        clock: Clock | None = None,
        autostart: bool = True,
    ) -> Timer:
        """As in any node, but an evaluated timer follows the run's clock whichever it is given."""
        if self.__wiring.is_evaluated:
            clock = self.get_clock()
        return super().create_timer(timer_period_sec, callback, callback_group, clock, autostart)


@cache
def _load_once(load: Callable[[], None]) -> None:
    load()
