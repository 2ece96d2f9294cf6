"""The `temporal_median` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import image_message, stamp_ns_of
from reeds_ros.baselines.drop_remover import DropRemover
from reeds_ros.baselines.settings import declare_number


class TemporalMedian(AlgorithmNode):
    task = "restoration"

    def __init__(self, **options: object) -> None:
        super().__init__("temporal_median", **options)
        spacing_s = declare_number(self, "spacing_s", 0.1, (0, 10), "between the frames kept")
        self._remover = DropRemover(spacing_s)
        self._frames = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="rgb8")

    def on_frame(self, frame: Frame) -> None:
        restored = self._remover.restore(frame.pixels, stamp_ns_of(frame.header))
        self._frames.publish(image_message(frame.header, restored))
