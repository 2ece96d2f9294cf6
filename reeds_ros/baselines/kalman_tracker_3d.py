"""The `kalman_tracker_3d` baseline's node: follows the boxes of `lidar_clusters`."""

from reeds_ros.algorithm import AlgorithmNode, Cloud
from reeds_ros.algorithm.messages import Box3D, boxes_3d_message, stamp_ns_of
from reeds_ros.baselines.kalman import KalmanSettings, KalmanTracker
from reeds_ros.baselines.lidar_clusters import declare_detector

# Tracks are in the lidar's frame, so the boat's own speed and turns are part of their motion.
_SETTINGS = KalmanSettings(noise=1.0, drift=5.0, speed=15.0, patience_s=0.5)


class KalmanTracker3D(AlgorithmNode):
    task = "tracking_3d"

    def __init__(self, **options: object) -> None:
        super().__init__("kalman_tracker_3d", **options)
        self._detect = declare_detector(self)
        self._tracker: KalmanTracker[Box3D] = KalmanTracker(_SETTINGS)
        self._boxes = self.create_result_publisher()
        self.create_loaned_subscription("lidar", self.on_sweep)

    def on_sweep(self, cloud: Cloud) -> None:
        found = self._detect(cloud)
        places_m = [box.centre_m[:2] for box in found]
        boxes = (
            track.detection._replace(
                centre_m=(*track.point, track.detection.centre_m[2]), track=str(track.id)
            )
            for track in self._tracker.step(stamp_ns_of(cloud.header), places_m, found)
        )
        self._boxes.publish(boxes_3d_message(cloud.header, boxes))
