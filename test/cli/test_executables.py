import pytest
from boats import Anemometer, counts, verified, wait_for, write_rig
from by_hand import onlooker
from executables import Started, command, finished
from small_runs import PROBES, camera_run

from reeds_ros.errors import UsageError
from reeds_ros.nodes.arguments import split_arguments

pytestmark = pytest.mark.usefixtures("own_network")


def test_a_parameter_file_is_read_under_the_name_that_remaps_give(tmp_path):
    file = tmp_path / "parameters.yaml"
    file.write_text(
        "/**: {ros__parameters: {loop: true}}\n"
        "/reeds/replay: {ros__parameters: {run: ours, rate: 2.0}}\n"
        "/aft/player: {ros__parameters: {run: theirs, input: [camera=/a]}}\n"
    )
    words = ["--ros-args", "--params-file", str(file), "-p", "end:=3"]
    remaps = ["-r", "__ns:=/aft", "-r", "__node:=player", "--log-level", "warn"]
    plain = split_arguments("replay", "/reeds", words)
    assert plain.parameters == {"loop": True, "run": "ours", "rate": 2.0, "end": 3}
    moved = split_arguments("replay", "/reeds", ["a", *words, *remaps, "--", "-p", "--ros-args"])
    assert moved.parameters == {"loop": True, "run": "theirs", "input": ["camera=/a"], "end": 3}
    assert (moved.words, moved.ros_words) == (["a", "-p"], ["--ros-args", *remaps])


def test_only_what_a_wildcard_gives_to_other_nodes_too_is_shared(tmp_path):
    (file := tmp_path / "parameters.yaml").write_text(
        "/**: {ros__parameters: {target_frame: map}}\n/**/replay: {ros__parameters: {rat: 2}}\n"
    )
    words = ["--ros-args", "--params-file", str(file), "-p", "en:=3"]
    given = split_arguments("replay", "/reeds", words)
    assert given.parameters.keys() == {"target_frame", "rat", "en"}
    assert given.shared == {"target_frame"}


def test_a_parameter_file_for_another_node_is_not_passed_over_in_silence(tmp_path):
    (file := tmp_path / "parameters.yaml").write_text("/replay: {ros__parameters: {rate: 2.0}}")
    given = split_arguments("replay", "/reeds", ["--ros-args", "--params-file", str(file)])
    assert "nothing under /reeds/replay" in given.unread


@pytest.mark.parametrize("words", [["--params-file", "absent.yaml"], ["run"], ["-r", "__ns:=a"]])
def test_what_ros_refuses_is_a_usage_error_that_quotes_it(words):
    with pytest.raises(UsageError, match=words[-1]):
        split_arguments("replay", "/reeds", ["--ros-args", *words])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (command("recorder", run="a"), "recorder: these parameters need a value: config"),
        (command("evaluator", algorithms="a"), "did you mean 'algorithm'?"),
        (command("mono_odometry", max_pixel=1), "did you mean 'max_pixels'?"),
    ],
)
def test_a_missing_or_misspelt_parameter_ends_the_node_with_one_line(words, message):
    done = finished(words)
    assert done.returncode
    assert [message in line for line in done.stderr.splitlines()] == [True]


@pytest.mark.parametrize(
    ("executable", "more", "nodes", "bags"),
    [
        ("recorder", {}, {"named", "bow", "aft"}, {"bow", "aft", "host-boat"}),
        ("driver", {"device": "bow"}, {"recorder", "named"}, {"bow", "host-boat"}),
    ],
)
def test_remaps_reach_the_drivers_but_not_the_run(tmp_path, executable, more, nodes, bags):
    with Anemometer() as bow, Anemometer() as aft, onlooker() as look:
        rig = write_rig(tmp_path, {"bow": bow.device, "aft": aft.device})
        words = command(executable, run=tmp_path / "run", config=rig, **more)
        remaps = ["-r", "__node:=named", "-r", "__ns:=/ship", "-r", "/bow/wind:=/breeze"]
        with Started(tmp_path / "log", [*words, *remaps]) as recorder:
            for device in bags - {"host-boat"}:
                recorder.wait_to_say(f"{device}: recording")
            expected = {(name, "/ship") for name in nodes} | {("onlooker", "/")}
            wait_for(lambda: set(look.node.get_node_names_and_namespaces()) == expected)
            wait_for(lambda: look.node.count_publishers("/breeze"))
            assert recorder.stop() == 0
    assert {each.name for each in (tmp_path / "run/bags").iterdir()} == bags
    with verified(tmp_path / "run") as run:
        assert counts(run, "bow")


def test_ctrl_c_is_no_failure_of_a_replay(tmp_path):
    words = command("replay", run=camera_run(tmp_path / "run", frames=2), paused=True)
    with Started(tmp_path / "log", words) as replay:
        replay.wait_to_say("paused")
        assert replay.stop() == 0


def test_a_replay_under_another_name_lends_to_any_spec_at_the_log_level_asked(tmp_path):
    words = command("replay", run=camera_run(tmp_path / "run"), lock_step=True, rate=100)
    words += ["-r", "__node:=player", "--log-level", "warn"]
    with Started(tmp_path / "replay.log", words) as replay, onlooker() as look:
        seek = "/reeds/player/seek", ["reeds_ros/srv/Seek"]
        wait_for(lambda: seek in look.node.get_service_names_and_types())
        spec = f"mine={PROBES.parents[1] / 'examples/harbour.py'}:Harbour"
        with Started(tmp_path / "node.log", command("algorithm", spec)) as node:
            node.wait_to_say("[mine]: the run has ended")
            assert (replay.wait(), node.stop()) == (0, 0)
    assert "INFO" not in replay.output
