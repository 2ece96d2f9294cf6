"""The replay node's end of its connection to the scorer node."""

import json

from pydantic import TypeAdapter

from reeds_ros.errors import ReedsError
from reeds_ros.lending.channel import Channel, DeadlineError
from reeds_ros.lending.protocol import MAX_OUTPUT_BYTES
from reeds_ros.replay.process import Process
from reeds_ros.replay.records import Beginning, Ending, ToScorer


class ScorerLink:
    def __init__(self, channel: Channel, pid: int) -> None:
        self.process = Process(pid)
        self._channel = channel

    def begin(self, beginning: Beginning) -> None:
        self._ask(ToScorer.BEGIN, TypeAdapter(Beginning).dump_json(beginning))

    def score(self, records: list[bytes]) -> dict[int, str]:
        """Waits until the scorer has taken the steps. Returns why instances are now invalid."""
        batches: list[list[bytes]] = [[]]
        size_bytes = 0
        for record in records:
            if size_bytes > MAX_OUTPUT_BYTES // 2:
                batches.append([])
                size_bytes = 0
            batches[-1].append(record)
            size_bytes += len(record)
        replies = [self._ask(ToScorer.STEPS, *batch) for batch in batches]
        return {int(index): why for reply in replies for index, why in json.loads(reply).items()}

    def finish(self, ending: Ending) -> None:
        self._ask(ToScorer.FINISH, TypeAdapter(Ending).dump_json(ending))

    def _ask(self, kind: ToScorer, *parts: bytes) -> bytes:
        try:
            self._channel.send_parts(kind, parts)
            return self._channel.receive().body
        except DeadlineError as error:
            raise ReedsError(f"the scorer node is stuck: {error}") from None
