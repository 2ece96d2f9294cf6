"""What an evaluation settles before it replays: the smoke test, the options, and the runs."""

import os

import pytest
from function_runs import late_run, run_of_every_task
from small_runs import camera_run

from reeds_ros.algorithm import AlgorithmNode
from reeds_ros.cli import main
from reeds_ros.errors import UsageError
from reeds_ros.evaluation import evaluate
from reeds_ros.evaluation.run_list import list_runs
from reeds_ros.evaluation.scoring_options import GivenOptions
from reeds_ros.evaluation.specs import plan_algorithms

LATE_NODE = """
from reeds_ros.algorithm import AlgorithmNode

class Late(AlgorithmNode):
    task = "grounding"

    def __init__(self):
        super().__init__("late")
        self.create_loaned_subscription("prompt", lambda prompt: 1 / 0)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for name, split in (("c", "test"), ("a", "test"), ("b", "train"), (".d.partial", "test")):
        late_run(folder / name.strip("."), split=split).rename(folder / name)
    return folder


def test_smoke_finds_a_fault_that_only_a_late_prompt_shows(runs, tmp_path, capsys):
    (tmp_path / "late.py").write_text(LATE_NODE)
    out = tmp_path / "out"
    words = f"evaluate {runs} --algorithm {tmp_path}/late.py:Late --out {out} --smoke"
    assert main(words.split()) == 1
    assert "late at source@native: crashed: ZeroDivisionError" in capsys.readouterr().err
    assert [each.name for each in out.iterdir()] == ["logs"]
    assert "1 / 0" in (out / "logs/late.log").read_text()


def test_after_smoke_each_run_of_the_split_is_evaluated_afresh(runs, tmp_path):
    seen = tmp_path / "seen"

    def detect(image):
        print("called")
        with seen.open("a") as file:
            file.write(f"{image[0, 0, 0]} ")
        return [[60, 50, 90, 70, 1, "boat"]]

    out = tmp_path / "out"
    result = evaluate(
        runs, detect, task="detection_2d", out=out, presets="source@10", split="test", smoke=True
    )
    whole = list(range(0, 40, 2))
    assert list(map(int, seen.read_text().split())) == [30, 32, 34, *whole, *whole]
    assert [(row["run"], row["frames_offered"]) for row in result["results"]] == [
        ("a", 20),
        ("c", 20),
    ]
    assert (out / "logs/detect.log").read_text().count("called") == 40
    assert result["summary"][0]["metrics"]["ap"] == 1


def test_a_folder_stands_for_its_runs_in_order_of_name(runs):
    assert list_runs(runs, None) == [str(runs / name) for name in "abc"]
    with pytest.raises(UsageError, match="did you mean 'train'"):
        list_runs(runs, "trian")


def test_runs_that_wait_their_turn_hold_no_file_open(tmp_path):
    def count_and_stop(_):
        raise InterruptedError(len(os.listdir("/proc/self/fd")) - before)  # noqa: PTH208

    for number in range(30):
        late_run(tmp_path / f"run{number}", frames=2, late=1)
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with pytest.raises(InterruptedError) as caught:
        evaluate(tmp_path, lambda image: [], task="detection_2d", progress=count_and_stop)
    assert caught.value.args[0] < 10


def test_options_reach_the_scorer_and_one_without_effect_is_told(tmp_path, caplog):
    class Quiet(AlgorithmNode):
        task = "monocular_depth"

        def __init__(self):
            super().__init__("quiet")
            self.create_loaned_subscription("camera", lambda frame: None)

    (tmp_path / "late.py").write_text(LATE_NODE)
    result = evaluate(
        run_of_every_task(tmp_path / "run"),
        {"a": Quiet, "b": Quiet, "late": f"{tmp_path}/late.py:Late"},
        presets="source@10",
        options={"b.max_depth_m": 20, "max_depth_m": "50", "miss_distance_m": 2},
    )
    assert [row["options"]["max_depth_m"] for row in result["results"][:2]] == [50, 20]
    assert "has no effect: there is no option 'miss_distance_m'" in caplog.text


@pytest.mark.parametrize(
    ("spec", "key", "value", "said"),
    [
        ("sea_plane_depth", "max_depth", 5, "did you mean 'max_depth_m'"),
        ("sea_plane_depth", "max_depth_m", "far", "must be a finite number"),
        ("water_detector", "max_depth_m", 5, "no option 'max_depth_m' of detection_2d"),
        ("water_detector", "water.max_depth_m", 5, "for no algorithm 'water'"),
        ("some.module:Node", "max_depth", 5, "no task has .* did you mean 'max_depth_m'"),
        ("some.module:Node", "max_depth_m", -1, "must be a finite number"),
    ],
)
def test_a_wrong_option_is_refused_before_anything_starts(spec, key, value, said):
    with pytest.raises(UsageError, match=said):
        GivenOptions({key: value}).apply(plan_algorithms(spec, {}))


def test_a_baseline_keeps_its_name():
    assert plan_algorithms("kalman_tracker_2d", {})[0].name == "kalman_tracker_2d"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--task detection2d", "did you mean 'detection_2d'"),
        ("--task vqa --task grounding", "use --task NAME=TASK"),
        ("--task watr_detector=vqa", "did you mean 'water_detector'"),
        ("--algorithm http://127.0.0.1:1", "endpoint needs its task"),
        ("--option max_depth_m=3", "no option 'max_depth_m'"),
        ("--split test", "no run is of the split 'test'"),
    ],
)
def test_wrong_flags_exit_with_two(tmp_path, capsys, words, said):
    run, out = camera_run(tmp_path / "run", 2), tmp_path / "out"
    assert main(f"evaluate {run} --algorithm water_detector --out {out} {words}".split()) == 2
    assert said in capsys.readouterr().err
    assert not out.exists()
