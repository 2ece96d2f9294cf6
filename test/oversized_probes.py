"""Algorithms whose one answer is about as large as a step may publish, or larger."""

from probes import Probe, detection


class Within(Probe):
    size_bytes = (64 << 20) - 1000

    def on_frame(self, frame):
        if not self.seen:
            self.seen, box = 1, detection(1, 1, 4, 4)
            box.id = "a" * self.size_bytes
            self.answer(frame, box)


class Past(Within):
    size_bytes = 64 << 20


class FarPast(Within):
    size_bytes = 200 << 20
