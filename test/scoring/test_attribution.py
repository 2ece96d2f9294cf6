import numpy as np

from reeds_ros.scoring.attribution import attribute
from reeds_ros.scoring.spool import OUTPUT

MS = 1_000_000


def attributed(outputs, frames_ms=(10, 20, 30), revisable=False):
    """Each output is its step, the frames offered by then, and its stamp in ms."""
    rows = [(step, seen, round(stamp_ms * MS), 1, 0) for step, seen, stamp_ms in outputs]
    return attribute(np.array(frames_ms) * MS, np.array(rows, OUTPUT), revisable=revisable)


def test_a_late_answer_and_a_stamp_that_went_through_a_float_find_their_frame():
    result = attributed([(1, 2, 10), (2, 3, 30.0002)])
    assert result.outputs.tolist() == [0, 2]
    assert (result.answered().tolist(), result.remarks) == ([True, False, True], {})


def test_no_stamp_means_the_latest_frame():
    assert attributed([(0, 0, 0), (1, 1, 0), (5, 3, 0)]).outputs.tolist() == [-1, 0, 2]


def test_in_a_run_that_starts_at_zero_an_algorithm_that_stamps_can_mean_zero():
    assert attributed([(1, 2, 0), (2, 3, 10)], (0, 10, 20)).outputs.tolist() == [0, 1]
    assert attributed([(1, 2, 0), (2, 3, 0)], (0, 10, 20)).outputs.tolist() == [1, 2]


def test_stamps_of_no_frame_or_of_one_still_to_come_are_counted():
    result = attributed([(0, 1, 10), (0, 1, 15), (1, 2, 30)])
    assert result.outputs.tolist() == [0, -1, -1]
    assert ": 2, the first stamped 15000000 ns" in result.remarks["stray_outputs"]


def test_the_first_step_to_answer_counts_with_all_its_outputs_unless_answers_are_revisable():
    outputs = [(0, 1, 10), (0, 1, 10), (1, 2, 10), (1, 2, 20)]
    first = attributed(outputs)
    assert first.outputs.tolist() == [0, 0, -1, 1]
    assert first.remarks["repeated_outputs"].endswith(": 1")
    last = attributed(outputs, revisable=True)
    assert (last.outputs.tolist(), last.remarks) == ([-1, -1, 0, 1], {})


def test_rows_are_gathered_in_order_of_frame():
    result = attributed([(2, 3, 30), (2, 3, 99), (2, 3, 20), (2, 3, 10)])
    answers = result.answers(np.array([2, 1, 1, 3], np.uint32), np.arange(7), np.array([0, 2]))
    assert answers.frames_ns.tolist() == [10 * MS, 30 * MS]
    assert (answers.frames.tolist(), answers.rows.tolist()) == ([0, 0, 0, 1, 1], [4, 5, 6, 0, 1])
