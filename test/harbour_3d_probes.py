"""Algorithms that know the harbour's formula. The preset's width says how well they answer."""

import harbour_3d as harbour
import numpy as np
from geometry_msgs.msg import Quaternion
from std_msgs.msg import Header

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.algorithm.messages import Box3D, boxes_3d_message, cloud_message, path_message

RIGHT, WORSE, SILENT = "40x60@10", "32x48@10", "24x36@10"


def time_s(header):
    return (header.stamp.sec * 10**9 + header.stamp.nanosec - harbour.START_NS) / 1e9


def in_picture(frame, points_m):
    """By the preset's own camera info."""
    info = frame.camera_info
    u, v, depth = np.reshape(info.k, (3, 3)) @ np.atleast_2d(points_m).T
    inside = (np.abs(u / depth - (info.width - 1) / 2) <= info.width / 2) & (depth > 0)
    return inside & (np.abs(v / depth - (info.height - 1) / 2) <= info.height / 2)


class Oracle(AlgorithmNode):
    roles = ("camera",)

    def __init__(self, **options):
        super().__init__("oracle", **options)
        self.answers = self.create_result_publisher()
        self.previous_s = None
        for role in self.roles[:-1]:
            self.create_loaned_subscription(role, lambda _: None)
        self.create_loaned_subscription(self.roles[-1], self.on_input)

    def on_input(self, given):
        self.is_worse = str(self.preset) == WORSE
        if str(self.preset) != SILENT:
            self.answer(given, time_s(given.header))


class Detector(Oracle):
    task = "detection_3d"

    def answer(self, given, now_s):
        message = boxes_3d_message(given.header, [])
        for track in harbour.VESSELS:
            centre_m, xyzw = harbour.box_in(given.header.frame_id, track, now_s)
            if "camera" not in self.roles or in_picture(given, centre_m)[0]:
                name = f"{track} {self.is_worse and now_s > 1.5}"
                box = Box3D(centre_m + 3 * self.is_worse, harbour.HULL_M, 0, "boat", 1, name)
                (found,) = boxes_3d_message(given.header, [box]).detections
                found.bbox.center.orientation = Quaternion(**dict(zip("xyzw", xyzw, strict=True)))
                message.detections.append(found)
        self.answers.publish(message)


class Tracker(Detector):
    task = "tracking_3d"


class RadarTracker(Tracker):
    roles = ("radar",)


class Flow(Oracle):
    task = "scene_flow"
    roles = ("camera", "lidar")

    def answer(self, given, now_s):
        before_s, self.previous_s = self.previous_s, now_s
        flow_m = harbour.sweep_m(now_s) - harbour.sweep_m(before_s or 0) + 0.2 * self.is_worse
        columns = dict(zip(("flow_x", "flow_y", "flow_z"), flow_m.T, strict=True))
        self.answers.publish(cloud_message(given.header, columns))


class Mapper(Oracle):
    task = "reconstruction_3d"

    def answer(self, given, now_s):
        seen = in_picture(given, harbour.seen_from("camera", now_s, harbour.QUAY_M))
        points_m = harbour.seen_from("camera", 0, harbour.QUAY_M[seen])
        points_m[points_m[:, 0] > 0, 2] += 2 * self.is_worse
        header = Header(stamp=given.header.stamp, frame_id="odom")
        self.answers.publish(cloud_message(header, dict(zip("xyz", points_m.T, strict=True))))


class Forecaster(Oracle):
    task = "forecasting"
    roles = ("camera", "prompt")

    def answer(self, prompt, now_s):
        track = int(prompt.id.partition("@")[0])
        path_m = [harbour.centre_m(track, now_s + each) for each in prompt.ahead_s]
        path_m = np.add(path_m, (3 * self.is_worse, 4 * self.is_worse, 0))
        self.answers.publish(path_message(prompt.header, prompt.ahead_s, path_m), prompt=prompt)
