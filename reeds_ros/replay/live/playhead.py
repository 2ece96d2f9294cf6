"""The place in a run that is being played. It reads only the streams that someone wants."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count

from reeds_ros.log import Message
from reeds_ros.replay.live.tracks import Cue, Track
from reeds_ros.replay.plan import Casting


class Playhead:
    """Cues come by time, then topic, as an evaluation delivers them."""

    def __init__(self, casting: Casting, tracks: Sequence[Track]) -> None:
        self._casting, self._tracks = casting, tracks
        self._order = count()
        self._heap: list[tuple[int, str, int, Track, Cue | Message]] = []
        self._readers: dict[Track, tuple[int, Iterator[Message]]] = {}
        self.clock_ns = self._from_ns = casting.start_ns

    @property
    def wanted(self) -> list[Track]:
        return list(self._readers)

    def seek(self, clock_ns: int) -> None:
        self.clock_ns = self._from_ns = clock_ns
        self._heap, self._readers = [], {}

    def advance(self, clock_ns: int) -> None:
        """Says that everything up to `clock_ns` has been played."""
        if clock_ns >= self._from_ns:
            self.clock_ns, self._from_ns = clock_ns, clock_ns + 1

    def follow_demand(self) -> None:
        for track in self._tracks:
            if track.is_wanted == (track in self._readers):
                continue
            if self._readers.pop(track, None):
                self._heap = sorted(entry for entry in self._heap if entry[3] is not track)
            else:
                span_ns = track.begin(self._from_ns, self._casting.end_ns)
                messages = track.messages(self._casting.run, span_ns)
                self._readers[track] = self._from_ns, messages
                self._read(track)

    def peek(self) -> tuple[Track, Cue] | None:
        while self._heap:
            *_, track, item = self._heap[0]
            if isinstance(item, Cue):
                return track, item
            heapq.heappop(self._heap)
            self._push(track, track.cues(item))
            self._read(track)
        return None

    def pop(self) -> None:
        """Takes the cue that `peek` gave, and moves to its time."""
        self.advance(heapq.heappop(self._heap)[0])

    def _read(self, track: Track) -> None:
        if message := next(self._readers[track][1], None):
            entry = (message.stamp_ns, track.topic, next(self._order), track, message)
            heapq.heappush(self._heap, entry)
        else:
            self._push(track, track.last_cues())

    def _push(self, track: Track, cues: list[Cue]) -> None:
        for cue in cues:
            if cue.clock_ns >= self._readers[track][0]:
                heapq.heappush(
                    self._heap, (cue.clock_ns, track.topic, next(self._order), track, cue)
                )
