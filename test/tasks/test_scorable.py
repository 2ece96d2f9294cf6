from dataclasses import replace

import numpy as np
from harbour_3d import harbour_truth
from scoring_fixtures import TOPIC, box_truth, stamps

from reeds_ros.tasks.prompts import Questions
from reeds_ros.tasks.scorable import scorable_tasks
from reeds_ros.truth import Truth
from reeds_ros.truth.records import NO_TRACK

BOXES = {"detection_2d", "detection_3d"}
TRACKS = {"tracking_2d", "tracking_3d"}


def tasks_of(flat, solid):
    truth = Truth(boxes_2d={TOPIC: flat}, boxes_3d=solid)
    return set(scorable_tasks(Questions(truth, {}, lambda *_: None, lambda *_: stamps(1)), [TOPIC]))


def test_boxes_serve_a_tracker_only_if_they_have_tracks():
    flat, solid = box_truth({0: [(1, (5, 5, 9, 9))]}).boxes_2d[TOPIC], harbour_truth().boxes_3d
    assert tasks_of(replace(flat, track_ids=np.array([7])), solid) >= BOXES | TRACKS
    solid.boxes["track_id"] = NO_TRACK
    assert tasks_of(flat, solid) & (BOXES | TRACKS) == BOXES
