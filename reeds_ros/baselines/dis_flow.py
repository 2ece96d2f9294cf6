"""The `dis_flow` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import image_message
from reeds_ros.baselines.dense_matching import MAX_PIXELS, FlowTracker
from reeds_ros.baselines.settings import declare_max_pixels


class DisFlow(AlgorithmNode):
    task = "optical_flow"

    def __init__(self, **options: object) -> None:
        super().__init__("dis_flow", **options)
        self._tracker = FlowTracker(declare_max_pixels(self, MAX_PIXELS))
        self._flows = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        if (flow_px := self._tracker.track(frame.pixels)) is not None:
            self._flows.publish(image_message(frame.header, flow_px))
