"""A host's recorder node: it records a run, or stands by for orders, and says how that goes."""

import time
from collections.abc import Callable
from pathlib import Path

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from reeds_ros.drivers.rig import Rig
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.log.messages import TF_STATIC_TOPIC
from reeds_ros.nodes.context import host_namespace, ros_running
from reeds_ros.nodes.services import offer
from reeds_ros.recording import health
from reeds_ros.recording.driver_process import prepare_processes
from reeds_ros.recording.health import HostState, Level, Report
from reeds_ros.recording.host_recording import HostRecording, Outcome, check_run_id
from reeds_ros.srv import AddMark, StartRecording

_DRIVER_MAIN = "reeds_ros.nodes.driver:run_driver"
_TEND_S = 0.1
_REPORT_S = 1.0
# For the answer to a stop, and the last diagnostics, to leave before the process ends.
_LINGER_S = 0.5

Watcher = Callable[[list[Report]], None]


class RecorderNode(Node):  # type: ignore[misc]
    """With a `runs` folder it stands by: it starts when asked, or when another host records."""

    def __init__(
        self,
        rig: Rig,
        host: str,
        runs: Path | None,
        on_reports: Watcher,
        on_end: Callable[[Outcome], None],
    ) -> None:
        super().__init__("recorder", namespace=host_namespace(host), start_parameter_services=False)
        self.recording: HostRecording | None = None
        self._rig, self._host, self._runs = rig, host, runs
        self._on_reports, self._on_end = on_reports, on_end
        self._left: set[str] = set()  # runs not to be drawn into by another host
        self._fault: str | None = None
        self._diagnostics = self.create_publisher(DiagnosticArray, health.DIAGNOSTICS_TOPIC, 10)
        self.create_subscription(
            DiagnosticArray, health.DIAGNOSTICS_TOPIC, self._hear_others, 50, raw=True
        )
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        transforms = self.create_publisher(TFMessage, TF_STATIC_TOPIC, latched)
        transforms.publish(rig.calibration().tf_static(time.time_ns()))
        offer(self, StartRecording, "start", self._on_start)
        offer(self, Trigger, "stop", self._on_stop)
        offer(self, AddMark, "mark", self._on_mark)
        self.create_timer(_TEND_S, self._tend)
        self.create_timer(_REPORT_S, self._report)

    def start(self, run: Path, *, resume: bool) -> None:
        self._left.add(run.name)
        self.recording = HostRecording(self._rig, self._host, run, _DRIVER_MAIN, resume=resume)
        self._fault = None

    def stop(self, reason: str | None = None) -> Outcome | None:
        if not (recording := self.recording):
            return None
        self._report(reason)
        self.recording = None
        outcome = recording.stop(reason)
        self._fault = "; ".join(outcome.faults) or None
        self._on_end(outcome)
        self._report()
        return outcome

    def _on_start(self, request: StartRecording.Request) -> str:
        check_run_id(request.run)
        if self.recording and self.recording.run_id != request.run:
            raise UsageError(f"is recording {self.recording.run_id}; stop that first")
        if not self.recording:
            if not self._runs:
                raise UsageError("does not stand by")
            self.start(self._runs / request.run, resume=request.resume)
        return f"records {request.run}"

    def _on_stop(self, _: Trigger.Request) -> str:
        if not (outcome := self.stop()):
            return "was not recording"
        if outcome.faults:
            raise ReedsError(f"stopped {outcome.run}, but {self._fault}")
        return f"stopped {outcome.run}"

    def _on_mark(self, request: AddMark.Request) -> str:
        if not self.recording:
            raise UsageError("is not recording")
        self.recording.mark(request.scene, request.phase, request.note)
        self._report()
        return f"marked {self.recording.run_id}"

    def _hear_others(self, data: bytes) -> None:
        for report in health.reports_in(data, self._rig.name):
            values = report.values
            if report.host == self._host or values.get("state") != HostState.RECORDING:
                continue
            run_id = values.get("run", "")
            if self._runs and not self.recording and run_id not in self._left:
                try:
                    check_run_id(run_id)
                    self.start(self._runs / run_id, resume=True)
                except (ReedsError, OSError) as error:
                    self._fault = f"cannot join {report.host}: {error}"
            if self.recording and self.recording.run_id == run_id:
                self.recording.marks.follow(values)

    def _tend(self) -> None:
        if self.recording and (reason := self.recording.tend()):
            self.stop(reason)

    def _report(self, stopping_for: str | None = None) -> None:
        if self.recording:
            reports = self.recording.reports(stopping_for)
        else:
            state = HostState.STANDING_BY if self._runs else HostState.STOPPED
            level = Level.ERROR if self._fault else Level.OK
            reports = [Report(self._host, "", level, self._fault or state, {"state": state})]
        data = health.diagnostics(reports, self._rig.name, stamp_ns := time.time_ns())
        if self.recording:
            self.recording.store_diagnostics(stamp_ns, data)
        self._diagnostics.publish(data)
        self._on_reports(reports)


def record(
    rig: Rig,
    host: str,
    path: Path,
    *,
    standby: bool,
    resume: bool,
    seconds: float | None,
    is_stopping: Callable[[], bool],
    on_reports: Watcher,
    on_end: Callable[[Outcome], None],
) -> None:
    """`path` is the run, or with `standby` the folder of runs.

    The `seconds` count from when every driver has tried its device. The callbacks must not block.
    """
    prepare_processes(_DRIVER_MAIN, rig, host, at_once=standby)
    with ros_running():
        node = RecorderNode(rig, host, path if standby else None, on_reports, on_end)
        executor, end_s = SingleThreadedExecutor(), None
        executor.add_node(node)
        try:
            if not standby:
                node.start(path, resume=resume)
            while (standby or node.recording) and not is_stopping():
                executor.spin_once(_TEND_S)
                if seconds and not end_s and node.recording and node.recording.has_started:
                    end_s = time.monotonic() + seconds
                if end_s and time.monotonic() >= end_s:
                    break
        finally:
            node.stop()
        time.sleep(_LINGER_S)
