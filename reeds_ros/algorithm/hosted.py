"""One instance inside an algorithm's process: its node, its inputs and its steps."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

from rclpy.exceptions import InvalidParameterTypeException
from rclpy.serialization import deserialize_message

from reeds_ros.algorithm.awaiting import call
from reeds_ros.algorithm.inputs import Input
from reeds_ros.algorithm.model_cost import ModelWatch
from reeds_ros.algorithm.node import NEXT_WIRING, AlgorithmNode, Wiring
from reeds_ros.algorithm.pools import Pools
from reeds_ros.errors import UsageError, suggest
from reeds_ros.lending.protocol import DONE, NO_TIMER, STEP
from reeds_ros.tasks import StepKind
from reeds_ros.tasks.roles import lends_frames

_INPUT = StepKind.INPUT  # looking up an enum's member is slow


class HostedInstance:
    """Callbacks are called directly: rclpy's executor would cost ten times the whole delivery."""

    def __init__(self, algorithm: type[AlgorithmNode], wiring: Wiring) -> None:
        self._wiring = wiring
        self._subscriptions: list[tuple[Callable[..., object], list[Input]]] = []
        self._inputs: list[Input] = []
        self.node = _construct(algorithm, wiring)
        self.model = ModelWatch(self.node)
        wiring.accepts_requests = False
        roles = [role for request in wiring.requests for role in request.roles]
        if not any(lends_frames(algorithm.task, role) for role in roles):
            wiring.preset = None

    def requests(self) -> list[dict[str, object]]:
        return [
            {"roles": each.roles, "encoding": each.encoding, **each.on_gpu}
            for each in self._wiring.requests
        ]

    def connect(
        self,
        subscriptions: Sequence[Sequence[Mapping[str, Any]]],
        pools: Pools,
        tf_static: bytes,
    ) -> bytes:
        """Returns the body of DONE."""
        numbers = count()
        for request, descriptions in zip(self._wiring.requests, subscriptions, strict=True):
            inputs = [Input(next(numbers), description, pools) for description in descriptions]
            self._subscriptions.append((request.callback, inputs))
            self._inputs += inputs
        # This is how a tf2_ros.TransformListener, or any subscriber, gets the calibration.
        for subscription in list(self.node.subscriptions):
            if subscription.topic_name == "/tf_static":
                call(subscription.callback, deserialize_message(tf_static, subscription.msg_type))
            elif subscription.topic_name not in ("/tf", "/clock"):
                self.node.get_logger().warning(
                    f"nothing will arrive on {subscription.topic_name}: an evaluated node gets "
                    "only its loaned subscriptions, and camera info with each frame"
                )
        if not self._wiring.has_result_publisher:
            self.node.get_logger().warning("only create_result_publisher() reaches the scorer")
        return DONE.pack(self._next_timer_ns(), 0)

    def step(self, body: bytes, kind: int, subscription: int, clock_ns: int) -> list[bytes]:
        """Runs one STEP, and returns the parts of DONE's body."""
        wiring, outbox = self._wiring, self._wiring.outbox
        wiring.clock_ns = clock_ns
        wiring.tell_time()
        outputs: list[bytes] = []
        outbox.packed, outbox.size_bytes = outputs, 0
        try:
            if kind == _INPUT:
                self._deliver(body, subscription)
            elif kind == StepKind.TIMER:
                self._run_due_timers()
            else:
                call(self.node.on_run_end)
        finally:
            outbox.packed = None
        if outbox.thread_error:
            raise outbox.thread_error
        releases = self._releases()
        return [DONE.pack(self._next_timer_ns(), len(releases)), *releases, *outputs]

    def _deliver(self, body: bytes, subscription: int) -> None:
        callback, inputs = self._subscriptions[subscription]
        arguments, start = [], STEP.size
        for each in inputs:
            argument, start = each.unpack(body, start)
            arguments.append(argument)
        call(callback, *arguments)

    def _run_due_timers(self) -> None:
        for timer in list(self.node.timers):
            if timer in self.node.timers and timer.is_ready():  # an earlier one may destroy it
                with timer.handle:
                    timer.handle.call_timer()
                if timer.callback:
                    call(timer.callback)

    def _next_timer_ns(self) -> int:
        due_ns = NO_TIMER
        for timer in self.node.timers if self._wiring.clock else ():
            if (wait_ns := timer.time_until_next_call()) is not None:
                due_ns = min(due_ns, self._wiring.clock_ns + wait_ns)
        return due_ns

    def _releases(self) -> list[bytes]:
        releases: list[bytes] = []
        for each in self._inputs:
            each.collect_releases(releases)
        return releases


def _construct(algorithm: type[AlgorithmNode], wiring: Wiring) -> AlgorithmNode:
    token = NEXT_WIRING.set(wiring)
    try:
        node = algorithm()  # type: ignore[call-arg]
    except InvalidParameterTypeException as error:
        raise UsageError(f"{error}; as in ROS, 1 is an integer and 1.0 a double") from error
    except AttributeError as error:
        if wiring.is_initialised or not isinstance(error.obj, AlgorithmNode):
            raise
        raise UsageError("its constructor must first call super().__init__(NAME)") from error
    finally:
        NEXT_WIRING.reset(token)
    declared = set(node.get_parameters_by_prefix("")) - {
        "use_sim_time",
        "start_type_description_service",
    }
    for name in wiring.parameters:
        if name not in declared:
            raise UsageError(f"it declares no parameter {name!r}; {suggest(name, declared)}")
    return node
