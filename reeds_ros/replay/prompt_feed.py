"""Asks a run's questions. Their frames are the camera's own, kept in its pools until then."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from reeds_ros.lending.protocol import DESCRIPTOR
from reeds_ros.log import Message
from reeds_ros.log import messages as types
from reeds_ros.log.frames import StoredFrame
from reeds_ros.presets import Crop
from reeds_ros.presets.pixels import Form, make_forms, route
from reeds_ros.presets.ticks import Reach
from reeds_ros.replay.agenda import Agenda, Asking, Shot, View
from reeds_ros.replay.camera_feed import CameraFeed, frame_item, slot_pixels
from reeds_ros.replay.feed import Arrival, Feed, Round, Taker
from reeds_ros.replay.lone_frames import decode_alone, read_alone
from reeds_ros.replay.plan import Casting
from reeds_ros.replay.seats import Input, Item
from reeds_ros.tasks import PROMPT
from reeds_ros.tasks.cropped_questions import map_points
from reeds_ros.truth import Question

# Frames that wait for a later prompt. One that finds no room is read again when it is due.
MAX_KEPT_FRAMES = 16

WORLD_FRAME = "map"
_AFTER_EVERY_TOPIC = "~"


def prompt_item(
    question: Question, crop: Crop | None, frame_id: str, frames: Sequence[Item]
) -> Item:
    """Only the asking half of the question is in it."""
    pixels_px = np.array(question.pixels_px, np.float64).reshape(-1, 2)
    if crop:
        pixels_px, is_shown = map_points(pixels_px, crop)
        pixels_px = pixels_px[is_shown]
    message = types.message_class(types.PROMPT)(
        header=types.header_message(question.stamp_ns, frame_id),
        id=question.id,
        text=question.text,
        labels=list(question.labels),
        frame_stamps=[types.time_message(frame.stamp_ns) for frame in frames],
        pixels_px=pixels_px.ravel(),
        past_s=np.array(question.past_s, np.float64),
        past_m=np.array(question.past_m, np.float64).ravel(),
        ahead_s=np.array(question.ahead_s, np.float64),
        extras=[],
    )
    data = types.serialize(message)
    own = DESCRIPTOR.pack(0, len(data), 0, question.stamp_ns, len(frames), 0, 0) + data
    descriptor = b"".join((own, *(frame.descriptor for frame in frames)))
    is_lost = any(frame.is_lost for frame in frames)
    return Item(descriptor, question.stamp_ns, is_lost=is_lost, frames=tuple(frames))


def _agenda(
    casting: Casting, topic: str, takers: Sequence[Taker]
) -> tuple[Agenda, dict[Input, View]]:
    """Also tells each instance's results what it is not asked."""

    def view(taker: Taker) -> View:
        seat, form = taker.subscription.seat, taker.input.form
        crop = Crop.centred(casting.size(topic), form.size) if form else None
        return View(seat.instance.task or "", crop, seat.rate_hz if form else None)

    views = {taker.input: view(taker) for taker in takers}
    agenda = Agenda(casting, topic, views.values())
    for taker in takers:
        taker.subscription.seat.remarks |= agenda.remarks(views[taker.input])
    return agenda, views


class PromptFeed(Feed):
    """Prompts that are about no camera, and so belong to no stream."""

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        self._agenda, self._views = _agenda(casting, topic, takers)

    def describe(self, each: Input) -> dict[str, object]:
        return {"role": each.role, "type": types.PROMPT}

    def own_messages(self) -> Iterator[Message]:
        return iter(())

    def prompts(self) -> Iterator[Arrival]:
        for asking in self._agenda.askings:
            item = prompt_item(asking.question, None, WORLD_FRAME, ())
            yield Arrival(asking.clock_ns, _AFTER_EVERY_TOPIC, partial(self._ask, asking, item))

    def _ask(self, asking: Asking, item: Item) -> Round:
        planned = Round(asking.clock_ns)
        for taker in self.live_takers():
            if self._views[taker.input] in asking.views:
                self.offer(planned, taker, item)
        return planned


class _Keep(NamedTuple):
    """A frame is kept in `forms` up to the asking numbered `last`."""

    last: int
    forms: frozenset[Form | None]


class PromptedCameraFeed(CameraFeed):
    """A camera that some takers get only through prompts."""

    def __init__(self, casting: Casting, topic: str, takers: list[Taker]) -> None:
        super().__init__(casting, topic, takers)
        self._asked = [taker for taker in takers if taker.input.role == PROMPT]
        agenda, self._views = _agenda(casting, topic, self._asked)
        self._askings = agenda.askings
        self._frame_id = casting.frame_id(topic)
        self._period_ns = casting.timing.period_ns(topic) or 0
        self._keeps = self._choose_keeps()
        self._shots_at: dict[int, list[Shot]] = defaultdict(list)
        for shot in self._keeps:
            self._shots_at[shot.log_ns].append(shot)
        self._kept: dict[Shot, dict[Form, Item]] = defaultdict(dict)
        self.most_rounds += sum(len(each.shots) for each in self._askings)

    def open_pools(self, window: int) -> None:
        super().open_pools(2 * window + MAX_KEPT_FRAMES + 2)

    def describe(self, each: Input) -> dict[str, object]:
        return super().describe(each) | ({"type": types.PROMPT} if each.role == PROMPT else {})

    def own_messages(self) -> Iterator[Message] | None:
        if len(self._asked) < len(self.takers):
            return None
        return (m for span in self._spans_ns() for m in self.run.messages([self.topic], *span))

    def prompts(self) -> Iterator[Arrival]:
        for number, asking in enumerate(self._askings):
            unkept = [shot for shot in asking.shots if not self._is_kept(shot, number)]
            read = {shot: read_alone(self.run, self.topic, shot) for shot in unkept}
            yield Arrival(asking.clock_ns, _AFTER_EVERY_TOPIC, partial(self._ask, number, read))

    def offer(self, planned: Round, taker: Taker, item: Item) -> None:
        form = taker.input.form
        if taker.input.role != PROMPT or form is None:
            super().offer(planned, taker, item)
            return
        for shot in self._shots_at[planned.clock_ns]:
            is_it = shot.stamp_ns == item.stamp_ns or not self._goes_by_headers
            if is_it and form in self._keeps[shot].forms and form not in self._kept[shot]:
                self._kept[shot][form] = item
                if not item.is_lost:
                    self._pool_of[form].hold(item.slot)

    def _takers_of(self, log_ns: int, reach: Reach | None) -> list[Taker]:
        takers = [each for each in super()._takers_of(log_ns, reach) if each.input.role != PROMPT]
        forms = {f for shot in self._shots_at.get(log_ns, ()) for f in self._keeps[shot].forms}
        asked = (each for each in self._asked if each.input.form in forms)
        return takers + [each for each in asked if each.subscription.seat.reason is None]

    def _choose_keeps(self) -> dict[Shot, _Keep]:
        """In order of time. With no room, a frame is kept only until the next one comes."""
        forms_of: dict[View, set[Form | None]] = defaultdict(set)
        for each, view in self._views.items():
            forms_of[view].add(each.form)
        uses: dict[Shot, list[int]] = defaultdict(list)
        for number, asking in enumerate(self._askings):
            for shot in asking.shots:
                uses[shot].append(number)
        keeps, kept_until_ns = {}, list[int]()
        for shot in sorted(each for each in uses if each.log_ns >= self.start_ns):
            kept_until_ns = [each for each in kept_until_ns if each >= shot.log_ns]
            clocks_ns = {number: self._askings[number].clock_ns for number in uses[shot]}
            if len(kept_until_ns) < MAX_KEPT_FRAMES:
                kept_until_ns.append(max(clocks_ns.values()))
            else:
                clocks_ns = {n: at_ns for n, at_ns in clocks_ns.items() if at_ns < shot.next_log_ns}
            if clocks_ns:
                views = {view for number in clocks_ns for view in self._askings[number].views}
                forms = frozenset(form for view in views for form in forms_of[view])
                keeps[shot] = _Keep(max(clocks_ns), forms)
        return keeps

    def _is_kept(self, shot: Shot, number: int) -> bool:
        return shot in self._keeps and number <= self._keeps[shot].last

    def _spans_ns(self) -> Iterator[tuple[int, int]]:
        """The log times that must be read to decode the frames that are kept."""
        span_ns = None
        for shot in self._keeps:
            from_ns = self.run.key_frame_ns(self.topic, shot.log_ns)
            if span_ns and from_ns > span_ns[1] + 1.5 * self._period_ns:
                yield span_ns
                span_ns = None
            span_ns = (span_ns[0] if span_ns else from_ns, shot.log_ns)
        if span_ns:
            yield span_ns

    def _ask(self, number: int, read: Mapping[Shot, list[StoredFrame]]) -> Round | None:
        asking, fills = self._askings[number], list[Callable[[], None]]()
        takers = [
            each
            for each in self._asked
            if each.subscription.seat.reason is None and self._views[each.input] in asking.views
        ]
        forms = frozenset(each.input.form for each in takers if each.input.form)
        planned = Round(asking.clock_ns)
        frames = {shot: self._kept[shot] for shot in asking.shots if shot not in read}
        for shot, stored in read.items() if takers else ():
            frames[shot], fill = self._plan_again(stored, forms, planned)
            fills.append(fill)
        prompts: dict[Form, Item] = {}
        for taker in takers:
            form, crop = taker.input.form, self._views[taker.input].crop
            assert form is not None
            if form not in prompts:
                own = [frames[shot][form] for shot in asking.shots]
                prompts[form] = prompt_item(asking.question, crop, self._frame_id, own)
            super().offer(planned, taker, prompts[form])
        for shot in frames.keys() - read.keys():
            self._hand_over(shot, number, planned)
        if planned.slots:  # so it counts against the window, even with nothing to write
            planned.fill = lambda: [fill() for fill in fills]
        return planned

    def _hand_over(self, shot: Shot, number: int, planned: Round) -> None:
        """The round holds the frame too, and after its last use, alone."""
        is_last = number == self._keeps[shot].last
        for form, item in (self._kept.pop(shot) if is_last else self._kept[shot]).items():
            if not item.is_lost:
                planned.slots.append((self._pool_of[form], item.slot))
                if not is_last:
                    self._pool_of[form].hold(item.slot)

    def _plan_again(
        self, stored: Sequence[StoredFrame], forms: frozenset[Form], planned: Round
    ) -> tuple[dict[Form, Item], Callable[[], None]]:
        steps = route(self._format, forms)
        slots = {form: self._pool_of[form].take() for form, _ in steps}
        planned.slots += [(self._pool_of[form], slot) for form, slot in slots.items()]
        self.frames_decoded += len(stored)
        pixels = {form: slot_pixels(self._pool_of[form], slots[form], form) for form in slots}
        items = {form: frame_item(stored[-1], form, slots[form]) for form in forms}
        return items, partial(make_forms, steps, pixels, partial(decode_alone, stored))
