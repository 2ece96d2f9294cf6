"""Prompts and dense outputs with unmodified nodes, C programs, a player and a replay."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from bag_player import playing
from by_hand import HandNode
from executables import Started, command, finished
from prompt_runs import PROBES, about, asking_run, assert_true_frames, forecast
from small_runs import TOPIC, Evaluation, samples, stamp_ns

from reeds_ros.errors import DataError
from reeds_ros.evaluation import evaluate
from reeds_ros.replay.programs.description import read_program

TESTS = Path(__file__).parents[1]
PICTURES = [about("one", 2), about("again", 2), about("pair", 2, 6), about("last", 4, 11)]
IDS = [each.id for each in PICTURES]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    forecasts = [forecast(str(index), stamp_ns(index)) for index in (1, 5, 9)]
    return asking_run(tmp_path_factory.mktemp("run") / "run", PICTURES + forecasts, frames=12)


def spec(folder, name, **keys):
    node = {"command": f"{sys.executable} {TESTS / 'plain_prompt_nodes.py'} {name}"}
    keys = keys if "transport" in keys else {**node, "output": "/answer", **keys}
    (path := folder / f"{name}.yaml").write_text(json.dumps(keys))
    return path


@pytest.fixture(scope="module")
def programs(run, program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    flags = ["-std=c11", "-fsanitize=address,undefined", f"-I{TESTS.parent / 'include'}"]
    source = TESTS / "include/asked.c"
    subprocess.run([program("cc"), *flags, source, "-o", folder / "asked"], check=True)
    prompt = {"topic": "/prompt", "frames": "/image"}
    declared = {"parameters_m": 25, "depth": "relative"}
    specs = [
        spec(folder, "Grounder", task="grounding", inputs={"prompt": prompt}),
        spec(folder, "Hedger", task="forecasting", inputs={"prompt": "/prompt"}),
        spec(
            folder, "Depths", task="monocular_depth", inputs={"camera": "/image"}, declared=declared
        ),
        spec(folder, "asked", transport="loan", command="./asked {socket}"),
    ]
    rows = evaluate(run, list(map(str, specs)), out=folder / "out")["results"]
    for row in rows:
        assert row["status"] == "ok", row["reason"]
        log = (folder / "out" / row["log"]).read_text()
        row["notes"] = list(map(json.loads, re.findall(r"NOTE (.*)", log)))
    return {row["algorithm"]: row for row in rows}


def test_an_unmodified_node_has_the_frames_before_their_prompt(programs):
    row = programs["Grounder"]
    assert ([note["id"] for note in row["notes"]], row["frames_answered"]) == (IDS, 4)
    assert_true_frames(row["notes"], PICTURES)


def test_every_candidate_of_an_unmodified_forecaster_is_in_time(programs):
    row = programs["Hedger"]
    assert "late_outputs" not in row["unscored"]
    assert (row["metrics"]["ade_m"], row["metrics"]["min_ade_m"]) == (3, 0)


def test_an_unmodified_node_answers_images_with_images_and_may_declare(programs):
    row = programs["Depths"]
    assert (row["frames_answered"], row["options"]["depth"]) == (12, "relative")
    assert row["cost"]["parameters_m"] == 25


def test_a_c_program_gets_a_prompt_and_then_its_frames(programs):
    row, index_at = programs["asked"], {stamp_ns(index): index for index in range(12)}
    assert (row["frames_answered"], row["cost"]["flops_g"]) == (4, 4.5)
    for note, question in zip(row["notes"], PICTURES, strict=True):
        frames = [[ns, samples(index_at[ns])[-1, -1] >> 2] for ns in question.frames_ns]
        assert note == {"id": question.id, "frames": frames}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"inputs": {"camera": "/image"}}, "needs the role prompt"),
        ({"inputs": {"prompt": {"topic": "/p", "frames": "/answer"}}}, "already used by inputs"),
        ({"inputs": {"prompt": "/p", "camera": {"topic": "/i", "frames": "/f"}}}, "only a prompt"),
        ({"inputs": {"prompt": "/p"}, "declared": {"flops_g": -1}}, "flops_g must be a number"),
    ],
)
def test_a_nodes_file_is_checked(tmp_path, keys, cause):
    with pytest.raises(DataError, match=cause):
        read_program(spec(tmp_path, "Grounder", task="sparse_depth", **keys), {})


@pytest.mark.usefixtures("own_network")
def test_a_paced_prompt_is_missed_with_its_frame_and_forecasts_are_refused(run, tmp_path):
    probes = {"asked": "Asked", "forecaster": "Forecaster"}
    with playing(run, "--wait-for", TOPIC, "--skip", f"{TOPIC}:6", "--rate", 0.5):
        done = Evaluation(run, tmp_path / "out", probes, PROBES, from_topics=True)
    assert [note["id"] for note in done.notes("asked")] == ["one", "again", "last"]
    assert_true_frames(done.notes("asked"), PICTURES)
    assert (done.row("asked")["frames_offered"], done.row("asked")["frames_missed"]) == (4, 1)
    assert "cannot be evaluated with --from-topics" in done.rows("forecaster")[0]["reason"]


@pytest.mark.usefixtures("own_network")
def test_a_replay_asks_nodes_started_by_hand_but_shows_restoration_nothing(run, tmp_path):
    heard = {"run": run, "task": "grounding", "topic": "/probe/results", "out": tmp_path / "out"}
    with (
        Started(tmp_path / "scorer.log", command("scorer", **heard)) as scorer,
        HandNode(tmp_path / "asked.log", "prompt_probes.Asked") as asked,
        HandNode(tmp_path / "wiper.log", "prompt_probes.Wiper") as wiper,
    ):
        scorer.wait_to_say("found a publisher")
        wiper.wait_to_say("ready")
        assert finished(command("replay", run=run, lock_step=True)).returncode == 0
        assert scorer.wait() == 0
        wiper.wait_to_say("a replay shows the clean frames")
        assert asked.notes("id") == IDS
        notes = [{"id": name, "frames": frames} for name, frames in asked.notes("id", "frames")]
    assert_true_frames(notes, PICTURES)
    (row,) = json.loads((tmp_path / "out/result.json").read_text())["results"]
    assert (row["frames_offered"], row["metrics"]["accuracy"]) == (4, 1)
