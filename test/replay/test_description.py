"""The YAML file of a program: what it accepts, and how it names a fault."""

import subprocess
import sys
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from small_runs import pinhole

from reeds_ros.errors import DataError, UsageError
from reeds_ros.evaluation.specs import plan_algorithms
from reeds_ros.geometry import Camera
from reeds_ros.replay.programs.command import filled_words, own_environment, wrapped
from reeds_ros.replay.programs.description import read_program
from reeds_ros.replay.programs.placeholders import camera_value, fill

GOOD = """\
task: detection_2d
command: echo --ros-args -p width:={width}
inputs:
  camera: /image_raw
output: /detections
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **parameters):
        (tmp_path / "node.yaml").write_bytes(text.encode())
        return read_program(tmp_path / "node.yaml", parameters)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        GOOD.replace("echo --", "echo\N{NO-BREAK SPACE}--"),
        "format: 1\n" + GOOD.replace("/image_raw", "image_raw"),
        GOOD.replace("/image_raw", "{topic: /image_raw, encoding: mono8}"),
        GOOD.replace("echo --ros-args", ">\n  echo\n  --ros-args"),
        GOOD.replace("echo --ros-args", "|\n  echo \\\n    --ros-args"),
        GOOD.replace(
            "echo --ros-args -p width:={width}", "[echo, --ros-args, -p, 'width:={width}']"
        ),
    ],
)
def test_other_spellings_mean_the_same(read, text):
    assert read(text).model_dump() == read(GOOD).model_dump()


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("output", "outptu", 5, "no such key; did you mean 'output'?"),
        ("output: /detections", "", 1, "key output: it is missing"),
        ("output", "task: odometry\noutput", 5, "task is given twice"),
        ("task", "format: 2\ntask", 1, "upgrade reeds_ros"),
        ("detection_2d", "detecton_2d", 1, "did you mean 'detection_2d'?"),
        ("camera", "camra", 4, "no such role; did you mean 'camera'?"),
        ("camera", "gnss", 4, "does not allow the role 'gnss'"),
        ("/image_raw", "/image raw", 4, "is not a ROS topic's full name"),
        ("/image_raw", "/detections", 5, "/detections is already used by inputs.camera"),
        ("/image_raw", "{topic: /a, encodng: rgb8}", 4, "did you mean 'encoding'?"),
        ("/image_raw", "{topic: /a, encoding: BGR8}", 4, "did you mean 'bgr8'?"),
        ("camera: /image_raw", "imu: {topic: /a, encoding: rgb8}", 4, "only a camera has this"),
        ("camera:", "lidar:", 2, "no placeholder {width}"),
        ("{width}", "{widht}", 2, "did you mean 'width'?"),
        ("{width}", "{baseline}", 2, "no placeholder {baseline}"),
        ("echo", "no_such_program", 2, "no program no_such_program on the PATH"),
        ("echo --ros-args -p width:={width}", "", 2, "key command: is empty"),
        ("echo", "./node.yaml", 2, "is not executable"),
        ("echo", "source setup.bash && echo", 2, "'source' cannot work; name a file to source"),
        ("-p", "| -p", 2, "no shell reads it, so '|' cannot work"),
        ("-p", "'-p", 2, "No closing quotation"),
        ("echo", "{python}", 2, "starts with { needs quotes"),
        ("echo --ros-args -p width:={width}", "[echo, {width}]", 2, "needs quotes"),
        ("output", "setup: absent.bash\noutput", 5, "there is no file"),
        ("output", "parameters: {idle: 1}\noutput", 5, "nothing uses it"),
        ("output", "parameters: {width: 1}\noutput", 5, "this name is taken"),
        ("output", "deadline_s: 0\noutput", 5, "greater than 0"),
        ("task", "transport: loan\ntask", 2, "the program itself tells this"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(read, old, new, line, cause):
    with pytest.raises(DataError, match=rf"node\.yaml, line {line}\b") as raised:
        read(GOOD.replace(old, new))
    assert cause in str(raised.value)


def test_a_fault_in_a_template_is_named_with_the_templates_line(read, tmp_path):
    (tmp_path / "orb.yaml").write_text("fx: {fx}\nfy: {fz}\n")
    with pytest.raises(DataError, match=r"orb\.yaml, line 2: there is no placeholder \{fz\}"):
        read(GOOD.replace("{width}", "{orb}") + "templates: {orb: orb.yaml}")


def test_a_parameter_must_have_a_placeholder_and_a_placeholder_a_value(read):
    text = GOOD.replace("{width}", "{threshold}")
    assert read(text, threshold=3).command[-1] == "width:={threshold}"
    with pytest.raises(DataError, match="needs parameters or --param"):
        read(text)
    with pytest.raises(DataError, match="'treshold'; did you mean 'threshold'"):
        read(text + "parameters: {threshold: 1}", treshold=3)


def test_a_file_gives_an_algorithm_its_name_and_transport(read, tmp_path):
    read(GOOD)
    (tmp_path / "own.yml").write_text("transport: loan\ncommand: echo {socket}")
    planned = plan_algorithms([f"{tmp_path}/node.yaml", f"mine={tmp_path}/own.yml"], {})
    assert [(each.name, each.transport) for each in planned] == [("node", "copy"), ("mine", "loan")]
    with pytest.raises(DataError, match=r"must pass the placeholder \{socket\}"):
        read("transport: loan\ncommand: echo")


KEYS = ("task", "command", "inputs", "output", "setup", "parameters", "templates", "transport")
WORDS = st.sampled_from(["camera", "left", "topic", "loan", "~nobody_/x", "{x}", "\0", "x" * 5000])
VALUES = st.recursive(
    WORDS | st.text(max_size=8) | st.none() | st.integers() | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(), inner),
    max_leaves=4,
)


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_value_is_taken_or_refused_with_a_data_error(read, key, value):
    with suppress(DataError):
        assert read(yaml.safe_dump({**yaml.safe_load(GOOD), key: value})).command


@given(st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_yaml_reads_a_filled_value_back_with_its_type(value):
    for each in (value, [value, value], ["a, b", "3"]):
        assert repr(yaml.safe_load(fill("{x}", {"x": each}))) == repr(each)


def test_other_braces_stay_as_they_are():
    text = "{a: 1} ${HOME} {} {{x}} {k: {x}}"
    assert fill(text, {"x": "{x}!"}) == "{a: 1} ${HOME} {} {x} {k: {x}!}"


def test_a_shell_of_the_commands_own_gets_only_harmless_values():
    assert filled_words(["bash", "-lc", "n {x}"], {"x": 1.5})[-1] == "n 1.5"
    assert filled_words(["bash", "-c", 'n "$0"', "{x}"], {"x": "$(id)"})[-1] == "$(id)"
    with pytest.raises(UsageError, match="as code"):
        filled_words(["/bin/bash", "-lc", "n {x}"], {"x": "$(id)"})


@pytest.mark.parametrize(
    ("name", "cause"), [("fx", "no calibration for the role left"), ("baseline", "no baseline")]
)
def test_a_number_that_the_calibration_lacks_is_not_made_up(tmp_path, name, cause):
    with pytest.raises(UsageError, match=cause):
        camera_value(name, {"left": Camera("left", 4, 3), "right": pinhole("right")}, tmp_path)


def test_a_command_does_not_inherit_the_libraries_of_the_ros_wheels():
    libraries = f"{sys.prefix}/lib:/opt/ros/jazzy/lib:{sys.prefix}/lib/site-packages/ros_a.libs"
    ours = {"_ROS_WHEELS_BOOTSTRAP_COMPLETE": "1", "LD_LIBRARY_PATH": libraries, "GONE": "1"}
    words = wrapped(["MINE=a b", "/usr/bin/env"], None, {"GONE": None})
    printed = subprocess.check_output(words, env=own_environment(ours), text=True)
    assert sorted(printed.splitlines()) == ["LD_LIBRARY_PATH=/opt/ros/jazzy/lib", "MINE=a b"]
