"""Starts the algorithms' processes, and learns what each instance takes."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field

from reeds_ros.errors import DataError, UsageError
from reeds_ros.lending.channel import ProtocolError
from reeds_ros.lending.protocol import MAX_SUBSCRIPTIONS, VERSION, Kind
from reeds_ros.presets import Preset
from reeds_ros.presets.pixels import Form, OnGpu
from reeds_ros.presets.ticks import pairing_tolerance_ns
from reeds_ros.replay.borrower import FATAL, Borrower, Launcher
from reeds_ros.replay.boxed import Budget
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.programs.bridged import BridgeBorrower
from reeds_ros.replay.replies import LACKS_INPUT, GpuRequest, InstanceError
from reeds_ros.replay.seats import Input, Seat
from reeds_ros.tasks import PROMPT, ROLES, Delivery, Instance, Status, Task, find_task
from reeds_ros.tasks.declared import split_declared
from reeds_ros.tasks.roles import delivery_of, lends_frames

# Importing and loading weights may take this much longer than a step.
START_ALLOWANCE_S = 30.0
_STARTING = "while starting"


class _Hello(BaseModel):
    version: int
    task: str
    cores: int = Field(default=1, ge=1)
    declared: dict[str, object] = {}
    describes: bool = False


class _Request(GpuRequest):
    roles: Annotated[list[str], Field(min_length=1, max_length=len(ROLES))]
    encoding: str = "mono8"


class _Created(BaseModel):
    subscriptions: list[_Request]


@dataclass
class Admitted:
    """Every instance has a seat with some borrower, even if it failed to start."""

    borrowers: list[Borrower] = field(default_factory=list)
    presets_left_out: dict[str, str] = field(default_factory=dict)


def admit(casting: Casting, launcher: Launcher) -> Admitted:
    admission = _Admission(casting, launcher)
    # More at once would only slow each other toward their deadlines.
    with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as threads:
        firsts = list(threads.map(admission.first_process, range(len(casting.plan.algorithms))))
        rests = [[threads.submit(start) for start in starts] for _, starts in firsts]
        borrowers = [
            borrower
            for (first, _), rest in zip(firsts, rests, strict=True)
            for borrower in (first, *(future.result() for future in rest))
        ]
        bridges = [each for each in borrowers if isinstance(each, BridgeBorrower)]
        list(threads.map(lambda bridge: bridge.start_node(casting), bridges))
    for index, seat in enumerate(seat for each in borrowers for seat in each.seats):
        seat.index = index
    return Admitted(borrowers, dict(sorted(admission.left_out.items())))


class _Admission:
    def __init__(self, casting: Casting, launcher: Launcher) -> None:
        self._casting = casting
        self._plan = casting.plan
        self._launcher = launcher
        self._welcome = {
            "version": VERSION,
            "start_ns": casting.start_ns,
            "tf_static": casting.pair.rig.tf_static().hex(),
        }
        self.left_out: dict[str, str] = {}

    def first_process(self, algorithm: int) -> tuple[Borrower, list[Callable[[], Borrower]]]:
        """Also returns what starts the processes of its other instances, if they are isolated.

        Presets follow from an algorithm's cameras, which only a node can tell, and a node needs a
        preset. So the first is made on a guess, and made again in the rare case that it was wrong.
        """
        cameras, presets = self._guess()
        borrower = self._launch(algorithm, presets)
        if not self._greet(borrower):
            return borrower, []
        is_alone = self._plan.isolate or isinstance(borrower, BridgeBorrower)
        greeted, count = borrower.seats[0].instance, 1 if is_alone else None
        try:
            if not (probe := self._probe(borrower, presets, cameras)):
                return borrower, []
            made_for, requests = (probe[0], cameras), probe[1]
            cameras = self._cameras_of(find_task(greeted.task or ""), requests)
            presets, cameras = self._presets_for(cameras, requests), cameras[:1]
            borrower.seats = _seats(greeted, presets[:count])
            is_made = not cameras or made_for == (presets[0], cameras)
            self._make_instances(borrower, presets, cameras, requests if is_made else None)
        except UsageError as error:
            borrower.end(error, _STARTING)
        except FATAL as error:
            borrower.seats = borrower.seats[:count]
            borrower.end(error, _STARTING)
        others = presets[len(borrower.seats) :]
        return borrower, [partial(self._isolated, algorithm, each, cameras) for each in others]

    def _isolated(self, algorithm: int, preset: Preset | None, cameras: list[str]) -> Borrower:
        borrower = self._launch(algorithm, [preset])
        try:
            if self._greet(borrower):
                self._make_instances(borrower, [preset], cameras)
        except FATAL as error:
            borrower.end(error, _STARTING)
        return borrower

    def _guess(self) -> tuple[list[str], list[Preset | None]]:
        for topic in self._casting.cameras:
            with suppress(DataError):  # it is raised again if an algorithm does take this camera
                whys = self._casting.presets([topic])
                if not all(whys.values()):
                    return [topic], [preset for preset, why in whys.items() if not why]
        return [], [None]

    def _probe(
        self, borrower: Borrower, presets: list[Preset | None], cameras: list[str]
    ) -> tuple[Preset | None, list[_Request]] | None:
        """Makes instance 0 at the first of the presets that its constructor accepts."""
        for seat, preset in zip(borrower.seats, presets, strict=True):
            try:
                return preset, self._create(borrower, replace(seat, number=0), preset, cameras)
            except InstanceError as error:
                seat.fail(error.status, f"{error} ({_STARTING})")
        return None

    def _make_instances(
        self,
        borrower: Borrower,
        presets: list[Preset | None],
        cameras: list[str],
        made: list[_Request] | None = None,
    ) -> None:
        """`made` are the requests of instance 0, if that exists already."""
        for seat, preset in zip(borrower.seats, presets, strict=False):
            try:
                requests = made or self._create(borrower, seat, preset, cameras)
                self._seat(seat, preset, requests, borrower.private_name)
            except (InstanceError, UsageError) as error:
                seat.fail(Status.CRASHED, f"{error} ({_STARTING})")
            made = None

    def _launch(self, algorithm: int, presets: list[Preset | None]) -> Borrower:
        planned = self._plan.algorithms[algorithm]
        kind = BridgeBorrower if planned.transport == "copy" else Borrower
        task, budget = None, None
        if planned.boxed and (task := planned.task):
            budget = Budget(planned.boxed.limits, task, self._casting.start_ns)
        borrower = kind(self._launcher, algorithm, self._plan.timeout_s + START_ALLOWANCE_S, budget)
        instance = Instance(planned.name, task, None, planned.parameters)
        instance = replace(instance, transport=planned.transport, options=planned.options)
        # A submission is ranked with others that have been rescored.
        borrower.seats = _seats(replace(instance, on_seconds_only=bool(planned.boxed)), presets)
        return borrower

    def _greet(self, borrower: Borrower) -> bool:
        """False if the process has failed, as it would at any preset."""
        try:
            hello = borrower.expect(Kind.HELLO, _Hello)
            if hello.version != VERSION:
                raise ProtocolError(f"it speaks loan protocol {hello.version}, not {VERSION}")
            if (task := borrower.seats[0].instance.task) and task != hello.task:
                raise UsageError(f"it is for {hello.task!r:.60}, but was submitted for {task}")
            borrower.cores = min(hello.cores, len(os.sched_getaffinity(0)))
            for seat in borrower.seats:
                seat.instance = replace(seat.instance, task=find_task(hello.task).name)
            borrower.declared_model, options = split_declared(hello.declared)
            borrower.describes = hello.describes
            for seat in borrower.seats:
                seat.instance = replace(seat.instance, declared_options=options)
            borrower.ask(Kind.WELCOME, self._welcome)
        except (*FATAL, InstanceError, UsageError) as error:
            borrower.end(error, _STARTING)
        return borrower.alive

    def _create(
        self, borrower: Borrower, seat: Seat, preset: Preset | None, cameras: list[str]
    ) -> list[_Request]:
        if preset:
            preset = preset.for_camera(*self._casting.size(cameras[0]))
        fields = {
            "instance": seat.number,
            "preset": str(preset) if preset else None,
            "size": (preset.width, preset.height) if preset else None,
            "parameters": seat.instance.parameters,
        }
        borrower.tell(Kind.CREATE, fields)
        requests = borrower.expect(Kind.CREATED, _Created).subscriptions
        if not requests:
            raise UsageError("it has no input: call create_loaned_subscription in its constructor")
        _check_requests(task := find_task(seat.instance.task or ""), requests)
        if task.causal and self._plan.from_topics:
            raise UsageError(
                f"{task.name} cannot be evaluated with --from-topics: a player sends what comes "
                "after a prompt without waiting for its answer"
            )
        return requests

    def _topic(self, task: Task, role: str) -> str:
        if role == PROMPT and not lends_frames(task.name, role):
            return ""
        try:
            return self._casting.topic("camera" if role == PROMPT else role)
        except UsageError as error:
            raise UsageError(f"{LACKS_INPUT}: {error}") from None

    def _cameras_of(self, task: Task, requests: list[_Request]) -> list[str]:
        """The scored one is first."""
        roles = [role for request in requests for role in request.roles]
        roles.sort(key=lambda role: role != task.needs)
        return [self._topic(task, role) for role in roles if lends_frames(task.name, role)]

    def _presets_for(self, cameras: list[str], requests: list[_Request]) -> list[Preset | None]:
        if not cameras:
            return [None]
        raw_bayer = any(request.encoding.startswith("bayer") for request in requests)
        whys = self._casting.presets(cameras, raw_bayer=raw_bayer)
        self.left_out.update({str(preset): why for preset, why in whys.items() if why})
        if all(whys.values()):
            raise UsageError(f"it can run at none of the presets: {next(iter(whys.values()))}")
        return [preset for preset, why in whys.items() if not why]

    def _seat(
        self, seat: Seat, preset: Preset | None, requests: list[_Request], owner: int | None
    ) -> None:
        casting, task = self._casting, find_task(seat.instance.task or "")
        for request in requests:
            inputs = [self._input(task, role, preset, request.encoding) for role in request.roles]
            for each in inputs if request.gpu else ():
                assert each.form is not None
                if owner is not None:
                    _check_given(request.gpu, self._plan.given_gpus.get(seat.instance.algorithm))
                each.form = each.form._replace(gpu=OnGpu(request.usable_gpu(), owner))
                each.api = request.api
            periods_ns = [self._period_ns(each) or 10**9 for each in inputs]
            seat.subscribe(inputs, pairing_tolerance_ns(periods_ns))
        scored = min(seat.inputs, key=lambda each: (each.role != task.needs, not each.form))
        for subscription in seat.subscriptions:
            if scored in subscription.inputs:
                subscription.lead = subscription.inputs.index(scored)
        seat.rate_hz = preset.rate_hz if preset else None
        seat.bars_look_ahead = task.causal and any(map(_is_lent, seat.inputs))
        period_ns = self._period_ns(scored)
        if seat.rate_hz and scored.form:
            period_ns = round(1e9 / seat.rate_hz)
        topics = {each.role: each.topic for each in seat.inputs}
        frame_id = casting.frame_id(scored.topic) if scored.topic else ""
        if scored.pinhole and scored.pinhole.frame_id != frame_id:
            frame_id = scored.pinhole.frame_id
            # The scorer knows the pair from these alone.
            if not casting.pair.topics.items() <= {**casting.run.roles, **topics}.items():
                raise UsageError("with a pair that --input names, it must take both left and right")
        seat.instance = replace(
            seat.instance,
            inputs=topics,
            scored_role=scored.role,
            frame_id=frame_id,
            source_size=casting.size(scored.topic) if scored.form else None,
            period_ns=period_ns,
        )

    def _period_ns(self, each: Input) -> int | None:
        return self._casting.timing.period_ns(each.topic) if each.topic else None

    def _input(self, task: Task, role: str, preset: Preset | None, encoding: str) -> Input:
        topic = self._topic(task, role)
        if not lends_frames(task.name, role):
            return Input(role, topic)
        source = self._casting.frame_format(topic)
        if preset is None or preset.why_unfilled(source.width, source.height, preset.rate_hz):
            raise UsageError("its instances must all subscribe to the same roles")
        sized = preset.for_camera(source.width, source.height)
        form = Form.asked(source, (sized.width, sized.height), encoding)
        if task.rectifies and (found := self._casting.pair.rectified(role, topic)):
            return Input(role, topic, form.rectified(found.lens), found.camera)
        return Input(role, topic, form._replace(wet=task.name == "restoration"))


def _seats(instance: Instance, presets: list[Preset | None]) -> list[Seat]:
    return [
        Seat(replace(instance, preset=str(each) if each else None), n)
        for n, each in enumerate(presets)
    ]


def _check_given(asked: str | None, given: str | None) -> None:
    """A slot's descriptor is a way into its GPU's driver, which the sandbox cannot close."""
    if given is None:
        raise UsageError("to borrow on a GPU, a submission needs `gpu: true` in its manifest")
    if asked != given:
        raise UsageError("it asks for frames on a device that is not the GPU that it was given")


def _check_requests(task: Task, requests: list[_Request]) -> None:
    if len(requests) > MAX_SUBSCRIPTIONS:
        raise UsageError(f"it has {len(requests)} subscriptions; the limit is {MAX_SUBSCRIPTIONS}")
    for request in requests:
        for role in request.roles:
            task.check_role(role)
        request.check_roles(request.roles)
        if len(request.roles) > 1 and {*map(delivery_of, request.roles)} != {Delivery.FRAME}:
            raise UsageError(f"a list of roles must name cameras, not {request.roles}")
    if task.needs and not any(task.needs in request.roles for request in requests):
        raise UsageError(f"the task {task.name} needs a subscription to the role {task.needs!r}")


def _is_lent(each: Input) -> bool:
    return bool(each.form) or delivery_of(each.role) in (Delivery.CLOUD, Delivery.TURN)
