"""A run's scene and phase. Any host may store a mark, and the others follow the latest."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from reeds_ros.drivers.sink import Output, Sink
from reeds_ros.errors import UsageError
from reeds_ros.log import messages

MAX_CHARACTERS = 1000
_MARKS = Output(messages.MARKS_TOPIC, messages.MARK)


@dataclass
class Marks:
    scene: str = ""
    phase: str = ""
    count: int = 0

    def add(self, sink: Sink, scene: str, phase: str, note: str) -> None:
        if max(map(len, (scene, phase, note))) > MAX_CHARACTERS:
            raise UsageError(f"a mark's texts are limited to {MAX_CHARACTERS} characters")
        self.scene, self.phase = scene or self.scene, phase or self.phase
        self.count += 1
        header = messages.header_message(stamp_ns := time.time_ns(), "")
        mark = messages.message_class(_MARKS.type)(header, self.scene, self.phase, note, [])
        sink.write(_MARKS, stamp_ns, messages.serialize(mark))

    def values(self) -> dict[str, str]:
        """For the diagnostics."""
        return {"scene": self.scene, "phase": self.phase, "marks": str(self.count)}

    def follow(self, values: Mapping[str, str]) -> None:
        """Takes another host's `values`, if they are later."""
        if (count := values.get("marks", "")).isdecimal() and int(count[:18]) > self.count:
            self.scene, self.phase = values.get("scene", ""), values.get("phase", "")
            self.count = int(count[:18])
