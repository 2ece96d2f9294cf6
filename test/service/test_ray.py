"""Passes on a real Ray cluster of this machine, in a network namespace of its own."""

import json
import re
import secrets
import shutil
import subprocess
import sys

import pytest
from namespaces import Namespace
from services import REEDS, RayCluster, Server, until
from submitted import doing, write

from reeds_ros.cli.dispatch import main

# It never ends on the node with that cache. A sandbox can tell its node only by its mounts.
STUCK = """
import os, time; print('step on', cache := os.environ.get('XDG_CACHE_HOME'))
while '{cache}' in (cache or open('/proc/self/mountinfo').read()): time.sleep(1)
"""
OF_A_FUNCTION = """
import sys
from reeds_ros.evaluation import evaluate
for run in sys.argv[2:]:
    result = evaluate(run, lambda image: [], task="detection_2d", ray=sys.argv[1])
    print(result["results"][0]["frames_answered"])
"""


@pytest.fixture(scope="module")
def runs(short_runs, tmp_path_factory):
    return [shutil.copytree(run, tmp_path_factory.mktemp("disk") / "run") for run in short_runs]


@pytest.fixture(scope="module")
def nodes(program, runs):
    """The head has only the first run, and each later node only the second. One of those lives."""
    program("ip")
    with Namespace() as network, pytest.MonkeyPatch.context() as patch, RayCluster() as cluster:
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        with network.entered():
            cluster.add_node(hidden=[runs[1].parent])
            cluster.add_node(hidden=[runs[0].parent])
        yield network, cluster


@pytest.fixture
def cluster(nodes):
    with nodes[0].entered():
        yield nodes[1]


def stuck_on_the_last(cluster):
    """That node's number, and an algorithm that never ends there."""
    last = len(cluster.nodes) - 1
    return last, doing(STUCK.format(cache=f"{cluster.folder.name}/{cluster.cache(last).name}"))


def test_passes_go_where_their_runs_lie_and_outlive_a_node(cluster, runs, tmp_path, usual_scores):
    lost, files = stuck_on_the_last(cluster)
    spec = f"{write(tmp_path, files)}/harbour.py:Other"
    words = [*REEDS, "evaluate", *runs, "--algorithm", spec, "--ray", cluster.ADDRESS, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*words, "--out", tmp_path / "out"], **pipes) as evaluation:
        try:
            until(lambda: cluster.has_stepped(lost) or evaluation.poll() is not None, "the pass")
            cluster.kill(lost)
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
    assert steps == [f"step on {cluster.cache(node)}" for node in (0, lost + 1) for _ in range(15)]


def test_the_service_spreads_its_passes_and_outlives_a_node(
    sandbox, cluster, runs, tmp_path, usual_scores
):
    lost, files = stuck_on_the_last(cluster)
    with Server(tmp_path / "data", words=["--ray", cluster.ADDRESS]).start() as server:
        server.reeds("ingest", *runs)
        number = server.submit(files)
        until(lambda: cluster.has_stepped(lost) and len(server.jobs("pass")) == 2, "both passes")
        cluster.kill(lost)
        cluster.add_node(hidden=[runs[0].parent])
        evaluations = server.settled(number, runs=2)["evaluations"]
        own = [row["metrics"] for each in evaluations for row in each["results"]]
        assert own == [row["metrics"] for row in usual_scores["results"]]
        assert [job["state"] for job in server.jobs("pass")] == ["done", "done"]
        artefact = server.get(f"submissions/{number}")["artefact_sha256"]
    for node in (0, lost + 1):
        assert (cluster.cache(node) / "reeds_ros/files" / artefact).is_file()


def test_nvdec_goes_only_to_a_node_with_a_gpu(cluster, runs, tmp_path):
    words = [*REEDS, "evaluate", runs[0], "--algorithm", "water_detector", "--nvdec"]
    words += ["--ray", cluster.ADDRESS, "--out", tmp_path / "out"]
    ended = subprocess.run(words, timeout=400, check=False, capture_output=True, text=True)
    assert re.search("no node of the cluster can take the pass.* has no GPU", ended.stderr)


def test_a_function_is_sent_to_its_node_and_a_run_that_none_has_is_named(cluster, runs):
    """It comes last, since it leaves only the head."""
    cluster.kill(len(cluster.nodes) - 1)
    called = [sys.executable, "-c", OF_A_FUNCTION, cluster.ADDRESS, *runs]
    ended = subprocess.run(called, timeout=400, check=False, capture_output=True, text=True)
    assert ended.stdout == "15\n", ended.stderr
    assert f"lacks the run {runs[1]}" in ended.stderr


def test_a_cluster_that_is_not_there_is_named_at_once(own_network, runs, tmp_path, capsys):
    words = ["evaluate", str(runs[0]), "--algorithm", "water_detector"]
    words += ["--out", str(tmp_path / "out")]
    assert main([*words, "--ray", RayCluster.ADDRESS]) == 1
    assert "no Ray cluster answers at 127.0.0.1:6379" in capsys.readouterr().err
    assert main([*words, "--ray", "somewhere"]) == 2
