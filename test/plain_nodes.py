"""Ordinary ROS 2 nodes that import nothing of this project: `python plain_nodes.py NAME ARGS`."""

import contextlib
import gc
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import zlib

import rclpy
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, Imu, PointCloud2

FLIMSY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
NICENESS = 10  # what only has to keep running leaves the cores to other tests


def note(**facts):
    print("NOTE", json.dumps(facts), flush=True)


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def compute(seconds):
    until_s = time.thread_time() + seconds
    while time.thread_time() < until_s:
        pass


class Prompt(Node):
    """Knows that the boat is on a parabola. Every queue of it holds one message."""

    input_type, input_qos, output_type = Image, FLIMSY, PoseStamped

    def __init__(self, **options):
        super().__init__(type(self).__name__.lower(), **options)
        self.frames = 0
        self.poses = self.create_publisher(self.output_type, "pose", FLIMSY)
        self.create_subscription(self.input_type, "image", self.on_image, self.input_qos)

    def on_image(self, image):
        self.frames += 1
        self.track(image)

    def track(self, image):
        self.answer(image)

    def answer(self, image):
        pose, seconds = PoseStamped(header=image.header), stamp_ns(image) % 10**11 / 1e9
        pose.pose.position.x, pose.pose.position.y = seconds, seconds**2
        if self.output_type is Odometry:
            odometry = Odometry(header=image.header)
            odometry.pose.pose, pose = pose.pose, odometry
        self.poses.publish(pose)

    def at_exit(self):
        note(frames=self.frames)


class Threaded(Prompt):
    """A thread polls for the newest frame, so one that comes too soon is lost."""

    def __init__(self):
        super().__init__()
        self.newest = None
        threading.Thread(target=self.poll, daemon=True).start()

    def on_image(self, image):
        self.newest = image

    def poll(self):
        while True:
            image, self.newest = self.newest, None
            if image:
                super().on_image(image)
            time.sleep(0.005)


class Late(Threaded):
    """Answers three frames late, and the last ones once no more frames come."""

    output_type = Odometry

    def __init__(self):
        self.waiting = queue.SimpleQueue()
        super().__init__()

    def track(self, image):
        compute(0.01)
        self.waiting.put(image)
        if self.waiting.qsize() > 3:
            self.answer(self.waiting.get())

    def at_exit(self):
        while not self.waiting.empty():
            self.answer(self.waiting.get())
        super().at_exit()
        time.sleep(0.1)


class KeyFrames(Threaded):
    """Answers every tenth frame, after a wait such as for a GPU."""

    def track(self, image):
        if self.frames % 10 == 0:
            threading.Event().wait(0.3)
            self.answer(image)


class OnATimer(Prompt):
    def __init__(self):
        super().__init__()
        self.newest = None
        self.create_timer(0.1, lambda: self.newest and self.answer(self.newest))

    def track(self, image):
        self.newest = image


class OnTheRunsClock(Prompt):
    def __init__(self):
        super().__init__(parameter_overrides=[Parameter("use_sim_time", value=True)])
        self.newest = None
        self.create_timer(0.02, lambda: self.newest and self.answer(self.newest))

    def track(self, image):
        self.newest = image


class Mute(Prompt):
    def track(self, image):
        pass


class NeverSpins(Prompt):
    def __init__(self):
        super().__init__()
        threading.Event().wait()


class WarmsUp(Prompt):
    """Waits long for a GPU at its first frame, and briefly in the same place at the others."""

    def track(self, image):
        threading.Event().wait(4 if self.frames == 1 else 0.05)
        self.answer(image)


class ClosesALoop(Prompt):
    """Computes for six seconds after one of its answers."""

    def track(self, image):
        self.answer(image)
        if self.frames == 5:
            (closing := threading.Thread(target=self.close_loop)).start()
            closing.join()

    def close_loop(self):
        os.nice(NICENESS)  # of this thread alone
        until_s = time.monotonic() + 6
        while time.monotonic() < until_s:
            pass


class Spinner(Prompt):
    """Never rests, and answers every other frame."""

    def __init__(self):
        super().__init__()
        subprocess.Popen(["nice", f"-n{NICENESS}", "sh", "-c", "while :; do :; done"])

    def track(self, image):
        if self.frames % 2:
            self.answer(image)


class SlowToLoad(Prompt):
    input_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

    def __init__(self):
        super().__init__()
        time.sleep(4)


class Delegates(Prompt):
    """Its work and its memory are in other processes, of which one has left its session."""

    def __init__(self):
        super().__init__()
        hoard = "import time; kept = b'x' * 200_000_000; print(flush=True); time.sleep(900)"
        options = {"start_new_session": True, "stdout": subprocess.PIPE}
        self.helper = subprocess.Popen([sys.executable, "-c", hoard], **options)
        self.helper.stdout.readline()

    def track(self, image):
        work = "import time\nwhile time.process_time() < 0.05: pass"
        subprocess.run([sys.executable, "-S", "-c", work], check=True)
        cores = os.sched_getaffinity(self.helper.pid)
        note(pids=[os.getpid(), self.helper.pid], cores=len(cores))
        self.answer(image)


class StartsAnother(Prompt):
    """Starts a second ROS process at its first frame, and waits until its delay is long over."""

    def track(self, image):
        if self.frames == 1:
            subprocess.Popen([sys.executable, __file__, "Relay"])
            while os.listdir(os.environ["DELAYS"]):  # noqa: PTH208
                time.sleep(0.1)
            time.sleep(7)
        self.answer(image)


class Witness(Prompt):
    """Notes all that it is given."""

    def __init__(self):
        from rosgraph_msgs.msg import Clock
        from tf2_msgs.msg import TFMessage

        from reeds_ros.msg import RadarScan  # a message, which a radar's node cannot do without

        super().__init__(parameter_overrides=[Parameter("use_sim_time", value=True)])
        kinds = {"right/image": Image, "right/camera_info": CameraInfo, "camera_info": CameraInfo}
        kinds |= {"points": PointCloud2, "radar": RadarScan, "imu": Imu, "clock": Clock}
        for topic, kind in kinds.items():
            self.create_subscription(kind, topic, lambda m, t=topic: self.see(t, m), FLIMSY)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self.create_subscription(TFMessage, "tf_static", self.on_transforms, latched)
        files = {each: open(each).read() for each in sys.argv[2:] if os.path.isfile(each)}  # noqa: PTH113, PTH123, SIM115
        note(topic="start", arguments=sys.argv[2:], files=files, setting=os.environ.get("SETTING"))

    def on_transforms(self, message):
        note(topic="tf_static", frames=[each.child_frame_id for each in message.transforms])

    def see(self, topic, message):
        if topic == "clock":
            note(topic=topic, stamp_ns=message.clock.sec * 10**9 + message.clock.nanosec)
            return
        data = getattr(message, "data", getattr(message, "echoes", b""))
        facts = {"crc": zlib.crc32(data), "bytes": len(data), "p": list(getattr(message, "p", []))}
        note(topic=topic, stamp_ns=stamp_ns(message), **facts)

    def track(self, image):
        self.see("image", image)
        self.answer(image)

    def at_exit(self):
        note(topic="end", nodes=sorted(self.get_node_names()))


class Whole(Prompt):
    def track(self, image):
        note(crc=zlib.crc32(image.data), encoding=image.encoding, step=image.step)
        self.answer(image)

    def at_exit(self):
        pass


class Relay(Node):
    def __init__(self):
        super().__init__("relay")
        images = self.create_publisher(Image, "image", FLIMSY)
        self.create_subscription(Image, "raw", images.publish, FLIMSY)

    def at_exit(self):
        pass


class WantsJpeg(Prompt):
    input_type = CompressedImage


class GivesImages(Prompt):
    output_type = Image


class WantsADeadline(Prompt):
    input_qos = QoSProfile(depth=1, deadline=Duration(seconds=1))


class Dies(Prompt):
    def track(self, image):
        if self.frames == 3:
            raise ValueError("lost [bold]track")
        self.answer(image)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # `&` in a shell ignores it
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    gc.freeze()  # for a quicker exit
    node = globals()[sys.argv[1]]()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            rclpy.spin_once(node, timeout_sec=0.2)
    node.at_exit()
