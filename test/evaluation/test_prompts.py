"""The role `prompt`, through the real nodes."""

import pytest
from prompt_runs import PROBES, about, asking_run, assert_true_frames, digest, forecast
from small_runs import Evaluation, stamp_ns

from reeds_ros.replay.prompt_feed import MAX_KEPT_FRAMES

SOURCE, SMALL = "source@native", "80x40@10"
# More first frames wait at once than there is room for.
FAR = [(index, 59 - index) for index in range(MAX_KEPT_FRAMES + 4)]
QUESTIONS = [
    *(about(f"far {first}", first, second) for first, second in FAR),
    about("first", 24, pixels_px=((79.5, 59.5), (10.0, 2.0))),
    about("again", 24, text="the other boat"),
    about("twice", 26, 26),
    about("even", 22, 30),
    about("cut", 28, pixels_px=((10.0, 2.0),)),
    about("lacking", 24, 25.5),
    forecast("early", stamp_ns(10) + 5),
    forecast("middle", stamp_ns(41)),
    forecast("after", stamp_ns(61)),
]


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prompts")
    names = ("Asked", "Unasked", "Unprompted", "Boastful", "Forecaster", "Peeker")
    probes = {name.lower(): name for name in names}
    run = asking_run(folder / "run", QUESTIONS)
    return Evaluation(run, folder / "out", probes, PROBES, presets=[SOURCE, SMALL])


def test_each_prompt_lends_its_own_frames_in_order_of_time(asked):
    notes = asked.notes("asked")
    assert len(notes) == len(FAR) + 5
    assert_true_frames(notes, QUESTIONS)
    stamps_ns = [note["stamp"] for note in notes]
    assert stamps_ns == sorted(set(stamps_ns)) == [note["now"] for note in notes]
    assert [note["text"] for note in notes[:2]] == ["the boat", "the other boat"]


def test_an_answer_finds_its_prompt(asked):
    row = asked.row("asked")
    assert row["status"] == "ok", row["reason"]
    assert row["frames_offered"] == row["frames_answered"] == len(FAR) + 5
    assert row["metrics"]["accuracy"] == 1
    assert "1 about a frame that the run lacks" in row["unscored"]["unasked_prompts"]


def test_a_preset_is_asked_only_what_it_shows(asked):
    notes = asked.notes("asked", SMALL)
    assert [note["id"] for note in notes] == ["first", "again", "twice", "even"]
    assert notes[0]["pixels"] == [[39.5, 19.5]]
    remark = asked.row("asked", SMALL)["unscored"]["unasked_prompts"]
    assert "1 about points that the preset's crop cuts away" in remark
    assert f"{len(FAR)} about a frame that the preset's rate leaves out" in remark


def test_prompts_share_the_decoding_of_a_camera(asked):
    without_room = 5  # the last four of FAR's first frames, and that of "even"
    assert asked.result["runs"][0]["frames_decoded"] == 60 + without_room


def test_a_run_without_questions_says_so(asked):
    row = asked.row("unasked")
    assert (row["frames_offered"], row["metrics"]["accuracy"]) == (0, None)
    assert "holds no vqa question about /camera/image" in row["unscored"]["no_prompts"]


def test_what_a_node_declares_is_checked_and_reported(asked):
    assert "declared flops_g must be a number" in asked.row("boastful")["reason"]
    cost = asked.row("asked")["cost"]
    assert (cost["parameters_m"], cost["precision"]) == (2, "int8")


def test_a_task_may_need_a_role(asked):
    assert "needs a subscription to the role 'lidar'" in asked.row("unprompted")["reason"]


def test_a_forecast_has_no_preset_and_may_follow_the_last_message(asked):
    notes = asked.notes("forecaster", None)
    assert [(n["id"], n["frames"], n["ticks"]) for n in notes] == [
        ("early", 0, 1),
        ("middle", 0, 4),
        ("after", 0, 6),
    ]
    row = asked.row("forecaster", None)
    assert (row["inputs"], row["metrics"]["ade_m"]) == ({"prompt": ""}, pytest.approx(3))


def test_a_forecasters_pool_holds_no_later_frame(asked):
    for note, now in zip(asked.notes("peeker")[:2], (10, 41), strict=True):
        assert max(index for index in range(60) if digest(index) in note["pool"]) == now


@pytest.mark.parametrize(("codec", "most_decoded"), [("bitplane", 3), ("hevc", 39)])
def test_only_the_frames_needed_are_decoded_even_from_before_the_start(
    tmp_path, codec, most_decoded
):
    questions = [about("before", 1), about("across", 3, 47), about("shared", 45, 47)]
    run = asking_run(tmp_path / "run", [*questions, about("after", 55)], codec=codec)
    span = {"start_s": 0.5, "end_s": 2.5, "presets": [SOURCE]}
    done = Evaluation(run, tmp_path / "out", {"asked": "Asked"}, PROBES, **span)
    assert [note["id"] for note in done.notes("asked")] == ["across", "shared"]
    assert_true_frames(done.notes("asked"), questions)
    assert 3 <= done.result["runs"][0]["frames_decoded"] <= most_decoded


def test_a_run_for_forecasting_needs_no_stream(tmp_path):
    questions = [forecast("one", stamp_ns(0)), forecast("two", stamp_ns(40))]
    run = asking_run(tmp_path / "run", questions, frames=0)
    done = Evaluation(run, tmp_path / "out", {"f": "Forecaster"}, PROBES)
    assert [note["ticks"] for note in done.notes("f", None)] == [0, 4]
    assert done.row("f", None)["frames_answered"] == 2
