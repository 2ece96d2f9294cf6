"""The node of `reeds rig`, which gives orders to all hosts and listens to their diagnostics."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from std_srvs.srv import Trigger

from reeds_ros.drivers.rig import Rig
from reeds_ros.nodes.context import host_namespace, ros_running
from reeds_ros.recording import health
from reeds_ros.recording.health import HostState, Level, Report
from reeds_ros.recording.recorder import CLOSING_S
from reeds_ros.srv import AddMark, StartRecording

_STALE_S = 5.0
_SILENT = "does not answer"


@dataclass(frozen=True)
class Answer:
    host: str
    success: bool
    message: str


class ConsoleNode(Node):  # type: ignore[misc]
    """`timeout_s` is how long a host may take to be found."""

    def __init__(self, rig: Rig, timeout_s: float) -> None:
        super().__init__(f"rig_console_{os.getpid()}", start_parameter_services=False)
        self._rig, self._timeout_s = rig, timeout_s
        self._heard: dict[str, tuple[float, list[Report]]] = {}
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)
        self.create_subscription(
            DiagnosticArray, health.DIAGNOSTICS_TOPIC, self._hear, 50, raw=True
        )

    def start(self, run_id: str, *, resume: bool) -> list[Answer]:
        request = StartRecording.Request(run=run_id, resume=resume)
        return self._ask(list(self._rig.hosts), StartRecording, "start", request)

    def stop(self) -> list[Answer]:
        return self._ask(list(self._rig.hosts), Trigger, "stop", Trigger.Request())

    def mark(self, scene: str, phase: str, note: str) -> list[Answer]:
        """Asks one host, the first found recording, so that the run holds the mark once."""
        self.wait(self._timeout_s, lambda: bool(self._recording()))
        request = AddMark.Request(scene=scene, phase=phase, note=note)
        if hosts := self._recording():
            return self._ask(hosts[:1], AddMark, "mark", request)
        return [
            Answer(host, False, "is not recording" if host in self._heard else _SILENT)
            for host in self._rig.hosts
        ]

    def find_hosts(self) -> None:
        self.wait(self._timeout_s, lambda: self._heard.keys() >= self._rig.hosts.keys())

    def reports(self) -> list[Report]:
        reports = []
        for host in self._rig.hosts:
            heard_s, heard = self._heard.get(host, (0.0, []))
            fresh = heard and time.monotonic() - heard_s < _STALE_S
            reports += heard if fresh else [Report(host, "", Level.STALE, _SILENT)]
        return health.compared(reports)

    def wait(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        deadline_s = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline_s:
            self._spinner.spin_once(0.05)

    def _recording(self) -> list[str]:
        return [r.host for r in self.reports() if r.values.get("state") == HostState.RECORDING]

    def _hear(self, data: bytes) -> None:
        reports = health.reports_in(data, self._rig.name)
        if reports and reports[0].host in self._rig.hosts:
            self._heard[reports[0].host] = time.monotonic(), reports

    def _ask(self, hosts: Sequence[str], kind: type, service: str, request: object) -> list[Answer]:
        clients = {
            host: self.create_client(kind, f"{host_namespace(host)}/{service}") for host in hosts
        }
        calls: dict[str, Any] = {}

        def all_called() -> bool:
            # Its diagnostics show that it is this rig's, and has found us in turn.
            for host in (clients.keys() & self._heard.keys()) - calls.keys():
                if clients[host].service_is_ready():
                    calls[host] = clients[host].call_async(request)
            return len(calls) == len(clients)

        self.wait(self._timeout_s, all_called)
        patience_s = self._timeout_s + (2 * CLOSING_S if kind is Trigger else 0)
        self.wait(patience_s, lambda: all(call.done() for call in calls.values()))
        results = {host: call.result() for host, call in calls.items() if call.done()}
        return [
            Answer(host, result.success, result.message)
            if (result := results.get(host))
            else Answer(host, False, _SILENT)
            for host in hosts
        ]


@contextmanager
def console(rig: Rig, timeout_s: float) -> Iterator[ConsoleNode]:
    # Shared memory does not pass between users, and a recorder usually has a user of its own.
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    with ros_running():
        yield ConsoleNode(rig, timeout_s)
