"""The `water_detector` baseline's node."""

from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.baselines.settings import declare_max_pixels, declare_number
from reeds_ros.baselines.water_objects import DetectorSettings, find_objects


class WaterDetector(AlgorithmNode):
    task = "detection_2d"

    def __init__(self, **options: object) -> None:
        super().__init__("water_detector", **options)
        default = DetectorSettings()
        self._settings = DetectorSettings(
            declare_number(
                self,
                "threshold",
                default.threshold,
                (1, 100),
                "in standard deviations of the waves",
            ),
            declare_number(
                self, "swimmer_size", default.swimmer_size, (0, 1), "as a share of the width"
            ),
            declare_max_pixels(self, default.max_pixels),
        )
        self._boxes = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        detections = []
        for found in find_objects(frame.pixels, self._settings):
            result = ObjectHypothesisWithPose()
            result.hypothesis.class_id, result.hypothesis.score = found.class_name, found.score
            detection = Detection2D(header=frame.header, results=[result])
            x, y, width, height = found.xywh_px
            centre = detection.bbox.center.position
            centre.x, centre.y = x + width / 2, y + height / 2
            detection.bbox.size_x, detection.bbox.size_y = width, height
            detections.append(detection)
        self._boxes.publish(Detection2DArray(header=frame.header, detections=detections))
