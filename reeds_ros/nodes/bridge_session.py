"""One running unmodified node: connecting to it, stepping it, and ending it."""

import os
import signal
import time
from collections import Counter
from collections.abc import Sequence

from reeds_ros.errors import ReedsError, printable
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.lending.protocol import MAX_OUTPUT_BYTES, output_parts
from reeds_ros.log.header_stamps import header_stamp_ns
from reeds_ros.nodes.bridge_topics import OUTPUT_DEPTH, BridgeTopics
from reeds_ros.replay.borrower import describe_exit
from reeds_ros.replay.programs.connections import Connections, connections_among
from reeds_ros.replay.programs.keeper import Kept
from reeds_ros.replay.programs.ordinary import Copy
from reeds_ros.replay.programs.pace import Heard, Pace
from reeds_ros.replay.programs.ports import BLOCK_PORTS, Block
from reeds_ros.replay.replies import InstanceError
from reeds_ros.tasks import Status

_LOOK_S = 0.02
# How long a node may rest before a wrong type or QoS, or a missing topic, is its last word.
_CERTAIN_S, _LEAST_PATIENCE_S = 1.0, 3.0
# What is left of the lender's allowance is for the bridge's own start, and for settling.
_START_ALLOWANCE_S = 15.0
_TAIL_QUIET_S, _ANSWERED_TAIL_QUIET_S = 2.0, 0.2
_LAST_TIMERS_NS = 10**9
_SHUTDOWN_S = 3.0
_MEMORY_EVERY_S = 0.5
_CONNECTIONS_EVERY_S = 0.2
_CONNECTING_S = 8.0  # enough for a connection to prove sound or stuck
_STUCK = "Fast DDS left a connection between two ROS processes working only one way"


class StuckError(ReedsError):
    """No fault of the node's, and likely to pass if it is started again."""


class Session:
    """Its methods raise InstanceError when the node has failed."""

    def __init__(
        self, topics: BridgeTopics, kept: Kept, pace: Pace, timeout_s: float, *, is_paced: bool
    ) -> None:
        self.tree = kept.tree
        self.counts: Counter[str] = Counter()
        self._topics, self._kept, self._pace = topics, kept, pace
        self._timeout_s = timeout_s
        self._connected_pids: set[int] = set()
        self._outputs: list[bytes] = []
        self._output_bytes = 0
        self._frame_ns = self._answered_ns = -SAME_STAMP_NS - 1
        self._answer_arrived_ns: int | None = None
        self._stamps_ns: dict[int, int] = {}
        self._memory_due_s = 0.0
        self._is_paced, self._is_stopped = is_paced, False
        self._is_spinning = True
        self._frames_since_answer = 0
        self._has_published = False
        self._connections = Connections(is_complete=False, is_one_stuck=False)
        self._connections_due_s = 0.0

    def connect(self, block: Block) -> None:
        """May also raise StuckError."""
        deadline_s = time.monotonic() + self._timeout_s + _START_ALLOWANCE_S
        patience_s = max(_LEAST_PATIENCE_S, self._timeout_s / 10)
        rested_s = 0.0
        while problem := self._topics.connect():
            rested_s += self._rest()
            if problem.is_certain:
                patience_s = min(patience_s, rested_s + _CERTAIN_S)
            if rested_s > patience_s or time.monotonic() > deadline_s:
                reason = f"{problem.cause}; {self._topics.what_exists()}"
                if block.is_full():
                    reason += f"; a command can have only {BLOCK_PORTS - 1} ROS processes"
                elif not problem.is_certain:
                    reason += "; if it only starts slowly, raise --timeout"
                raise InstanceError(
                    Status.CRASHED if problem.is_certain else Status.TIMEOUT, reason
                )
        short_pids = self._topics.short_pids()
        self.tree.look()
        self._connected_pids = {pid for pid in self.tree.processes if pid & 0xFFFF in short_pids}
        self._await_readiness(patience_s, deadline_s)
        self._pace.settle(self._listen)
        self._hand_over()  # they answer nothing
        self._has_published = False
        self._pause()

    def step(
        self, subscription: int, clock_ns: int, copies: Sequence[Copy]
    ) -> tuple[int, int, list[bytes]]:
        """Returns the node's time, its CPU time, and its outputs, packed."""
        self._resume()
        self._topics.publish_clock(clock_ns)
        before_s = 0.0
        if self._topics.is_clock_followed() and not self._is_paced:
            # Or the timers that are now due would race with the input.
            before_s = self._pace.other_input(self._listen, 0.0)
        for frame in copies[0].frames:  # one at a time, so that they are there before their prompt
            for topic, data in frame.messages:
                self._topics.publish(topic, data)
            before_s += self._pace.other_input(self._listen, 0.0)
        stamp_ns = copies[0].stamp_ns
        period_s = abs(stamp_ns - self._stamps_ns.get(subscription, stamp_ns - 10**9)) / 1e9
        self._stamps_ns[subscription] = stamp_ns
        if subscription == 0:
            self._frame_ns, self._answer_arrived_ns = stamp_ns, None
            self._answered_ns = min(self._answered_ns, stamp_ns - SAME_STAMP_NS - 1)
            self.counts["offered"] += 1
            self._frames_since_answer += 1
        started_ns, own_ns = time.time_ns(), time.thread_time_ns()
        for topic, data in (message for copy in copies for message in copy.messages):
            self._topics.publish(topic, data)
        started_ns += time.thread_time_ns() - own_ns
        published_ns = time.time_ns()
        wait = self._pace.other_input if subscription else self._pace.frame
        duration_ns = published_ns - started_ns + round(1e9 * wait(self._listen, period_s))
        if subscription == 0 and self._answer_arrived_ns:
            duration_ns = self._answer_arrived_ns - started_ns
            self.counts["answered in their own step"] += 1
            if self._topics.is_causal:  # more candidates may be on their way, and must not be late
                self._pace.other_input(self._listen, _LOOK_S)
        self._pause()
        return self._bill(duration_ns + round(1e9 * before_s))

    def end(self, clock_ns: int) -> tuple[int, int, list[bytes]]:
        """Waits for the last answers, and takes those that a Ctrl-C brings out too."""
        self._resume()
        is_answered = self._answered_ns >= self._frame_ns - SAME_STAMP_NS
        self._topics.publish_clock(clock_ns + _LAST_TIMERS_NS)
        quiet_s = _ANSWERED_TAIL_QUIET_S if is_answered else _TAIL_QUIET_S
        busy_s = self._pace.drain(self._listen, quiet_s, self._timeout_s / 2)
        self.tree.note_memory()
        cpu_ns = self.tree.take_cpu_ns()
        self._look_at_connections()
        self.tree.send_signal(signal.SIGINT)
        deadline_s = time.monotonic() + min(_SHUTDOWN_S, self._timeout_s / 4)
        while not self._kept.ending(_LOOK_S) and time.monotonic() < deadline_s:
            self._take_outputs()
        time.sleep(_LOOK_S)  # for what is on its way
        self._take_outputs()
        self._check_reached()
        self.counts["steps ended by the deadline"] = self._pace.steps_cut
        return round(busy_s * 1e9), cpu_ns, self._hand_over()

    def remarks(self) -> dict[str, str]:
        """For the results: what a score alone would not tell."""
        found = {}
        if not self._is_paced and (doubts := self._pace.doubts()):
            found["unsure_steps"] = f"the node may have dropped frames from its queue ({doubts})"
        if self._connections.is_one_stuck:  # the graver doubt
            found["unsure_steps"] = f"{_STUCK}, so messages may be lost; evaluate it again"
        silent, offered = self._frames_since_answer, self.counts["offered"]
        if 2 * silent > offered:
            found["silence"] = (
                f"no answer came on {self._topics.output_topic} during the last {silent} of its "
                f"{offered} frames" + "; it did not spin when they began" * (not self._is_spinning)
            )
        return found

    def _await_readiness(self, patience_s: float, deadline_s: float) -> None:
        """Some nodes never spin, and some processes never connect, and yet they work."""
        rested_s, warn = 0.0, self._topics.get_logger().warning
        self._look_at_connections()
        while not (self._topics.is_spinning() and self._connections.is_complete):
            rested_s += self._rest()
            least_s = 0 if self._connections.is_complete else _CONNECTING_S
            if rested_s > max(patience_s, least_s) or time.monotonic() > deadline_s:
                self._is_spinning = self._topics.is_spinning()
                if self._is_spinning:
                    warn("not all of the command's ROS processes have connected to each other")
                else:
                    warn("the node has subscribed, but does not spin yet")
                return

    def _check_reached(self) -> None:
        """An empty score must not be blamed on a node that may have been given nothing."""
        if self._has_published:
            return
        silence = f"nothing came on {self._topics.output_topic}"
        if self._connections.is_one_stuck:
            raise InstanceError(Status.CRASHED, f"{silence}, and {_STUCK}; evaluate it again")
        if not self._is_spinning:
            cause = "it did not spin when its inputs began, or no message reaches it"
            advice = "if it only starts slowly, raise --timeout"
            raise InstanceError(Status.TIMEOUT, f"{silence}: {cause}; {advice}")

    def _look_at_connections(self) -> None:
        self._connections = connections_among([os.getpid(), *self.tree.processes])
        self._connections_due_s = time.monotonic() + _CONNECTIONS_EVERY_S

    def _rest(self) -> float:
        """Waits a moment, and returns how much of it the node spent without running."""
        time.sleep(_LOOK_S)
        self._check_alive()
        if time.monotonic() > self._connections_due_s:
            self._look_at_connections()
        if self._connections.is_one_stuck:
            raise StuckError(_STUCK)
        return 0.0 if self.tree.places() is None else _LOOK_S

    def _pause(self) -> None:
        """A node that never rests would take its core from the steps of others."""
        if self._pace.restless and not self._is_paced:
            self.tree.send_signal(signal.SIGSTOP)
            self._is_stopped = True

    def _resume(self) -> None:
        self.tree.pin(frozenset(os.sched_getaffinity(0)))  # the lender pins this process
        if self._is_stopped:
            self.tree.send_signal(signal.SIGCONT)
            self._is_stopped = False

    def _bill(self, duration_ns: int) -> tuple[int, int, list[bytes]]:
        if time.monotonic() > self._memory_due_s:
            self.tree.note_memory()
            self._memory_due_s = time.monotonic() + _MEMORY_EVERY_S
        return max(0, duration_ns), self.tree.take_cpu_ns(), self._hand_over()

    def _hand_over(self) -> list[bytes]:
        outputs, self._outputs, self._output_bytes = self._outputs, [], 0
        return outputs

    def _listen(self) -> Heard:
        heard = self._take_outputs()
        self._check_alive()
        return heard

    def _take_outputs(self) -> Heard:
        """Only an answer to a later frame than any before is news: a timer may repeat the last."""
        heard, taken = Heard.NOTHING, 0
        for data, arrived_ns in self._topics.take_outputs():
            taken += 1
            self._has_published = True
            self._outputs += (parts := output_parts(self._topics.output_type, data))
            self._output_bytes += sum(map(len, parts))
            if self._output_bytes > MAX_OUTPUT_BYTES:
                reason = f"one step published over {MAX_OUTPUT_BYTES >> 20} MiB"
                raise InstanceError(Status.INVALID_OUTPUT, reason)
            stamp_ns = header_stamp_ns(data) or self._frame_ns
            if self._answered_ns < stamp_ns <= self._frame_ns + SAME_STAMP_NS:
                self._answered_ns, heard = stamp_ns, Heard.LATE_ANSWER
                self._frames_since_answer = 0
                if stamp_ns >= self._frame_ns - SAME_STAMP_NS:
                    self._answer_arrived_ns, heard = arrived_ns, Heard.ANSWER
        if taken == OUTPUT_DEPTH:
            self.counts["overflows of the queue of outputs"] += 1
        return heard

    def _check_alive(self) -> None:
        is_one_gone = not self._connected_pids <= self.tree.processes.keys()
        if ending := self._kept.ending(_CERTAIN_S if is_one_gone else 0):
            exit_code, line = ending
            said = f", after printing: {printable(line)}" if line else ""
            raise InstanceError(Status.CRASHED, f"its command {describe_exit(exit_code)}{said}")
        if is_one_gone:
            raise InstanceError(Status.CRASHED, "the process of one of its nodes has ended")
