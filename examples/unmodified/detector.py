"""An ordinary ROS 2 node, with the same detector as ../harbour.py."""

import contextlib

import cv2
import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose


class Detector(Node):
    def __init__(self):
        super().__init__("detector")
        self.threshold = self.declare_parameter("threshold", 140).value
        self.boxes = self.create_publisher(Detection2DArray, "detections", 10)
        self.create_subscription(Image, "image_raw", self.on_image, qos_profile_sensor_data)

    def on_image(self, image):  # Calls the largest light patch below the sky a boat.
        pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width)
        patches = cv2.connectedComponentsWithStats(cv2.inRange(pixels, self.threshold, 255))[2]
        x, y, w, h, _ = map(float, max(patches, key=lambda p: p[4] * (p[1] > 0.4 * image.height)))
        box = Detection2D(results=[ObjectHypothesisWithPose()])
        box.results[0].hypothesis.class_id, box.bbox.size_x, box.bbox.size_y = "boat", w, h
        box.bbox.center.position.x, box.bbox.center.position.y = x + w / 2, y + h / 2
        self.boxes.publish(Detection2DArray(header=image.header, detections=[box]))


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt):
        rclpy.spin(Detector())
