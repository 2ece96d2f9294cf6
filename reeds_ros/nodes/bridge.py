"""A bridge: borrows for one instance of an unmodified node, and gives it ordinary messages.

Started as `python -m reeds_ros.nodes.bridge PARENT_PID SOCKET_FD FILE SETTINGS_JSON`.
"""

import gc
import json
import os
import shlex
import sys
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.lending import protocol
from reeds_ros.lending.channel import PATIENCE_S, Channel, ClosedError, Envelope
from reeds_ros.lending.confinement import end_with_parent, forbid_core_dumps
from reeds_ros.lending.middleware import stop_discovery
from reeds_ros.lending.pool import BorrowedPool
from reeds_ros.lending.protocol import Kind
from reeds_ros.log.messages import TF_STATIC_TOPIC
from reeds_ros.nodes.bridge_session import Session, StuckError
from reeds_ros.nodes.bridge_topics import BridgeTopics
from reeds_ros.nodes.context import ros_running
from reeds_ros.replay.programs.bridged import AGAIN, COST, COST_BODY, MOST_STARTS, REMARK, START
from reeds_ros.replay.programs.command import wrapped
from reeds_ros.replay.programs.description import UnmodifiedNode, read_program
from reeds_ros.replay.programs.keeper import Kept
from reeds_ros.replay.programs.ordinary import Copier
from reeds_ros.replay.programs.pace import Pace
from reeds_ros.replay.programs.ports import BLOCK_PORTS, Block, leased_block
from reeds_ros.replay.programs.preparation import prepare_environment, prepare_words
from reeds_ros.replay.replies import InstanceError
from reeds_ros.tasks import Status, StepKind

_PACED_QUIET_S = 0.01  # a player does not wait, so a longer wait would cost the node frames


class Bridge:
    """`settings` are those that `launch_of` gives it."""

    _session: Session

    def __init__(self, channel: Channel, path: Path, settings: dict[str, Any]) -> None:
        within = Path(settings["within"]) if settings["within"] else None
        described = read_program(path, settings["parameters"], within)
        if not isinstance(described, UnmodifiedNode):
            raise UsageError(f"{path} has changed since the evaluation began")
        self._channel, self._path, self._settings = channel, path, settings
        self._described = described
        self._cores = min(described.cores, len(os.sched_getaffinity(0)))
        self._welcome: dict[str, Any] = {}
        self._label = ""
        self._pools: dict[int, BorrowedPool] = {}
        self._copiers: list[list[Copier]] = []
        self._running = ExitStack()

    def serve(self) -> None:
        hello = {"version": protocol.VERSION, "task": self._described.task, "cores": self._cores}
        hello["declared"] = self._described.declared
        self._channel.send(Kind.HELLO, json.dumps(hello).encode())
        with self._running:
            while True:
                if (request := self._channel.receive()).kind == Kind.STEP:
                    self._channel.send_parts(Kind.DONE, self._step(request.body))
                else:
                    self._channel.send(*self._answer(request))

    def _answer(self, request: Envelope) -> tuple[Kind, bytes]:
        if request.kind == Kind.TOUCH:  # the copying is not timed
            return Kind.DONE, protocol.IDLE
        fields = json.loads(request.body)
        if request.kind == Kind.CREATE:
            self._label = f"[{fields['preset']}] " if fields["preset"] else ""
            requests = [
                {"roles": roles, "encoding": self._described.inputs[roles[0]].encoding}
                for roles in self._described.subscriptions()
            ]
            return Kind.CREATED, json.dumps({"subscriptions": requests}).encode()
        if request.kind == Kind.WELCOME:
            self._welcome = fields
        elif request.kind == START:
            self._start(fields)
        elif request.kind == Kind.POOL:
            self._pools[fields["pool"]] = BorrowedPool(request.fds[0], fields["slot_bytes"])
        elif request.kind == Kind.CONNECT:
            self._connect(fields["subscriptions"])
        return Kind.DONE, protocol.IDLE

    def _start(self, fields: dict[str, Any]) -> None:
        timeout_s = self._settings["timeout_s"]
        deadline_s = self._described.deadline_s or timeout_s / 2
        if deadline_s > timeout_s / 2:
            raise UsageError(f"its deadline_s needs a --timeout of at least {2 * deadline_s:g}")
        # One block for all starts, as Fast DDS reads a process's profile only once.
        block = self._running.enter_context(leased_block())
        apart = block.settings(self._new_folder(self._running))
        for name, value in apart.items():
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})
        for start in range(1, MOST_STARTS + 1):
            with ExitStack() as attempt:
                try:
                    self._start_node(attempt, fields, block, apart, deadline_s)
                except StuckError as error:
                    if start == MOST_STARTS:
                        reason = f"{error}, in each of {start} starts"
                        raise InstanceError(Status.CRASHED, reason) from None
                    self._say(f"{error}, so it is started again")
                    self._channel.send(AGAIN)
                else:
                    self._running.push(attempt.pop_all())
                    return

    def _start_node(
        self,
        stack: ExitStack,
        fields: dict[str, Any],
        block: Block,
        apart: dict[str, str | None],
        deadline_s: float,
    ) -> None:
        described, enter, folder = self._described, stack.enter_context, self._new_folder(stack)
        cameras = {role: Camera(**camera) for role, camera in fields["cameras"].items()}
        rate_hz = fields["rate_hz"] or round(1e9 / (fields["period_ns"] or 1e9), 3)
        words = prepare_words(described, self._settings["parameters"], cameras, rate_hz, folder)
        environment = prepare_environment(self._cores, folder)

        enter(ros_running())
        topics = BridgeTopics(described)
        stack.callback(topics.destroy_node)
        stack.callback(stop_discovery)
        topics.publish(TF_STATIC_TOPIC, bytes.fromhex(self._welcome["tf_static"]))
        topics.publish_clock(self._welcome["start_ns"])

        self._say(f"starting {shlex.join(words)}")
        words = [*self._settings["enter"], *wrapped(words, described.setup, apart)]
        kept = enter(
            closing(Kept(words, self._path.parent, environment, self._label, block.lease_fd))
        )
        is_paced = self._settings["is_paced"]
        quiet_s = _PACED_QUIET_S if is_paced else described.quiet_s
        pace = Pace(kept.tree.places, deadline_s, quiet_s, is_paced=is_paced)
        self._session = Session(topics, kept, pace, self._settings["timeout_s"], is_paced=is_paced)
        self._session.connect(block)
        if block.is_full():
            self._say(f"only the first {BLOCK_PORTS - 1} of its ROS processes can connect")
        for topic in topics.unfed_topics():
            self._say(f"it subscribes to {topic}, where nothing will arrive")

    def _new_folder(self, stack: ExitStack) -> Path:
        folder = TemporaryDirectory(dir=self._settings["folder"], ignore_cleanup_errors=True)
        return Path(stack.enter_context(folder))

    def _connect(self, subscriptions: list[list[dict[str, Any]]]) -> None:
        numbers, info_topics = count(), self._described.info_topics()

        def copier(description: dict[str, Any]) -> Copier:
            role, pool = description["role"], self._pools.get(description.get("pool", -1))
            entry = self._described.inputs[role]
            topics = entry.topic, info_topics.get(role), entry.frames
            return Copier(next(numbers), description, pool, *topics)

        self._copiers = [list(map(copier, descriptions)) for descriptions in subscriptions]
        self._session.tree.take_cpu_ns()

    def _step(self, body: bytes) -> list[bytes]:
        _, kind, subscription, clock_ns = protocol.STEP.unpack_from(body)
        session, copies, start = self._session, [], protocol.STEP.size
        if kind == StepKind.INPUT:
            for copier in self._copiers[subscription]:
                copy, start = copier.copy(body, start)
                copies.append(copy)
            duration_ns, cpu_ns, outputs = session.step(subscription, clock_ns, copies)
        else:
            duration_ns, cpu_ns, outputs = session.end(clock_ns)
            self._running.close()
            self._channel.send(REMARK, json.dumps(session.remarks()).encode())
            self._say(", ".join(f"{number} {what}" for what, number in session.counts.items()))
        self._channel.send(COST, COST_BODY.pack(duration_ns, cpu_ns, session.tree.peak_bytes))
        releases = [each for copy in copies for each in copy.releases]
        return [protocol.DONE.pack(protocol.NO_TIMER, len(releases)), *releases, *outputs]

    def _say(self, text: str) -> None:
        sys.stdout.write(f"{self._label}[reeds] {text}\n")


def main(parent_pid: str, socket_fd: str, path: str, settings: str) -> None:
    end_with_parent(int(parent_pid))
    forbid_core_dumps()  # which also keeps the node from tracing it, and so from timing itself
    gc.freeze()  # as in run_as_child
    channel = Channel.from_fd(int(socket_fd), PATIENCE_S)
    with suppress(ClosedError):
        try:
            Bridge(channel, Path(path), json.loads(settings)).serve()
        except ClosedError:
            return
        except (ReedsError, OSError) as error:
            status = error.status if isinstance(error, InstanceError) else Status.CRASHED
            failed = {"status": status, "reason": str(error)[:1900]}
            channel.send(Kind.FAILED, json.dumps(failed).encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
