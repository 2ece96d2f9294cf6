"""Wrong use is refused before anything is started or written."""

import pytest
from small_runs import camera_run

from reeds_ros.cli import main
from reeds_ros.cli.evaluate_command import parameter_value
from reeds_ros.errors import UsageError


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return camera_run(tmp_path_factory.mktemp("wrong") / "run", 10)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--algorithm water_detecter", "did you mean 'water_detector'"),
        ("--algorithm nowhere.py:Boats", "there is no file nowhere.py"),
        ("--algorithm water_detector", "two algorithms are named 'water_detector'"),
        ("--algorithm a.b=mono_odometry", "'a.b' cannot name an algorithm"),
        ("--preset 1280x720", "is not a preset"),
        ("--preset 1280x720@10", "the camera gives only 160x120"),
        ("--preset source@30", "the camera gives only 20 Hz"),
        ("--param gain=2", "--param takes NAME.KEY=VALUE"),
        ("--param water.gain=2", "no algorithm 'water'"),
        ("--param water_detector.sizes=[1,a]", "a list of one of those"),
        ("--input camera=/camera/imag", "did you mean '/camera/image'"),
        ("--input imu=/camera/image", "that can play the role imu"),
        ("--input camra=/camera/image", "did you mean 'camera'"),
        ("--start 5", "the run lasts 0.45 s"),
        ("--start 0.3 --end 0.2", "nothing lies between"),
    ],
)
def test_wrong_use_exits_with_two_and_says_why(run, tmp_path, capsys, words, message):
    command = [
        "evaluate",
        str(run),
        "--algorithm",
        "water_detector",
        "--out",
        str(tmp_path / "out"),
    ]
    assert main(command + words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["evaluate {} --algorithm water_detector", "demo"])
def test_results_are_never_overwritten(run, tmp_path, capsys, command):
    (tmp_path / "result.json").write_text("mine")
    assert main([*command.format(run).split(), "--out", str(tmp_path)]) == 2
    assert "already exists" in capsys.readouterr().err
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("3", 3), ("010", 10), ("1e-3", 0.001), ("2.", 2.0), ("true", True), ("'3'", "3")),
        *(("[1, 2]", [1, 2]), ("[1e-3, 2.5]", [0.001, 2.5]), ("[a, 'b']", ["a", "b"])),
        *((each, each) for each in ("", "1:30", "a: b", "x # y", "2026-01-01", "nan", "1_0", "[")),
    ],
)
def test_a_parameter_is_read_as_it_was_meant(text, value):
    assert repr(parameter_value(text)) == repr(value)


def test_a_nested_parameter_is_refused_and_an_endless_one_is_text():
    with pytest.raises(UsageError, match="cannot hold a list"):
        parameter_value("[[1]]")
    assert parameter_value("[" * 5000) == "[" * 5000
