"""Small made-up runs with questions."""

import hashlib
from pathlib import Path

import numpy as np
from small_runs import SIZE, TOPIC, pinhole, samples, stamp_ns

from reeds_ros.codec import FrameFormat
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import Question, Truth

PROBES = Path(__file__).with_name("prompt_probes.py")


def about(name, *indexes, **more):
    frames_ns = tuple(map(stamp_ns, indexes))
    more = {"text": "the boat", "boxes_px": ((60.0, 50.0, 30.0, 20.0),), **more}
    return Question(name, "grounding", max(frames_ns), TOPIC, frames_ns, **more)


def forecast(name, at_ns):
    """The vessel moves 3 m in the one second ahead."""
    track = {"past_s": (-1.0, 0.0), "past_m": ((1.0, 0.0, 0.0), (4.0, 0.0, 0.0))}
    return Question(name, "forecasting", at_ns, ahead_s=(1.0,), future_m=((7.0, 0, 0),), **track)


def digest(index):
    return hashlib.sha256((samples(index) >> 2).astype(np.uint8)).hexdigest()[:16]


def assert_true_frames(notes, questions):
    by_id = {each.id: each for each in questions}
    index_at = {stamp_ns(index): index for index in range(60)}
    for note in notes:
        assert note["frames"] == [[ns, digest(index_at[ns])] for ns in by_id[note["id"]].frames_ns]


def asking_run(path, questions, frames=60, codec="bitplane"):
    calibration = Calibration(cameras={TOPIC: pinhole("camera_optical")} if frames else {})
    roles = {"camera": TOPIC} if frames else {}
    with create_run(path, roles=roles, calibration=calibration, simulated=True) as run:
        if frames:
            camera = run.camera(TOPIC, FrameFormat(*SIZE, 10), codec)
        for index in range(frames):
            camera.write(stamp_ns(index), samples(index))
        run.add_truth(Truth(questions=questions))
    return path
