import cv2
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.algorithm import AlgorithmNode


class Harbour(AlgorithmNode):
    task = "detection_2d"

    def __init__(self, **options):
        super().__init__("harbour", **options)
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8")
        self.boxes = self.create_result_publisher()

    def on_frame(self, frame):  # Calls the largest light patch below the sky a boat.
        patches = cv2.connectedComponentsWithStats(cv2.inRange(frame.pixels, 140, 255))[2]
        x, y, w, h, _ = max(patches, key=lambda p: p[4] * (p[1] > 0.4 * self.preset.height))
        box = Detection2D(results=[ObjectHypothesisWithPose()])
        box.results[0].hypothesis.class_id, box.bbox.size_x, box.bbox.size_y = "boat", w, h
        box.bbox.center.position.x, box.bbox.center.position.y = x + w / 2, y + h / 2
        self.boxes.publish(Detection2DArray(header=frame.header, detections=[box]))
