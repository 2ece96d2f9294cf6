"""The algorithms that the benchmarks evaluate."""

import time

from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.algorithm import AlgorithmNode, Frame

BUSY_MS = 5.0


class Empty(AlgorithmNode):
    """Reads one pixel."""

    task = "detection_2d"

    def __init__(self) -> None:
        super().__init__("bench")
        encoding = self.declare_parameter("encoding", "mono8").value
        self.create_loaned_subscription("camera", self.on_frame, encoding=encoding)
        self.answers = self.create_result_publisher()

    def on_frame(self, frame: Frame) -> None:
        frame.pixels[-1, -1]


class Busy(Empty):
    def on_frame(self, frame: Frame) -> None:
        # By CPU time, so that sharing a core would show in the measured time.
        until_s = time.thread_time() + BUSY_MS / 1000
        while time.thread_time() < until_s:
            pass


class OneBox(Empty):
    def on_frame(self, frame: Frame) -> None:
        box = Detection2D(results=[ObjectHypothesisWithPose()])
        box.results[0].hypothesis.class_id, box.results[0].hypothesis.score = "boat", 1.0
        box.bbox.center.position.x = box.bbox.center.position.y = 50.0
        box.bbox.size_x = box.bbox.size_y = 20.0
        self.answers.publish(Detection2DArray(header=frame.header, detections=[box]))
