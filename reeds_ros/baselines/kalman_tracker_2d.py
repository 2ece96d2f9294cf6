"""The `kalman_tracker_2d` baseline's node."""

from rcl_interfaces.msg import ParameterDescriptor

from reeds_ros.algorithm import AlgorithmNode, Frame
from reeds_ros.algorithm.messages import Box2D, boxes_2d_message, stamp_ns_of
from reeds_ros.baselines.box_tracks import BoxTracker, MovingObjects
from reeds_ros.baselines.settings import declare_number
from reeds_ros.baselines.water_detector import declare_detector
from reeds_ros.baselines.water_objects import find_objects
from reeds_ros.errors import UsageError, suggest

_DETECTORS = ("water", "motion")


class KalmanTracker2D(AlgorithmNode):
    task = "tracking_2d"

    def __init__(self, **options: object) -> None:
        super().__init__("kalman_tracker_2d", **options)
        about = ParameterDescriptor(
            description="water, or motion before a fixed camera",
            read_only=True,
            dynamic_typing=True,
        )
        detector = str(self.declare_parameter("detector", "water", about).value)
        if detector not in _DETECTORS:
            raise UsageError(f"there is no detector {detector!r}; {suggest(detector, _DETECTORS)}")
        self._settings = declare_detector(self)
        self._motion = MovingObjects(self._settings.max_pixels) if detector == "motion" else None
        self._least_score = declare_number(self, "min_score", 0.5, (0, 1), "of a box to follow")
        self._tracker = BoxTracker()
        self._boxes = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")

    def on_frame(self, frame: Frame) -> None:
        pixels = frame.pixels
        found = self._motion.find(pixels) if self._motion else find_objects(pixels, self._settings)
        found = [each for each in found if each.score >= self._least_score]
        tracks = self._tracker.step(stamp_ns_of(frame.header), found, pixels.shape[1])
        boxes = (
            Box2D(each.xywh_px, each.class_name, each.score, str(number))
            for number, each in tracks.items()
        )
        self._boxes.publish(boxes_2d_message(frame.header, boxes))
