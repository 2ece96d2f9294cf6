"""The peer of fanout.py: sensor_msgs/Image through rclpy and the default Fast DDS, in lock-step.

Run as a program, this is one subscriber. It acknowledges on a pipe, which costs the peer least.
"""

import os
import select
import signal
import subprocess
import sys
import time
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import Image

_DEADLINE_S = 120


def frames_per_second(
    size: tuple[int, int], subscribers: int, frames: int, mono8: Iterator[bytes] | None = None
) -> float:
    """With no `mono8`, it sends one 16-bit frame over and over."""
    os.environ.update(
        ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(os.getpid() % 100)
    )
    os.environ.pop("ROS_STATIC_PEERS", None)
    width, height = size
    image = Image(width=width, height=height, step=2 * width, encoding="mono16")
    image.data = array("B", os.urandom(2 * width * height))
    acks, ack = os.pipe()
    with ExitStack() as stack:
        for _ in range(subscribers):
            process = subprocess.Popen([sys.executable, __file__], stdout=ack)
            stack.callback(process.wait, _DEADLINE_S)
            stack.callback(process.send_signal, signal.SIGINT)
        rclpy.init()
        stack.callback(rclpy.try_shutdown)
        node = rclpy.create_node("camera")
        stack.callback(node.destroy_node)
        publisher = node.create_publisher(Image, "image", 4)
        deadline_s = time.monotonic() + _DEADLINE_S
        while publisher.get_subscription_count() < subscribers:
            assert time.monotonic() < deadline_s, "not every subscriber was discovered"
            time.sleep(0.1)

        def one_round() -> None:
            if mono8:
                image.step, image.encoding, image.data = width, "mono8", array("B", next(mono8))
            publisher.publish(image)
            for _ in range(subscribers):
                assert select.select([acks], [], [], _DEADLINE_S)[0], "a subscriber missed a frame"
                os.read(acks, 1)

        for _ in range(2):
            one_round()
        started_s = time.monotonic()
        for _ in range(frames):
            one_round()
        return frames / (time.monotonic() - started_s)


if __name__ == "__main__":
    rclpy.init()
    subscriber = rclpy.create_node("subscriber")
    subscriber.create_subscription(Image, "image", lambda image: os.write(1, image.data[-1:]), 4)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(subscriber)
    subscriber.destroy_node()
