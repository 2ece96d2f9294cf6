"""Large outputs, and the role that a task is scored by, through the real nodes."""

import pytest
from prompt_runs import PROBES
from small_runs import Evaluation, stamp_ns, stereo_run

from reeds_ros.log import open_run


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dense")
    probes = {"flood": "Flood", "backward": "Backward", "radar": "Radar"}
    return Evaluation(stereo_run(folder / "run"), folder / "out", probes, PROBES)


def test_outputs_do_not_pile_up_in_the_replay_node_between_two_frames(done):
    assert done.row("flood")["status"] == "ok", done.row("flood")["reason"]
    peaks_mb = [note["peak_mb"] for note in done.notes("flood")]
    assert len(peaks_mb) == 40
    assert peaks_mb[-1] - peaks_mb[0] < 80  # of 320 MB


def test_stereo_is_scored_by_the_left_view_whichever_comes_first(done):
    row = done.row("backward")
    assert (row["frames_offered"], row["frames_answered"]) == (19, 19)
    with open_run(done.out / row["outputs"]) as bag:
        (topic,) = (each.topic for each in bag.streams.values() if each.type.endswith("/Step"))
        step = bag.deserialize(next(bag.messages([topic])))
    assert (step.role, step.input_stamp.nanosec) == ("left", (stamp_ns(0) - 10**6) % 10**9)


def test_a_missing_input_is_named(done):
    reason = done.rows("radar")[0]["reason"]
    assert reason.startswith(
        "it was not run, for lack of an input: no stream plays the role 'radar'"
    )
