"""One pass over a run, from starting the algorithms to telling the scorer how they ended."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace

import cv2

from reeds_ros.gpu.meter import Meter
from reeds_ros.gpu.nvdec import check_nvdec
from reeds_ros.gpu.pool import GpuPool
from reeds_ros.lending.protocol import Kind
from reeds_ros.log.messages import RADAR_SPOKES
from reeds_ros.replay.admission import admit
from reeds_ros.replay.array_feed import ArrayFeed, SpokeFeed
from reeds_ros.replay.borrower import FATAL, Borrower, Launcher
from reeds_ros.replay.camera_feed import CameraFeed
from reeds_ros.replay.feed import Feed, Taker
from reeds_ros.replay.models import ask_models
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.prompt_feed import PromptedCameraFeed, PromptFeed
from reeds_ros.replay.records import Beginning, Ending
from reeds_ros.replay.replies import InstanceError
from reeds_ros.replay.runner import MAX_ROUNDS, Runner, Stage
from reeds_ros.replay.scorer_link import ScorerLink
from reeds_ros.replay.seats import Input, Seat
from reeds_ros.tasks import PROMPT, ROLES, Delivery, Model, Outcome, Status

_MAX_LOOK_AHEAD = 8  # frames of each lent stream
_MAX_SPARE_BYTES = 4 << 30
_FEEDS = {
    Delivery.FRAME: CameraFeed,
    Delivery.CLOUD: ArrayFeed,
    Delivery.TURN: ArrayFeed,
    Delivery.MESSAGE: Feed,
}


class Pass(ABC):
    """A subclass says where the messages come from, and who waits for whom."""

    PACING: str

    def __init__(self, casting: Casting, launcher: Launcher, scorer: ScorerLink) -> None:
        self._casting = casting
        self._launcher = launcher
        self._scorer = scorer
        self._runner: Runner | None = None

    @abstractmethod
    def _play(self, feeds: Mapping[str, Feed], stage: Stage) -> dict[str, object]:
        """Sets `_runner` and runs it. Returns facts for the run's entry in the results."""

    def _queued_per_input(self) -> int:
        """How many slots an input can hold before they are lent to it."""
        return 0

    def share_done(self) -> float:
        start_ns, end_ns = self._casting.start_ns, self._casting.end_ns
        clock_ns = self._runner.clock_ns if self._runner else start_ns
        return min(1.0, (clock_ns - start_ns) / max(1, end_ns - start_ns))

    def run(self) -> None:
        cv2.setNumThreads(1)  # a conversion must stay on the core that its job holds
        casting, all_cores = self._casting, frozenset(os.sched_getaffinity(0))
        if casting.plan.nvdec:
            check_nvdec()
        admitted = admit(casting, self._launcher)
        borrowers = admitted.borrowers
        seats = [seat for borrower in borrowers for seat in borrower.seats]
        instances = [replace(seat.instance, pacing=self.PACING) for seat in seats]
        self._scorer.begin(Beginning(instances, [_step_roles(seat) for seat in seats]))

        feeds = self._feeds(borrowers)
        lent_streams = sum(type(feed) not in (Feed, PromptFeed) for feed in feeds.values())
        window = min(len(all_cores) + 2, _MAX_LOOK_AHEAD) * max(1, lent_streams)
        spare = _spare_rounds(feeds.values(), seats)
        with ExitStack() as pools, Meter({each: each.process.pids for each in borrowers}) as meter:
            for feed in feeds.values():
                feed.open_pools(window + spare + self._queued_per_input() * len(feed.takers))
                for pool in feed.pools:
                    pools.callback(pool.close)
            for borrower in borrowers:
                self._connect(borrower, feeds)
            span_ns = (casting.start_ns, casting.end_ns)
            played = self._play(feeds, Stage(borrowers, self._scorer, window, span_ns, spare))
        _fail_those_with_changed_frames(seats)
        models = {seat: model for each in borrowers for seat, model in ask_models(each).items()}
        # Only now, since a process that is shutting down would share a core with a timed step.
        for borrower in borrowers:
            borrower.channel.close()

        facts = {
            "frames_decoded": sum(feed.frames_decoded for feed in feeds.values()),
            "frames_unpaired": sum(map(_frames_unpaired, seats)),
            **_gpu_facts(feeds.values(), has_nvdec=casting.plan.nvdec),
            **played,
            "presets_left_out": admitted.presets_left_out,
            "start_s": casting.plan.start_s,
            "end_s": casting.plan.end_s,
        }
        self._scorer.process.pin(all_cores)
        outcomes = [
            _outcome(each, seat, models, meter) for each in borrowers for seat in each.seats
        ]
        self._scorer.finish(Ending(outcomes, facts))

    def _feeds(self, borrowers: list[Borrower]) -> dict[str, Feed]:
        takers: dict[str, list[Taker]] = defaultdict(list)
        for borrower in borrowers:
            for subscription in (
                each for seat in borrower.live_seats() for each in seat.subscriptions
            ):
                for each in subscription.inputs:
                    takers[each.topic].append(Taker(borrower, subscription, each))
        return {
            topic: self._kind_of_feed(topic, taking)(self._casting, topic, taking)
            for topic, taking in takers.items()
        }

    def _kind_of_feed(self, topic: str, takers: list[Taker]) -> type[Feed]:
        if any(taker.input.role == PROMPT for taker in takers):
            return PromptedCameraFeed if topic else PromptFeed
        if self._casting.run.streams[topic].type == RADAR_SPOKES:
            return SpokeFeed
        return _FEEDS[ROLES[takers[0].input.role].delivery]

    def _connect(self, borrower: Borrower, feeds: Mapping[str, Feed]) -> None:
        def describe(each: Input) -> dict[str, object]:
            pool = {"pool": borrower.share(each.pool, each.api)} if each.pool else {}
            return feeds[each.topic].describe(each) | pool

        if not borrower.alive:
            return
        try:
            borrower.note_memory()
            for seat in borrower.live_seats():
                subscriptions = [list(map(describe, each.inputs)) for each in seat.subscriptions]
                fields = {"instance": seat.number, "subscriptions": subscriptions}
                seat.next_timer_ns = max(borrower.ask(Kind.CONNECT, fields), self._casting.start_ns)
            borrower.channel.set_timeout(self._casting.plan.timeout_s)
            borrower.process.take_cpu_ns()
        except (*FATAL, InstanceError) as error:
            borrower.end(error, "while starting")


def _spare_rounds(feeds: Collection[Feed], seats: list[Seat]) -> int:
    """To decode later groups of frames meanwhile. A GPU's memory is too scarce for that."""
    is_on_gpu = any(each.api for seat in seats for each in seat.inputs)
    if is_on_gpu or not any(feed.has_groups for feed in feeds):
        return 0
    return min(MAX_ROUNDS, _MAX_SPARE_BYTES // max(feed.round_bytes for feed in feeds))


def _frames_unpaired(seat: Seat) -> int:
    still_waiting = sum(len(each.waiting) for each in seat.inputs)
    return still_waiting + sum(each.frames_unpaired for each in seat.subscriptions)


def _step_roles(seat: Seat) -> list[str]:
    """A role taken twice, as in two encodings, must not have its frames offered twice."""
    roles = [each.inputs[each.lead].role for each in seat.subscriptions]
    return [role if roles.index(role) == n else f"{role}.{n}" for n, role in enumerate(roles)]


def _gpu_pools(seat: Seat) -> list[GpuPool]:
    return [each.pool for each in seat.inputs if isinstance(each.pool, GpuPool)]


def _gpu_facts(feeds: Collection[Feed], *, has_nvdec: bool) -> dict[str, int]:
    pools = [pool for feed in feeds for pool in feed.pools if isinstance(pool, GpuPool)]
    facts = {"frames_uploaded": sum(pool.uploads for pool in pools)} if pools else {}
    if has_nvdec:
        decodings = (feed.nvdec for feed in feeds if isinstance(feed, CameraFeed))
        facts["frames_decoded_on_gpu"] = sum(each.frames_decoded for each in decodings if each)
    return facts


def _fail_those_with_changed_frames(seats: list[Seat]) -> None:
    """Nobody can tell who wrote, or who read it afterwards. One with copies harms only itself."""
    sharers: dict[GpuPool, list[Seat]] = defaultdict(list)
    for seat in seats:
        for pool in set(_gpu_pools(seat)):
            sharers[pool] += [seat] * pool.was_written_to
    for own in (each for each in sharers.values() if len(each) > 1):
        names = " or ".join(sorted({seat.instance.algorithm for seat in own}))
        for seat in own:
            seat.fail(Status.CRASHED, f"{names} wrote to a frame that they share on the GPU")


def _outcome(
    borrower: Borrower, seat: Seat, counted: Mapping[Seat, Model], meter: Meter
) -> Outcome:
    peak_bytes = borrower.process.peak_private_bytes
    peak_mb = None if peak_bytes is None else peak_bytes / 1e6
    model = counted.get(seat, borrower.declared_model)
    outcome = Outcome(seat.status, seat.reason, peak_mb, remarks=seat.remarks, model=model)
    names = {pool.gpu.name for pool in _gpu_pools(seat)} or meter.gpu_names[borrower]
    gpu, gpu_mb = ", ".join(sorted(names)) or None, meter.peak_bytes[borrower] / 1e6 or None
    return replace(outcome, gpu=gpu, peak_gpu_memory_mb=gpu_mb)
