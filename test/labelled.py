"""Labels for the tests, and where OpenCV alone puts them in a picture."""

from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.labels import Key, LabelClass, Labels, Track
from reeds_ros.simulation.voyage import START_NS

START_S = START_NS // 10**9
START_MS = 1000 * START_S
CAMERA = "/camera/image"
BY_HAND = {"source": "person", "author": "ada"}


def key(at_s, centre_m, angles_rad=(0, 0, 0), **more):
    fields = {"time_ms": START_MS + round(1000 * at_s), "centre_m": tuple(centre_m)}
    return Key(**BY_HAND | fields | {"angles_rad": angles_rad} | more)


def track(number, *keys, **more):
    fields = {"id": number, "class_name": "boat", "size_m": (8, 3, 2), "keys": keys}
    return Track(**BY_HAND | fields | more)


def labels_of(run, tracks, reviewed=()):
    return Labels(
        origin=run.truth().poses.origin,
        classes=read_classes() | {"boat": LabelClass()},
        reviews={START_S + each: "bo" for each in reviewed},
        tracks=tracks,
    )


def true_tracks(run, seconds=range(5)):
    """The simulator's vessels, with keys only at those seconds."""
    boxes = run.truth().boxes_3d.boxes
    boxes = boxes[np.isin(boxes["stamp_ns"], [START_NS + each * 10**9 for each in seconds])]
    return [
        track(
            int(number),
            *(
                key((box["stamp_ns"] - START_NS) / 1e9, box["centre_m"], (0, 0, box["yaw_rad"]))
                for box in own
            ),
            size_m=tuple(own["size_m"][0]),
        )
        for number in np.unique(boxes["track_id"])
        for own in [boxes[boxes["track_id"] == number]]
    ]


def true_boxes_px(run, at_s):
    """By track id: x, y, width and height of what the simulator drew."""
    truth = run.truth().boxes_2d[CAMERA]
    own = truth.boxes["stamp_ns"] == START_NS + round(at_s * 1e9)
    return dict(zip(truth.track_ids[own].tolist(), truth.boxes["xywh_px"][own], strict=True))


def corners_px(run, box, at_s, camera=None):
    """From the first pixel's outer corner."""
    camera = camera or run.calibration.cameras[CAMERA]
    mount = run.calibration.transform("base_link", camera.frame_id)
    pose = np.linalg.inv(run.pose_at(START_NS + round(at_s * 1e9)).world_from_body @ mount)
    own_m = np.array(list(product((-0.5, 0.5), repeat=3))) * box["size_m"]
    world_m = Rotation.from_euler("xyz", box["angles_rad"]).apply(own_m) + box["centre_m"]
    turn, k = cv2.Rodrigues(pose[:3, :3])[0], np.reshape(camera.k, (3, 3))
    return cv2.projectPoints(world_m, turn, pose[:3, 3], k, np.array(camera.d))[0][:, 0] + 0.5
