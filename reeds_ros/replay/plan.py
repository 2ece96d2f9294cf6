"""What one pass over a run is to do, and which streams and presets follow from that."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, cached_property

from reeds_ros.errors import UsageError, suggest
from reeds_ros.log import Run, Stream, open_run
from reeds_ros.log.given_truth import RunWithTruth, find_truth
from reeds_ros.log.stereo_pair import StereoPair
from reeds_ros.log.timing import Timing
from reeds_ros.presets import SOURCE, STANDARD_PRESETS, Preset
from reeds_ros.sandbox.limits import Limits
from reeds_ros.tasks import ROLES, Delivery
from reeds_ros.tasks.prompts import Questions

# Of roles that take the same types, only these are guessed from a run's streams.
_GUESSED_ROLES = ("camera", "lidar", "radar", "imu")


@dataclass(frozen=True)
class Boxed:
    """An algorithm that runs in a sandbox. Its parts are files of the `store`, by their hashes."""

    store: str
    artefact: str | None
    weights: dict[str, str]
    rootfs: str | None
    limits: Limits
    has_gpu: bool = False


@dataclass(frozen=True)
class Algorithm:
    """`transport` is "loan", or "copy" for a node that gets ordinary messages.

    `task` is that of a function, an endpoint or a submission. `options` are those of its scoring.
    """

    name: str
    spec: str
    parameters: dict[str, object] = field(default_factory=dict)
    transport: str = "loan"
    task: str | None = None
    options: dict[str, object] = field(default_factory=dict)
    boxed: Boxed | None = None


@dataclass(frozen=True)
class Plan:
    """No `presets` means the default ones. Times count from the start of the run; `end_s` is
    exclusive, so that spans can tile. `timeout_s` bounds each step. `truth` is a topic or a file,
    to be used in place of the run's own, and `truth_frame` the frame whose poses it holds.
    `given_gpus` are the UUIDs of those in sandboxes, by algorithm; the pass's machine fills it in.
    """

    run: str
    algorithms: list[Algorithm]
    presets: list[str]
    inputs: dict[str, str]
    start_s: float
    end_s: float | None
    timeout_s: float
    isolate: bool
    from_topics: bool = False
    truth: str | None = None
    truth_frame: str | None = None
    nvdec: bool = False
    given_gpus: dict[str, str] = field(default_factory=dict)

    def open_run(self) -> Run:
        if self.truth is None:
            return open_run(self.run)
        with ExitStack() as on_failure:
            run = on_failure.enter_context(open_run(self.run))
            source = find_truth(run, self.truth)
            for role, topic in self.inputs.items():
                if isinstance(source, Stream) and run.find_stream(topic) == source:
                    raise UsageError(f"{topic} is the truth, so it cannot play the role {role}")
            given = RunWithTruth(run, source, Casting(self, run).main_topic(), self.truth_frame)
            on_failure.pop_all()
            return given


class Casting:
    """A plan applied to its run. Raises UsageError where the two do not fit."""

    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan = plan
        self.run = run
        self.timing = Timing(run)
        self.run_start_ns, run_end_ns = _span_ns(run)
        self.start_ns = self.run_start_ns + round(plan.start_s * 1e9)
        self.end_ns = run_end_ns
        if plan.end_s is not None:
            self.end_ns = min(self.end_ns, self.run_start_ns + round(plan.end_s * 1e9) - 1)
        if self.start_ns > self.end_ns:
            raise UsageError(
                f"{run.path}: nothing lies between the start and the end asked for; "
                f"the run lasts {(run_end_ns - self.run_start_ns) / 1e9:g} s"
            )
        # Each reads a message, and every instance asks.
        self.frame_format = cache(run.frame_format)
        self.frame_id = cache(run.frame_id)
        self._asked = [Preset.parse(name) for name in plan.presets]
        self._topics = self._assign_roles()
        self.cameras = [
            self._topics[role]
            for role, kind in ROLES.items()
            if kind.delivery is Delivery.FRAME and role in self._topics
        ]
        for preset in self._asked:
            whys = [self._why_unfilled(preset, [topic]) for topic in self.cameras]
            if whys and all(whys):
                raise UsageError(f"{run.path} cannot fill the preset {preset}: {whys[0]}")

    @cached_property
    def questions(self) -> Questions:
        rig = self.run.calibration
        stamps_ns, offsets_ns = self.timing.stamps_ns, rig.time_offsets_ns
        return Questions(self.run.truth(), rig.cameras, rig.transform, stamps_ns, offsets_ns)

    @cached_property
    def pair(self) -> StereoPair:
        return StereoPair(self.run.calibration, self._topics, self.frame_id)

    def topic(self, role: str) -> str:
        if role not in self._topics:
            advice = self._advice(role)
            raise UsageError(f"no stream plays the role {role!r} in {self.run.path}; {advice}")
        return self._topics[role]

    def main_topic(self) -> str:
        """That of the first role that is played. A camera is never passed over for being one of
        several, since a truth would then be tied to some other sensor."""
        named = [role for role in ROLES if role in self.plan.inputs]
        if not self.cameras and not named and self._fitting("camera"):
            return self.topic("camera")
        return self.topic(next((role for role in ROLES if role in self._topics), "camera"))

    def size(self, topic: str) -> tuple[int, int]:
        frame_format = self.frame_format(topic)
        return frame_format.width, frame_format.height

    def presets(self, cameras: list[str], *, raw_bayer: bool = False) -> dict[Preset, str | None]:
        """Each candidate for an algorithm with these cameras, and why it is left out, if it is."""
        whys = {
            preset: self._why_unfilled(preset, cameras, raw_bayer=raw_bayer)
            for preset in self._asked or STANDARD_PRESETS
        }
        as_recorded = Preset(*self.size(cameras[0]))
        if not self._asked and whys.get(as_recorded, "not standard"):
            return {SOURCE: None, **whys}
        return whys

    def _advice(self, role: str) -> str:
        if fitting := self._fitting(role):
            return f"name one of {', '.join(fitting)} with --input {role}=TOPIC"
        return (
            f"it takes a stream of {' or '.join(ROLES[role].types)} that has messages, and there "
            "is none: `reeds info` lists the streams"
        )

    def _why_unfilled(
        self, preset: Preset, cameras: list[str], *, raw_bayer: bool = False
    ) -> str | None:
        for topic in cameras:
            size = self.size(topic)
            if why := preset.why_unfilled(*size, self.timing.rate_hz(topic)):
                return why
            if raw_bayer and not preset.is_source and (preset.width, preset.height) != size:
                return "raw Bayer frames come only at full size"
        return None

    def _assign_roles(self) -> dict[str, str]:
        topics = {role: topic for role in _GUESSED_ROLES if (topic := self._guess(role))}
        topics |= {
            role: topic
            for role, topic in self.run.roles.items()
            if role in ROLES and topic in self._fitting(role)
        }
        for role, topic in self.plan.inputs.items():
            if role not in ROLES:
                raise UsageError(f"there is no role {role!r}; {suggest(role, ROLES)}")
            fitting = self._fitting(role)
            if (stream := self.run.find_stream(topic)) is None or stream.topic not in fitting:
                raise UsageError(
                    f"{self.run.path} has no stream {topic!r} that can play the role {role}; "
                    + (suggest(topic, fitting) if fitting else self._advice(role))
                )
            topics[role] = stream.topic
        return topics

    def _guess(self, role: str) -> str | None:
        """The only fitting stream. Packets do not count beside the clouds made from them."""
        fitting = self._fitting(role)
        decoded = [topic for topic in fitting if self.run.streams[topic].type != ROLES[role].raw]
        is_one_device = len(decoded) <= 1 and len(fitting) - len(decoded) <= 1
        return (decoded or fitting)[0] if fitting and is_one_device else None

    def _fitting(self, role: str) -> list[str]:
        streams = self.run.streams.values()
        return [each.topic for each in streams if each.type in ROLES[role].types and each.messages]


def _span_ns(run: Run) -> tuple[int, int]:
    """A run for forecasting may hold nothing but its truth."""
    if any(stream.messages for stream in run.streams.values()):
        return run.start_ns, run.end_ns
    truth = run.truth()
    stamps_ns = [question.stamp_ns for question in truth.questions]
    if truth.boxes_3d:
        stamps_ns += truth.boxes_3d.stamps_ns.tolist()
    return min(stamps_ns, default=0), max(stamps_ns, default=0)
