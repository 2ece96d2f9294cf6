"""A driver's lifecycle node and its process. Active, it records its device into a new bag."""

import os
import select
import signal
import socket
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.drivers.rig_file import parse_rig
from reeds_ros.drivers.sink import Output
from reeds_ros.drivers.topics import Topics
from reeds_ros.errors import ReedsError
from reeds_ros.lending.channel import Channel, ClosedError, DeadlineError
from reeds_ros.lending.confinement import forbid_core_dumps
from reeds_ros.lending.middleware import destroy_last
from reeds_ros.log.calibration import camera_info, camera_info_topic
from reeds_ros.log.messages import CAMERA_INFO
from reeds_ros.nodes.context import ros_running
from reeds_ros.nodes.driver_loans import DriverLoans
from reeds_ros.nodes.topics import Subscriptions
from reeds_ros.recording.audience import Audience
from reeds_ros.recording.device_recording import DeviceRecording
from reeds_ros.recording.status import ClockSince, DeviceStatus, Kind, Plan

_STATUS_S = 0.25


class DriverNode(LifecycleNode):  # type: ignore[misc]
    """A fault that ends its recording is kept in `error`, since rclpy would swallow it."""

    def __init__(self, plan: Plan, host: Channel) -> None:
        super().__init__(plan.device, start_parameter_services=False)
        self.error: Exception | None = None
        self.host_is_gone = False
        self._plan, self._host = plan, host
        self._rig = parse_rig(plan.rig_text, plan.rig_path, only=plan.device)
        self._live: dict[str, Publisher] = {}
        self._subscribed: frozenset[str] = frozenset()
        self._loans = DriverLoans(self.get_logger().debug)
        self._audience = Audience(self._pass_on)
        self._recording: DeviceRecording | None = None
        self._foreign: Subscriptions | None = None
        self._status = DeviceStatus()
        self.create_timer(_STATUS_S, self._tend)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        plan = self._plan
        try:
            self._recording = DeviceRecording(
                self._rig,
                plan.device,
                plan.run,
                ais_key=plan.ais_key,
                host_clock=plan.host_clock,
                cause=plan.cause,
                audience=self._audience,
            )
            driver = self._recording.driver
            for output in driver.outputs:
                if output.published:
                    self._advertise(output)
            for topic, camera in driver.settings.cameras(plan.device).items():
                info = Output(camera_info_topic(topic), CAMERA_INFO, latched=True)
                self._advertise(info).publish(camera_info(camera, time.time_ns()))
            if isinstance(driver, Topics):
                self._foreign = Subscriptions(self, driver)
            else:
                calibration = self._recording.calibration
                self._loans.lend(driver.outputs, self._rig.roles, plan.run, calibration)
        except Exception as error:  # noqa: BLE001
            self.error = error
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._plan.cause = "the driver was deactivated"
        self.end_recording()
        return TransitionCallbackReturn.SUCCESS

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_deactivate(state)

    def end_recording(self) -> None:
        if self._foreign:
            self._foreign.close()
        if recording := self._recording:
            try:
                recording.stop()
            except Exception as error:  # noqa: BLE001
                self.error = self.error or error
            self._status = recording.status()
        self._recording = self._foreign = None

    def close(self) -> None:
        self.end_recording()
        self._audience.close()
        self._loans.close()
        if self.error:  # Only our own errors' texts are sure not to quote a device's data.
            ours = isinstance(self.error, ReedsError | OSError)
            self._status.problem = str(self.error) if ours else type(self.error).__name__
            self._status.failed = True
        self._send_status()

    def destroy_node(self) -> None:
        super().destroy_node()
        self._state_machine.destroy_when_not_in_use()  # rclpy leaves it, and it holds the node

    def _advertise(self, output: Output) -> Publisher:
        if output.topic not in self._live:
            qos = QoSProfile(depth=1 if output.latched else 10)
            if output.latched:
                qos.durability = DurabilityPolicy.TRANSIENT_LOCAL
            kind = ros_class(output.type)
            self._live[output.topic] = self.create_publisher(kind, output.topic, qos)
        return self._live[output.topic]

    def _pass_on(self, topic: str, data: bytes) -> None:
        if topic in self._subscribed:
            self._live[topic].publish(data)
        self._loans.offer(topic, data)

    def _tend(self) -> None:
        try:
            while select.select([self._host], [], [], 0)[0]:
                self._plan.host_clock = ClockSince.model_validate_json(self._host.receive().body)
        except ClosedError:
            self.host_is_gone = True
        self._subscribed = frozenset(
            topic for topic, publisher in self._live.items() if publisher.get_subscription_count()
        )
        self._audience.topics = self._subscribed | self._loans.topics
        if not (recording := self._recording):
            self._status.problem = "deactivated"
        elif recording.has_failed:
            self.end_recording()
        else:
            recording.host_clock = self._plan.host_clock
            self._status = recording.status()
            self._status.facts |= self._loans.facts()
        self._send_status()

    def _send_status(self) -> None:
        with suppress(ClosedError, DeadlineError):  # a stalled host must not stall the recording
            self._host.send(Kind.STATUS, self._status.model_dump_json().encode())


def run_driver(plan: Plan, host: socket.socket) -> None:
    """The whole life of a driver's process."""
    stopping = threading.Event()
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: stopping.set())
    os.setpgid(0, 0)  # Ctrl-C and Ctrl-Z are for the host
    Path("/proc/self/comm").write_text(f"reeds:{plan.device}", encoding="ascii")
    forbid_core_dumps()
    with ros_running():
        node = DriverNode(plan, Channel(host, timeout_s=0.05))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            node.trigger_configure()
            node.trigger_activate()
            while not (stopping.is_set() or node.error or node.host_is_gone):
                executor.spin_once(_STATUS_S)
        finally:
            node.close()
        # A fork ends without tidying up, and would leave the middleware's files in /dev/shm.
        destroy_last(node)
    if node.error and not isinstance(node.error, ReedsError | OSError):
        traceback.print_tb(node.error.__traceback__)
