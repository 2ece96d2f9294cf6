"""Algorithms that know a made-up scene of boats, and work out its truth from their camera info."""

import numpy as np

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import Box2D, boxes_2d_message, image_message

CLASSES = {0: "obstacle", 1: "water", 2: "sky"}
RANGES_M = {1: 20.0, 2: 90.0, 3: 400.0}


def boxes_px(k, time_s):
    """By track. The third boat reaches beyond the top of every crop."""
    slopes = {
        1: (-0.35 + 0.02 * time_s, 0.03, 0.17, 0.11),
        2: (0.2 - 0.02 * time_s, -0.06, 0.13, 0.08),
        3: (-0.1, -0.22, 0.15, 0.14),
    }
    scale, centre_px = np.array([k[0], k[4]] * 2), (k[2] + 0.5, k[5] + 0.5, 0, 0)
    return {track: scale * box + centre_px for track, box in slopes.items()}


def instances(k, size, time_s):
    x, y = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    ids = np.zeros(x.shape, np.uint16)
    for track, (left, top, width, height) in boxes_px(k, time_s).items():
        ids[np.hypot((x - left) / width - 0.5, (y - top) / height - 0.5) < 0.5] = track
    return ids


def classes(k, size, time_s):
    x, y = np.meshgrid((np.arange(size[0]) - k[2]) / k[0], (np.arange(size[1]) - k[5]) / k[4])
    return np.uint16(np.where(instances(k, size, time_s), 0, np.where(y > 0.13 * x - 0.1, 1, 2)))


def scenery(time_s):
    """64x40 samples of ten bits. The run has each as 3x3 pixels."""
    return np.random.default_rng(round(4 * time_s)).integers(0, 1024, (40, 64), np.uint16)


class _Knowing(AlgorithmNode):
    """Its presets' sizes say how it answers, so that one process gives all three ways."""

    def __init__(self, **options):
        super().__init__("knowing", **options)
        self.answers = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono16")

    def on_frame(self, frame):
        stamp, info = frame.header.stamp, frame.camera_info
        if info.height != 28:
            time_s = stamp.sec % 100 + stamp.nanosec / 1e9
            self.answers.publish(self.answer(frame, info, time_s, is_spoilt=info.height == 30))


class Detector(_Knowing):
    """When spoilt, it misses the farthest boat."""

    task = "detection_2d"

    def answer(self, frame, info, time_s, is_spoilt):
        boxes = list(boxes_px(info.k, time_s).values())[: 2 if is_spoilt else 3]
        return boxes_2d_message(frame.header, [Box2D(box, "boat") for box in boxes])


class Tracker(_Knowing):
    """When spoilt, it renames every boat halfway."""

    task = "tracking_2d"

    def answer(self, frame, info, time_s, is_spoilt):
        name = "later" if is_spoilt and time_s >= 3 else "boat"
        boxes = boxes_px(info.k, time_s).items()
        return boxes_2d_message(frame.header, [Box2D(b, track=f"{name} {n}") for n, b in boxes])


class Classes(_Knowing):
    task = "semantic_segmentation"

    def answer(self, frame, info, time_s, is_spoilt):
        mask = classes(info.k, (info.width, info.height), time_s)
        return image_message(frame.header, np.roll(np.uint8(mask), 2 * is_spoilt, axis=1))


class Instances(_Knowing):
    """Its ids are not the truth's."""

    task = "instance_segmentation"

    def answer(self, frame, info, time_s, is_spoilt):
        mask = np.int32([0, 70_000, 1, 9])[instances(info.k, (info.width, info.height), time_s)]
        return image_message(frame.header, np.roll(mask, 2 * is_spoilt, axis=1))


class Restorer(_Knowing):
    """When spoilt, it gives back what it was lent."""

    task = "restoration"

    def answer(self, frame, info, time_s, is_spoilt):
        clean = scenery(time_s)[4:36] << 6
        return image_message(frame.header, frame.pixels if is_spoilt else clean)


class _Blind(AlgorithmNode):
    """A trivial answer: the same in every frame."""

    def __init__(self, **options):
        super().__init__("blind", **options)
        self.answers = self.create_result_publisher()
        self.create_loaned_subscription("camera", self.on_frame)

    def on_frame(self, frame):
        self.answers.publish(self.answer(frame.header, *frame.pixels.shape))


class FixedBoxes(_Blind):
    """Sixteen boats side by side, across the middle."""

    task = "detection_2d"

    def answer(self, header, height, width):
        boxes = [(n * width / 16, 0.52 * height, width / 16, height / 16) for n in range(16)]
        return boxes_2d_message(header, [Box2D(b, "boat", 1, str(n)) for n, b in enumerate(boxes)])


class FixedTracks(FixedBoxes):
    task = "tracking_2d"


class FixedBands(_Blind):
    """A quarter of sky, a quarter of land and a half of water."""

    task = "semantic_segmentation"

    def answer(self, header, height, width):
        rows = np.uint8([2, 0, 1, 1])[4 * np.arange(height) // height]
        return image_message(header, np.tile(rows[:, None], width))


class FixedObjects(_Blind):
    """The boxes of FixedBoxes, filled."""

    task = "instance_segmentation"

    def answer(self, header, height, width):
        mask = np.zeros((height, width), np.uint8)
        mask[round(0.52 * height) :][: height // 16] = 1 + 16 * np.arange(width) // width
        return image_message(header, mask)
