"""Which frames a node that is only listened to should have answered."""

from collections.abc import Iterator
from itertools import takewhile

from reeds_ros.errors import UsageError
from reeds_ros.geometry.trajectory import SAME_STAMP_NS
from reeds_ros.log.array_reader import ArrayReader
from reeds_ros.log.reaches import Reaches
from reeds_ros.presets import SOURCE, Crop, Preset
from reeds_ros.replay.agenda import Agenda, View
from reeds_ros.replay.plan import Casting
from reeds_ros.tasks import PROMPT, ROLES, Delivery, Instance, Step, StepKind, Task
from reeds_ros.tasks.roles import delivery_of, lends_frames

_NO_STAMP_NS = -SAME_STAMP_NS - 1


def heard_instance(casting: Casting, name: str, task: Task, role: str | None) -> Instance:
    """Without a `role`, it answers the task's own, or the run's first camera or other sensor."""
    if task.causal or task.name == "restoration":
        raise UsageError(
            f"a node that is only listened to could have seen the truth of {task.name}, "
            "in what is played; use reeds evaluate"
        )
    if task.needs and role not in (None, task.needs):
        raise UsageError(f"the task {task.name} is scored by the role {task.needs}, not {role}")
    if (role := role or task.needs) is None:
        topic = casting.main_topic()
        role = next(each for each in ROLES if _plays(casting, each, topic))
    task.check_role(role)
    topic = casting.topic("camera" if role == PROMPT else role)
    preset, size, period_ns = None, None, casting.timing.period_ns(topic)
    if lends_frames(task.name, role):
        size = casting.size(topic)
        preset = Preset.parse(casting.plan.presets[0]) if casting.plan.presets else SOURCE
        if why := preset.why_unfilled(*size, casting.timing.rate_hz(topic)):
            raise UsageError(f"{topic} cannot fill the preset {preset}: {why}")
        period_ns = round(1e9 / preset.rate_hz) if preset.rate_hz else period_ns
    inputs, frame_id = {role: topic}, casting.frame_id(topic)
    found = casting.pair.rectified(role, topic) if task.rectifies else None
    if found and found.camera.frame_id != frame_id:
        inputs, frame_id = inputs | casting.pair.topics, found.camera.frame_id
    return Instance(
        name,
        task.name,
        str(preset) if preset else None,
        inputs=inputs,
        scored_role=role,
        frame_id=frame_id,
        source_size=size,
        period_ns=period_ns,
        transport="unknown",
        pacing="paced",
    )


def _plays(casting: Casting, role: str, topic: str) -> bool:
    try:
        return casting.topic(role) == topic
    except UsageError:
        return False


class HeardFrames:
    """The instance's frames between the plan's start and end, each given once, as a step."""

    def __init__(self, casting: Casting, instance: Instance) -> None:
        self._role = instance.scored_role
        if self._role == PROMPT:
            self._times = _prompt_times_ns(casting, instance)
        else:
            self._times = takewhile(lambda t: t[0] <= casting.end_ns, _times_ns(casting, instance))
        if (first := next(self._times, None)) is None:
            raise UsageError(f"{instance.inputs[self._role]} has nothing between start and end")
        self._next: tuple[int, int] | None = first
        self.clock_ns, self._first_ns = first
        self._last_ns = self._first_ns
        self._is_cut = (casting.plan.start_s > 0, casting.plan.end_s is not None)
        stream = casting.run.streams[instance.inputs[self._role]]
        last_ns = max(casting.timing.stamps_ns(stream.topic, stream.end_ns))
        self._stream_end_ns = last_ns + (instance.period_ns or SAME_STAMP_NS)

    def up_to(self, *, clock_ns: float = -1, stamp_ns: int = _NO_STAMP_NS) -> Iterator[Step]:
        """Those that a player has reached by this clock, or that an answer's stamp has."""
        if stamp_ns > self._stream_end_ns:  # of no frame, as when a node stamps with its own clock
            stamp_ns = _NO_STAMP_NS
        while self._next and (
            self._next[0] <= clock_ns or self._next[1] <= stamp_ns + SAME_STAMP_NS
        ):
            (self.clock_ns, self._last_ns), self._next = self._next, next(self._times, None)
            yield Step(StepKind.INPUT, self.clock_ns, self._role, self._last_ns, 0, 0)

    def is_cut_off(self, stamp_ns: int) -> bool:
        """Whether an answer lies beyond a start or an end that was asked for."""
        is_early = 0 < stamp_ns < self._first_ns - SAME_STAMP_NS
        is_late = not self._next and stamp_ns > self._last_ns + SAME_STAMP_NS
        return (is_early and self._is_cut[0]) or (is_late and self._is_cut[1])


def _prompt_times_ns(casting: Casting, instance: Instance) -> Iterator[tuple[int, int]]:
    size = casting.size(topic := instance.inputs[PROMPT])
    preset = Preset.parse(instance.preset or "").for_camera(*size)
    crop = Crop.centred(size, (preset.width, preset.height))
    agenda = Agenda(casting, topic, [view := View(instance.task or "", crop, preset.rate_hz)])
    if not agenda.askings:
        causes = agenda.remarks(view).values() or ["no question lies between start and end"]
        raise UsageError(f"there is nothing to score: {'; '.join(causes)}")
    return ((each.clock_ns, each.question.stamp_ns) for each in agenda.askings)


def _times_ns(casting: Casting, instance: Instance) -> Iterator[tuple[int, int]]:
    """Each frame's time in the log, and its stamp."""
    run, timing, start_ns = casting.run, casting.timing, casting.start_ns
    topic = instance.inputs[instance.scored_role]
    if delivery_of(instance.scored_role) in (Delivery.CLOUD, Delivery.TURN):
        reader = ArrayReader(run.deserialize, timing.rate_hz(topic))
        for message in run.messages([topic], start_ns):
            yield from ((message.stamp_ns, array.stamp_ns) for array in reader.add(message))
        yield from ((run.streams[topic].end_ns, array.stamp_ns) for array in reader.flush())
        return
    times = zip(run.stamps(topic, start_ns), timing.stamps_ns(topic, start_ns), strict=False)
    if instance.preset and (rate_hz := Preset.parse(instance.preset).rate_hz):
        reaches = Reaches(timing, topic, start_ns)
        yield from (each for each in times if reaches.of(each[1]).holds_tick(rate_hz))
    else:
        yield from times
