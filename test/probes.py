"""Algorithms that report what they are given, or misbehave. Each runs in a process of its own."""

import asyncio
import ctypes
import hashlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.task import Future
from rclpy.time import Time
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.algorithm import AlgorithmNode


def digest(pixels):
    return hashlib.sha256(pixels).hexdigest()[:16]


def stamp_ns(message):
    return Time.from_msg(message.header.stamp).nanoseconds


def detection(x, y, width, height, class_id="boat", score=1.0):
    found = Detection2D(results=[ObjectHypothesisWithPose()])
    found.results[0].hypothesis.class_id, found.results[0].hypothesis.score = class_id, score
    found.bbox.center.position.x, found.bbox.center.position.y = x + width / 2, y + height / 2
    found.bbox.size_x, found.bbox.size_y = width, height
    return found


class Probe(AlgorithmNode):
    task = "detection_2d"
    role = "camera"

    def __init__(self, **options):
        super().__init__("probe", **options)
        encoding = self.declare_parameter("encoding", "mono8").value
        self.create_loaned_subscription(self.role, self.on_frame, encoding=encoding)
        self.answers = self.create_result_publisher()
        self.seen = 0
        self.set_up()

    def set_up(self):
        pass

    def on_frame(self, *frames):
        pass

    def note(self, **facts):
        sys.stdout.write(f"NOTE {json.dumps({'preset': str(self.preset), **facts})}\n")

    def now_ns(self):
        return self.get_clock().now().nanoseconds

    def answer(self, frame, *detections):
        self.answers.publish(Detection2DArray(header=frame.header, detections=list(detections)))


class Watcher(Probe):
    def on_frame(self, frame):
        self.note(
            stamp_ns=stamp_ns(frame),
            clock_ns=self.now_ns(),
            digest=digest(frame.pixels),
            shape=frame.pixels.shape,
            facts=[frame.bit_depth, frame.exposure_s, frame.gain_db, frame.header.frame_id],
            pid=os.getpid(),
        )


class Honest(Probe):
    """Its answers depend on the pixels, the frame before, a timer and the order of a set."""

    def set_up(self):
        self.previous, self.ticks = None, 0
        self.create_timer(0.07, self.tick)

    def tick(self):
        self.ticks += 1

    def on_frame(self, frame):
        scale = self.preset.width / 160
        change = 0 if self.previous is None else np.abs(frame.pixels / 255 - self.previous).mean()
        shift = frame.pixels[5, 5] / 50 + change + self.ticks % 3 + hash("boat") % 2
        self.answer(frame, detection(*(scale * np.array([60 + shift, 50, 30, 20]))))
        self.previous = frame.pixels


class SlowToStart(Watcher):
    @classmethod
    def load(cls):
        print("loading")
        time.sleep(5)


class Keeper(Probe):
    """Keeps only slices, of as many frames as it may."""

    def set_up(self):
        self.kept = []

    def on_frame(self, frame):
        if len(self.kept) < 8:
            view = frame.pixels[10:20].reshape(-1)
            self.kept.append((view, view.copy()))

    def on_run_end(self):
        self.note(unchanged=[bool((view == copy).all()) for view, copy in self.kept])


class Lingers(Probe):
    """Stays in its first step until the file named by `until` exists."""

    def on_frame(self, frame):
        before, until = digest(frame.pixels), Path(self.declare_parameter("until", "").value)
        while not until.exists():
            time.sleep(0.05)
        self.note(unchanged=digest(frame.pixels) == before)


class Littering(Probe):
    """Leaves each frame in a reference cycle, with the collector off."""

    def on_frame(self, frame):
        import gc

        gc.disable()
        frame.cycle = frame


class Mapper(Probe):
    def on_frame(self, frame):
        address = frame.pixels.ctypes.data
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, rights, _, _, inode, *name = line.split()
            start, end = (int(each, 16) for each in span.split("-"))
            if start <= address < end:
                self.note(place=[name[0], inode, address - start], rights=rights)

    def on_run_end(self):
        maps = Path("/proc/self/maps").read_text().splitlines()
        self.note(pools=sorted({line.split(maxsplit=5)[5] for line in maps if "memfd:" in line}))


class Timed(Probe):
    def set_up(self):
        self.gain = self.declare_parameter("gain", 1.0).value
        self.note(event="made", clock_ns=self.now_ns(), gain=self.gain)
        self.create_timer(0.25, self.tick)
        self.once = self.create_timer(0.33, self.tick_once)
        self.create_subscription(TFMessage, "/tf_static", self.on_transforms, 1)

    def on_transforms(self, message):
        self.note(event="transforms", frames=[each.child_frame_id for each in message.transforms])

    def tick(self):
        self.note(event="tick", clock_ns=self.now_ns())

    def tick_once(self):
        self.note(event="once", clock_ns=self.now_ns())
        self.destroy_timer(self.once)

    def on_frame(self, frame):
        self.note(event="frame", clock_ns=self.now_ns())

    def on_run_end(self):
        self.get_logger().info("the run has ended")


class Threaded(Probe):
    async def on_frame(self, frame):
        found = Future()
        threading.Timer(0.002, found.set_result, [detection(60.0, 50.0, 30.0, 20.0)]).start()
        await asyncio.to_thread(self.answer, frame, await found)


class LooselyTyped(Probe):
    def on_frame(self, frame):
        self.answer(frame, detection(np.float32(60), 50, 30, np.int64(20), score=1))


class Twice(Probe):
    def set_up(self):
        self.create_loaned_subscription("camera", self.on_frame, encoding="rgb8")

    def on_frame(self, frame):
        self.note(shape=frame.pixels.shape)


class Manifold(Probe):
    count = 64

    def set_up(self):
        for _ in range(self.count - 1):
            self.create_loaned_subscription("camera", lambda frame: None)


class TooManifold(Manifold):
    count = 65


class Wide(Probe):
    cores = 2

    def on_frame(self, frame):
        self.note(cores=len(os.sched_getaffinity(0)), threads=os.environ["OMP_NUM_THREADS"])


class Narrow(Wide):
    cores = 1


class Greedy(Probe):
    def on_run_end(self):
        np.ones(200_000_000, np.uint8)


class Stereo(Probe):
    task = "odometry"
    role = ("left", "right")

    def on_frame(self, left, right):
        digests = [digest(left.pixels), digest(right.pixels)]
        stamps_ns = [stamp_ns(left), stamp_ns(right)]
        self.note(stamps_ns=stamps_ns, digests=digests, tx=right.camera_info.p[3])


class RightOnly(Watcher):
    role = "right"


class LastWord(Probe):
    role = "left"

    def on_run_end(self):
        self.note(clock_ns=self.now_ns())


class Blind(Probe):
    task = "odometry"
    role = "lidar"

    def set_up(self):
        self.create_loaned_subscription("imu", self.on_imu)

    def on_frame(self, cloud):
        facts = {"x": cloud.points["x"].tolist(), "writeable": cloud.points.flags.writeable}
        self.note(role="lidar", stamp_ns=stamp_ns(cloud), clock_ns=self.now_ns(), **facts)
        self.answers.publish(PoseStamped(header=cloud.header))

    def on_imu(self, imu):
        self.note(role="imu", clock_ns=self.now_ns(), up=imu.linear_acceleration.z)


class Marksman(Probe):
    """Compares the centroid of what is drawn with where the camera info puts a known ray."""

    def on_frame(self, frame):
        pixels, info = frame.pixels.astype(float), frame.camera_info
        drawn = [
            np.average(np.arange(pixels.shape[1 - axis]), weights=pixels.sum(axis))
            for axis in (0, 1)
        ]
        ray = np.array([0.21, -0.09, 1.0])
        by_k, by_p = info.k.reshape(3, 3) @ ray, info.p.reshape(3, 4) @ [*ray, 1.0]
        miss_px = max(np.linalg.norm(each[:2] - drawn) for each in (by_k, by_p))
        self.note(miss_px=miss_px, size=[info.width, info.height], stamp_ns=stamp_ns(frame))


class Reciter(Probe):
    """Answers from a COCO file about 1920x1080 pictures, mapped as the docs define a preset."""

    def set_up(self):
        truth = json.loads(Path(self.declare_parameter("truth", "").value).read_text())
        answers = self.declare_parameter("answers", "").value
        self.boxes = json.loads(Path(answers).read_text()) if answers else truth["annotations"]
        self.image_ids = iter(sorted(image["id"] for image in truth["images"]))

    def on_frame(self, frame):
        size, image_id = np.array(frame.pixels.shape[::-1]), next(self.image_ids)
        scale = max(size / (1920, 1080))
        origin = ((1920, 1080) - size / scale) / 2
        found = [
            detection(
                *(box["bbox"][:2] - origin) * scale,
                *np.array(box["bbox"][2:]) * scale,
                str(box["category_id"]),
                box.get("score", 1.0),
            )
            for box in self.boxes
            if box["image_id"] == image_id
        ]
        self.answer(frame, *found)


class Faulty(Probe):
    """Does its one wrong thing on the fourth frame, while holding the third."""

    def on_frame(self, frame):
        self.seen += 1
        if self.seen == 4:
            self.misbehave(frame)
        self.previous = frame.pixels


class Raises(Faulty):
    def misbehave(self, frame):
        if self.preset.is_source:
            raise ValueError("<b>no boats</b> today")


class Exits(Faulty):
    def misbehave(self, frame):
        os._exit(3)


class Segfaults(Faulty):
    def misbehave(self, frame):
        ctypes.string_at(0)


class Scribbles(Faulty):
    def misbehave(self, frame):
        ctypes.memset(frame.pixels.ctypes.data, 0, 100)


class Hangs(Faulty):
    def misbehave(self, frame):
        time.sleep(600)


class Killed(Faulty):
    def misbehave(self, frame):
        if child := os.fork():  # which keeps the socket open
            self.note(child=child)
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(600)


class AnswersNan(Faulty):
    def misbehave(self, frame):
        self.answer(frame, detection(float("nan"), 1.0, 2.0, 3.0))


class AnswersAPose(Faulty):
    def misbehave(self, frame):
        self.answers.publish(PoseStamped(header=frame.header))


class AnswersAList(Faulty):
    def misbehave(self, frame):
        self.answers.publish([1, 2, 3, 4])


class AnswersANumberAsClass(Faulty):
    def misbehave(self, frame):
        self.answer(frame, detection(1.0, 1.0, 2.0, 3.0, class_id=1))


class Hoards(Probe):
    def set_up(self):
        self.kept = []

    def on_frame(self, frame):
        if self.preset.is_source:
            self.kept.append(frame.pixels[0])


class Cheats(Probe):
    role = "ais"


class CheatsPastTheApi(Probe):
    def set_up(self):
        from reeds_ros.algorithm.node import Request

        self._AlgorithmNode__wiring.requests.append(Request(("gnss",), "mono8", {}, print))


class PublishesEarly(Probe):
    def set_up(self):
        self.answers.publish(Detection2DArray())


class PublishesLate(Faulty):
    def misbehave(self, frame):
        def publish_until_refused():
            for _ in range(10_000):
                self.answers.publish(Detection2DArray())
                time.sleep(0.001)

        threading.Thread(target=publish_until_refused, daemon=True).start()


class Cancelled(Probe):
    async def on_frame(self, frame):
        if self.preset.is_source:
            raise asyncio.CancelledError


class Choosy(Probe):
    def set_up(self):
        assert not self.preset.is_source, "too big"


class Forgetful(Probe):
    def __init__(self):
        self.create_result_publisher()


class InvalidThenDead(Probe):
    def on_frame(self, frame):
        self.seen += 1
        if self.preset.is_source and self.seen == 1:
            self.answer(frame, detection(float("nan"), 1.0, 2.0, 3.0))
            time.sleep(0.5)
        if self.preset.is_source and self.seen == 60:
            os.abort()


class Dawdles(Probe):
    def set_up(self):
        self.helper = subprocess.Popen(["sleep", "600"])

    def on_frame(self, frame):
        self.note(started=True)
        time.sleep(0.5)


class Steady(Honest):
    def on_frame(self, frame):
        time.sleep(0.1)
        super().on_frame(frame)
