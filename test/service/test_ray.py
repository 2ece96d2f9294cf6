"""Passes on a real Ray cluster of this machine, in a network namespace of its own."""

import json
import secrets
import shutil
import subprocess
import sys

import pytest
from services import REEDS, RayCluster, Server, until
from submitted import doing, write

from reeds_ros.cli.dispatch import main

SLOW = "import os, time; print('step on', os.environ.get('XDG_CACHE_HOME')); time.sleep(0.15)"
OF_A_FUNCTION = """
import sys
from reeds_ros.evaluation import evaluate
result = evaluate(sys.argv[1], lambda image: [], task="detection_2d", ray=sys.argv[2])
print(result["results"][0]["frames_answered"])
"""


@pytest.fixture
def runs(short_runs, tmp_path):
    return [shutil.copytree(run, tmp_path / f"disk{n}/run") for n, run in enumerate(short_runs)]


@pytest.fixture
def cluster(own_network, runs, monkeypatch):
    """The head has only the first run, and the other node only the second."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with RayCluster() as started:
        started.add_node(hidden=[runs[1].parent])
        started.add_node(hidden=[runs[0].parent])
        yield started


def test_passes_go_where_their_runs_lie_and_outlive_a_node(cluster, runs, tmp_path, usual_scores):
    spec = f"{write(tmp_path, doing(SLOW))}/harbour.py:Other"
    words = [*REEDS, "evaluate", *runs, "--algorithm", spec, "--ray", cluster.ADDRESS, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, "--out", tmp_path / "out"], **pipes) as evaluation:
        try:
            until(lambda: 1 in cluster.running_on() or evaluation.poll() is not None, "the pass")
            cluster.kill(1)
            cluster.add_node(hidden=[runs[0].parent])
            out, said = evaluation.communicate(timeout=300)
        finally:
            evaluation.kill()
    assert evaluation.returncode == 0, said
    assert f"was lost, so the pass over {runs[1]} starts again" in said
    for own, usual in zip(json.loads(out)["results"], usual_scores["results"], strict=True):
        assert (own["metrics"], own["accuracy"]) == (usual["metrics"], usual["accuracy"])
        assert (tmp_path / "out" / own["outputs"] / "metadata.yaml").is_file()
    steps = sorted((tmp_path / "out/logs/other.log").read_text().splitlines())
    assert steps == [f"step on {cluster.cache(node)}" for node in (0, 2) for _ in range(15)]

    called = [sys.executable, "-c", OF_A_FUNCTION]
    assert subprocess.check_output([*called, runs[0], cluster.ADDRESS], timeout=120) == b"15\n"
    cluster.kill(2)
    refused = subprocess.run([*called, runs[1], cluster.ADDRESS], timeout=300, check=False, **pipes)
    assert f"lacks the run {runs[1]}" in refused.stderr


def test_the_service_spreads_its_passes_and_outlives_a_node(
    sandbox, cluster, runs, tmp_path, usual_scores
):
    with Server(tmp_path / "data", words=["--ray", cluster.ADDRESS]).start() as server:
        server.reeds("ingest", *runs)
        number = server.submit(doing(SLOW))
        until(lambda: len(server.jobs("pass")) == 2 and 1 in cluster.running_on(), "both passes")
        cluster.kill(1)
        cluster.add_node(hidden=[runs[0].parent])
        evaluations = server.settled(number, runs=2)["evaluations"]
        own = [row["metrics"] for each in evaluations for row in each["results"]]
        assert own == [row["metrics"] for row in usual_scores["results"]]
        assert [job["state"] for job in server.jobs("pass")] == ["done", "done"]
        artefact = server.get(f"submissions/{number}")["artefact_sha256"]
    assert all((cluster.cache(node) / "reeds_ros/files" / artefact).is_file() for node in (0, 2))


def test_a_cluster_that_is_not_there_is_named_at_once(own_network, runs, tmp_path, capsys):
    words = [
        "evaluate",
        str(runs[0]),
        "--algorithm",
        "water_detector",
        "--out",
        str(tmp_path / "out"),
    ]
    assert main([*words, "--ray", RayCluster.ADDRESS]) == 1
    assert "no Ray cluster answers at 127.0.0.1:6379" in capsys.readouterr().err
    assert main([*words, "--ray", "somewhere"]) == 2
