"""The `water_instances` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import image_message
from reeds_ros.baselines.water_detector import declare_detector
from reeds_ros.baselines.water_masks import instance_mask


class WaterInstances(AlgorithmNode):
    task = "instance_segmentation"

    def __init__(self, **options: object) -> None:
        super().__init__("water_instances", **options)
        self._settings = declare_detector(self)
        self._masks = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        mask = instance_mask(frame.pixels, self._settings)
        self._masks.publish(image_message(frame.header, mask))
