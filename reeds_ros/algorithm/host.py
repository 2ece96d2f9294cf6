"""An algorithm's process: `python -m reeds_ros.algorithm.host PARENT_PID SOCKET_FD SPEC`.

It holds one node for each preset, and answers the lender until the lender hangs up.
"""

import faulthandler
import gc
import json
import os
import signal
import sys
import traceback
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions

from reeds_ros.algorithm.hosted import HostedInstance
from reeds_ros.algorithm.loading import load_class
from reeds_ros.algorithm.node import AlgorithmNode, Wiring
from reeds_ros.algorithm.outputs import LateError, OutputError
from reeds_ros.algorithm.pools import Pools
from reeds_ros.errors import ReedsError
from reeds_ros.lending import protocol
from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError, Envelope
from reeds_ros.lending.confinement import end_with_parent, thread_limits
from reeds_ros.lending.pool import BorrowedPool
from reeds_ros.lending.protocol import Kind
from reeds_ros.presets import Preset
from reeds_ros.tasks import Status
from reeds_ros.tasks.declared import checked_declared

_STEP, _DONE = Kind.STEP, Kind.DONE  # looking up an enum's member is slow


class Host:
    def __init__(self, channel: Channel, algorithm: type[AlgorithmNode]) -> None:
        self._channel = channel
        self._algorithm = algorithm
        self._instances: dict[int, HostedInstance] = {}
        self._pools = Pools()
        self._welcome: dict[str, Any] = {}

    def serve(self) -> None:
        try:
            while True:
                request = self._channel.receive()
                # No name holds the outputs, or the next step would pay for freeing them.
                self._channel.send_parts(*self._reply(request))
        except ClosedError:
            for instance in self._instances.values():
                instance.node.destroy_node()

    def _reply(self, request: Envelope) -> tuple[Kind, list[bytes]]:
        try:
            if request.kind == _STEP:
                number, step_kind, subscription, clock_ns = protocol.STEP.unpack_from(request.body)
                instance = self._instances[number]
                return _DONE, instance.step(request.body, step_kind, subscription, clock_ns)
            kind, body = self._answer(request)
        except BaseException as error:  # noqa: BLE001 - it fails one instance
            kind, body = Kind.FAILED, _failure(error)
        return kind, [body]

    def _answer(self, request: Envelope) -> tuple[Kind, bytes]:
        kind, body = request.kind, request.body
        if kind == Kind.TOUCH:
            number, slot, size_bytes = protocol.TOUCH.unpack(body)
            pool = self._pools[number]
            assert isinstance(pool, BorrowedPool)
            pool.touch(slot, size_bytes)
            return Kind.DONE, protocol.IDLE
        fields = json.loads(body)
        if kind == Kind.CREATE:
            return Kind.CREATED, self._create(fields)
        if kind == Kind.CONNECT:
            return Kind.DONE, self._connect(fields)
        if kind == Kind.DESCRIBE:
            model = self._instances[fields["instance"]].model.describe()
            return Kind.DESCRIBED, json.dumps(model or {}).encode()
        if kind in (Kind.POOL, Kind.SLOT):
            self._pools.take(request)
        elif kind == Kind.WELCOME:
            self._welcome = fields
            self._algorithm.load()
        return Kind.DONE, protocol.IDLE

    def _create(self, fields: dict[str, Any]) -> bytes:
        if replaced := self._instances.pop(fields["instance"], None):
            replaced.node.destroy_node()
        preset = fields["preset"] and Preset.parse(fields["preset"]).for_camera(*fields["size"])
        wiring = Wiring(
            preset, fields["parameters"], is_evaluated=True, clock_ns=self._welcome["start_ns"]
        )
        instance = self._instances[fields["instance"]] = HostedInstance(self._algorithm, wiring)
        return json.dumps({"subscriptions": instance.requests()}).encode()

    def _connect(self, fields: dict[str, Any]) -> bytes:
        tf_static = bytes.fromhex(self._welcome["tf_static"])
        instance = self._instances[fields["instance"]]
        done = instance.connect(fields["subscriptions"], self._pools, tf_static)
        # Otherwise some step would pay for the collector's walk over everything imported.
        gc.freeze()
        return done


def _failure(error: BaseException) -> bytes:
    """Logs the traceback, and returns the body of FAILED."""
    traceback.print_exception(error)
    status = Status.INVALID_OUTPUT if isinstance(error, OutputError) else Status.CRASHED
    status = Status.TIMEOUT if isinstance(error, LateError) else status
    reason = str(error) if isinstance(error, ReedsError) else f"{type(error).__name__}: {error}"
    return json.dumps({"status": status, "reason": reason[:1000]}).encode()


def _restart_for(cores: int) -> None:
    """Libraries size their thread pools on import, which is before `cores` can be read."""
    os.execve(sys.executable, [*sys.orig_argv, str(cores)], {**os.environ, **thread_limits(cores)})


def main(parent_pid: str, socket_fd: str, spec: str, started_for_cores: str = "") -> None:
    end_with_parent(int(parent_pid))
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, chain=True)  # the lender asks where a step hangs
    # Before the import, so that a module which starts ROS itself fails instead of spinning.
    rclpy.init(
        args=["--ros-args", "--disable-external-lib-logs"],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        algorithm = load_class(spec)
        declared = checked_declared(algorithm.declared)
    except BaseException as error:  # noqa: BLE001 - whatever the user's module raises
        Channel.from_fd(int(socket_fd), PATIENCE_S).send(Kind.FAILED, _failure(error))
        return
    cores = min(algorithm.cores, len(os.sched_getaffinity(0)))
    if cores > 1 and not started_for_cores:
        _restart_for(cores)
    if cores < algorithm.cores:
        rclpy.logging.get_logger("reeds").warning(
            f"{algorithm.cores} cores asked for, {cores} here"
        )
    channel = Channel.from_fd(int(socket_fd), PATIENCE_S)
    hello = {"version": protocol.VERSION, "task": algorithm.task, "cores": cores}
    hello |= {"declared": declared, "describes": True}
    channel.send(Kind.HELLO, json.dumps(hello).encode())
    Host(channel, algorithm).serve()
    rclpy.try_shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
