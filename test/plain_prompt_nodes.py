"""Ordinary ROS 2 nodes for prompts and dense outputs: `python plain_prompt_nodes.py NAME`."""

import contextlib
import hashlib
import signal
import sys

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from plain_nodes import FLIMSY, note, stamp_ns
from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from reeds_ros.msg import Prompt


class Grounder(Node):
    def __init__(self):
        super().__init__("grounder")
        self.digests = {}
        self.answers = self.create_publisher(Detection2DArray, "answer", 1)
        self.create_subscription(Prompt, "prompt", self.on_prompt, FLIMSY)
        self.create_subscription(Image, "image", self.on_image, FLIMSY)

    def on_image(self, image):
        self.digests[stamp_ns(image)] = hashlib.sha256(image.data).hexdigest()[:16]

    def on_prompt(self, prompt):
        stamps_ns = [each.sec * 10**9 + each.nanosec for each in prompt.frame_stamps]
        note(id=prompt.id, frames=[[each, self.digests.get(each)] for each in stamps_ns])
        self.digests.clear()
        self.answers.publish(Detection2DArray(header=prompt.header))


class Hedger(Node):
    """Only its last candidate is right."""

    def __init__(self):
        super().__init__("hedger")
        self.answers = self.create_publisher(Path, "answer", 10)
        self.create_subscription(Prompt, "prompt", self.on_prompt, 1)

    def on_prompt(self, prompt):
        for x_m in (4.0, 5.0, 7.0):
            pose = PoseStamped()
            pose.header.stamp.sec = prompt.header.stamp.sec + 1
            pose.header.stamp.nanosec = prompt.header.stamp.nanosec
            pose.pose.position.x = x_m
            self.answers.publish(Path(header=prompt.header, poses=[pose]))


class Depths(Node):
    def __init__(self):
        super().__init__("depths")
        self.answers = self.create_publisher(Image, "answer", 1)
        self.create_subscription(Image, "image", self.on_image, 1)

    def on_image(self, image):
        depth = Image(header=image.header, height=image.height, width=image.width)
        depth.encoding, depth.step = "32FC1", 4 * image.width
        depth.data.frombytes(np.full((image.height, image.width), 5, np.float32).tobytes())
        self.answers.publish(depth)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = globals()[sys.argv[1]]()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            rclpy.spin_once(node, timeout_sec=0.2)
