"""Algorithms for a player that does not wait."""

import time
from pathlib import Path

from probes import Watcher, stamp_ns


class Stuck(Watcher):
    """Stays in its first step until the file `until` exists."""

    def set_up(self):
        self.until = Path(self.declare_parameter("until", "").value)

    def on_frame(self, frame):
        while not self.until.exists():
            time.sleep(0.02)
        super().on_frame(frame)
        self.answer(frame)


class Releases(Stuck):
    """Makes that file when it is given the frame stamped `last_ns`."""

    def set_up(self):
        super().set_up()
        self.last_ns = self.declare_parameter("last_ns", 0).value

    def on_frame(self, frame):
        self.answer(frame)
        if stamp_ns(frame) == self.last_ns:
            self.until.touch()
