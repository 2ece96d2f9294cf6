"""Asks a run's questions of nodes started by hand. Each has their frames decoded for it alone."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial

from reeds_ros.errors import UsageError
from reeds_ros.log import Message, Run
from reeds_ros.log import messages as types
from reeds_ros.presets import Crop, Preset
from reeds_ros.presets.pixels import Form, OnGpu, route
from reeds_ros.replay.agenda import Agenda, Asking, Shot, View
from reeds_ros.replay.camera_feed import calibrated_camera, describe_frames, frame_item
from reeds_ros.replay.live.offers import FrameOffer, Slot, open_pool
from reeds_ros.replay.live.streams import Inbox, LiveStream, Source, filled_preset, lent_form
from reeds_ros.replay.live.tracks import Cue, Topics, Track
from reeds_ros.replay.lone_frames import decode_alone, read_alone
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.prompt_feed import WORLD_FRAME, prompt_item
from reeds_ros.tasks import PROMPT, TASKS
from reeds_ros.tasks.roles import lends_frames

_TOPIC = "/reeds/prompts"  # only a name: nothing is published there
_WAITING_PROMPTS = 256
_KEPT_FRAMES = 4


class LivePrompts(LiveStream):
    """What is lent as the role `prompt`. A borrower is handed on to the prompts of its task."""

    def __init__(self, source: Source, casting: Casting) -> None:
        super().__init__(source, _TOPIC, types.PROMPT, None)
        tasks = (name for name, task in TASKS.items() if PROMPT in task.roles)
        self.by_task = {task: TaskPrompts(source, casting, task) for task in tasks}

    def for_task(self, task: str) -> LiveStream:
        if task not in self.by_task:
            raise UsageError(f"only these tasks have prompts: {', '.join(self.by_task)}")
        return self.by_task[task]


class _Viewer:
    """What one borrower is asked, and its latest frames."""

    def __init__(self, casting: Casting, topic: str, view: View, form: Form | None) -> None:
        agenda = Agenda(casting, topic, [view])
        if cause := agenda.remarks(view).get("no_prompts"):
            raise UsageError(cause)
        self.askings = {each.question.stamp_ns: each for each in agenda.askings}
        self._run, self._topic, self._crop = casting.run, topic, view.crop
        self._frame_id = casting.frame_id(topic) if topic else WORLD_FRAME
        self._steps = route(casting.frame_format(topic), frozenset([form])) if form else ()
        self.pools = {
            each: open_pool(f"{topic} prompts", each.size_bytes) for each, _ in self._steps
        }
        self._frame = lru_cache(_KEPT_FRAMES)(self._read)

    def lend(self, asking: Asking, form: Form | None) -> tuple[bytes, list[Slot]]:
        items, slots = [], []
        for frame in map(self._frame, asking.shots):
            assert form is not None
            slots += frame.lend(form)[1]
            items.append(frame_item(frame.stored, form, slots[-1].number))
        return prompt_item(asking.question, self._crop, self._frame_id, items).descriptor, slots

    def _read(self, shot: Shot) -> FrameOffer:
        frames = read_alone(self._run, self._topic, shot)
        return FrameOffer(
            frames[-1], self._steps, self.pools, lambda _, out: decode_alone(frames, out)
        )


class _PromptOffer:
    def __init__(self, viewer: _Viewer, asking: Asking) -> None:
        self._viewer, self._asking = viewer, asking

    def lend(self, form: Form | None) -> tuple[bytes, list[Slot]]:
        return self._viewer.lend(self._asking, form)


class TaskPrompts(LiveStream):
    def __init__(self, source: Source, casting: Casting, task: str) -> None:
        super().__init__(source, _TOPIC, types.PROMPT, None)
        self._casting, self._task = casting, task
        self._viewers: dict[Inbox, _Viewer] = {}

    @cached_property
    def askings(self) -> list[Asking]:
        """All that any preset is asked."""
        return Agenda(self._casting, self._camera, [View(self._task, None, None)]).askings

    @property
    def _camera(self) -> str:
        return self._casting.topic("camera") if lends_frames(self._task, PROMPT) else ""

    def sized(self, preset: Preset) -> Preset | None:
        if not (topic := self._camera):
            return None
        casting = self._casting
        return filled_preset(preset, topic, casting.size(topic), casting.timing.rate_hz(topic))

    def _new_inbox(
        self, role: str, preset: Preset | None, encoding: str, task: str, gpu: OnGpu | None
    ) -> Inbox:
        casting, topic, view = self._casting, self._camera, View(self._task, None, None)
        inbox = Inbox(deque(maxlen=_WAITING_PROMPTS), {"role": role, "type": self.type})
        if preset:
            source, run = casting.frame_format(topic), casting.run
            inbox.form = form = lent_form(source, preset, encoding)
            frame_id = casting.frame_id(topic)
            camera = calibrated_camera(run.calibration, topic, source, frame_id, run.path)
            vignette = run.calibration.vignettes.get(topic)
            inbox.description |= describe_frames(role, form, source, camera, vignette)
            view = View(self._task, Crop.centred(casting.size(topic), form.size), preset.rate_hz)
        self._viewers[inbox] = viewer = _Viewer(casting, topic, view, inbox.form)
        inbox.pool = viewer.pools[inbox.form] if inbox.form else None
        return inbox

    def leave(self, inbox: Inbox) -> None:
        super().leave(inbox)
        del self._viewers[inbox]

    def ask(self, stamp_ns: int) -> bool:
        """Returns whether anyone is asked the question of that stamp."""
        is_asked = False
        for inbox, viewer in list(self._viewers.items()):
            if asking := viewer.askings.get(stamp_ns):
                inbox.put(asking.clock_ns, _PromptOffer(viewer, asking))
                is_asked = True
        return is_asked


class PromptTrack(Track):
    """It has no messages, so all its cues are its last."""

    def __init__(self, topics: Topics, prompts: TaskPrompts) -> None:
        super().__init__(topics, "~", prompts, as_stored=False)  # after every topic of its time
        self._prompts = prompts

    def messages(self, run: Run, span_ns: tuple[int, int]) -> Iterator[Message]:
        return iter(())

    def last_cues(self) -> list[Cue]:
        ask, askings = self._prompts.ask, self._prompts.askings
        return [Cue(each.clock_ns, partial(ask, each.question.stamp_ns)) for each in askings]
