"""The `water_detector` baseline's node."""

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import Box2D, boxes_2d_message
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.baselines.water_objects import DetectorSettings, find_objects


def declare_detector(node: AlgorithmNode) -> DetectorSettings:
    default = DetectorSettings()
    return DetectorSettings(
        declare_number(
            node, "threshold", default.threshold, (1, 100), "in standard deviations of the waves"
        ),
        declare_number(
            node, "swimmer_size", default.swimmer_size, (0, 1), "as a share of the width"
        ),
        declare_max_pixels(node, default.max_pixels),
    )


class WaterDetector(AlgorithmNode):
    task = "detection_2d"

    def __init__(self, **options: object) -> None:
        super().__init__("water_detector", **options)
        self._settings = declare_detector(self)
        self._boxes = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        found = find_objects(frame.pixels, self._settings)
        boxes = (Box2D(each.xywh_px, each.class_name, each.score) for each in found)
        self._boxes.publish(boxes_2d_message(frame.header, boxes))
