import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reeds_ros.errors import DataError
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.poses import is_rigid
from reeds_ros.truth.pose_files import read_kitti_poses, read_poses, read_trajectory
from reeds_ros.truth.text_files import MAX_FILE_BYTES

# The second pose is turned about z, by the angle whose half has a sine of 0.6.
TUM = "1700000000.000000001 0 0 0 0 0 0 1\n1700000000.5 1.5 2 -3 0 0 0.6 0.8\n"
EUROC = "1700000000000000001,0,0,0,1,0,0,0\n1700000000500000000,1.5,2,-3,0.8,0,0,0.6\n"
KITTI = "1 0 0 0 0 1 0 0 0 0 1 0\n0.28 -0.96 0 1.5 0.96 0.28 0 2 0 0 1 -3\n"
POSES = [np.eye(4), [[0.28, -0.96, 0, 1.5], [0.96, 0.28, 0, 2], [0, 0, 1, -3], [0, 0, 0, 1]]]

SAVED = {
    "clean": lambda text: text,
    "crlf and a byte-order mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines and comments": lambda text: "# by me\n\n" + text.replace("\n", " # ok\n\n#\n"),
    "title": lambda text: "Trip 3 of 2024\n" + text,
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(",", " ").replace(" ", ", "),
    "semicolons": lambda text: text.replace(",", " ").replace(" ", ";"),
    "decimal commas": lambda text: text.replace(",", " ").replace(" ", ";").replace(".", ","),
    "empty cells": lambda text: text.replace(" ", ",").replace("\n", ",,\n,,,,\n"),
    "quotes": lambda text: "".join(
        '"' + line.replace(" ", ",").replace(",", '","') + '"\n' for line in text.splitlines()
    ),
    "exponents": lambda text: text.replace("1.5", "+15E-1"),
}


def written(folder, text):
    path = folder / "poses.txt"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", [TUM, EUROC, KITTI], ids=["tum", "euroc", "kitti"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, saved):
    path = written(tmp_path, SAVED[saved](text))
    if text is KITTI:
        assert np.allclose(read_kitti_poses(path), POSES)
    else:
        trajectory = read_trajectory(path)
        assert trajectory.stamps_ns.tolist() == [1700000000_000000001, 1700000000_500000000]
        assert np.allclose(trajectory.world_from_body, POSES)


@pytest.mark.parametrize(
    "text",
    [
        TUM.replace(" ", "\t").replace(".", ","),
        "".join(reversed(TUM.splitlines(keepends=True))),
        "# t x y z qw qx qy qz\n" + EUROC.replace(",", " "),
        "n,qw,qx,qy,qz,Time [s],X (m),Y (m),Z (m)\n0,1,0,0,0,0,0,0,0\n1,.8,0,0,.6,1,1.5,2,-3\n",
        "qw,qx,qy,qz,x,y,z,#timestamp\n1,0,0,0,0,0,0,0\n.8,0,0,.6,1.5,2,-3,1\n",
        "#timestamp,tx,ty,tz,qx,qy,qz,qw\n1e18,0,0,0,0,0,0,1\n2e18,1.5,2,-3,0,0,0.6,0.8\n",
    ],
)
def test_a_header_names_the_columns_and_stamps_order_the_rows(tmp_path, text):
    assert np.allclose(read_trajectory(written(tmp_path, text)).world_from_body, POSES)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# nothing\n", "holds no poses"),
        ("1 2 3\n", "line 1: it has 3 values; expected TUM's 8"),
        (TUM + "1700000001 0 0", "line 3: it has 3 values, but line 1 has 8"),
        (TUM.replace("1.5", "nan"), "line 2, value 2: 'nan' is not a finite number"),
        ("1 nan nan nan nan nan nan nan\n" + TUM, "line 1, value 2: 'nan'"),
        (TUM.replace("1.5", "1e999"), "line 2: a value is over"),
        (TUM.replace("0.6 0.8", "0 0"), "line 2: its quaternion's length is not 1"),
        (
            TUM.replace("1700000000.5", "1700000000500"),
            "line 2: the stamp 1700000000500 is neither",
        ),
        (EUROC.replace("000000001", "000001").replace("500000000", "500000"), "line 1: the stamp"),
        (EUROC.replace(",", " "), "line 1: .* the quaternion's order is unclear"),
        (KITTI.replace("0.28", "7"), "line 2: it is not a KITTI pose"),
        ("-1" + KITTI[1:], "line 1: it is not a KITTI pose"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, words):
    with pytest.raises(DataError, match=f"poses.txt.*{words}"):
        read_poses(written(tmp_path, text))


def test_the_wrong_kind_of_file_is_named(tmp_path):
    with pytest.raises(DataError, match="no stamps"):
        read_trajectory(written(tmp_path, KITTI))
    with pytest.raises(DataError, match="not KITTI's rows"):
        read_kitti_poses(written(tmp_path, TUM))
    with pytest.raises(DataError, match="No such file"):
        read_poses(tmp_path / "absent")
    (path := tmp_path / "wide.txt").write_text(TUM, encoding="utf-16")
    with pytest.raises(DataError, match="save it as UTF-8"):
        read_poses(path)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(DataError, match="the limit is"):
        read_poses(tmp_path / "huge.txt")


@settings(max_examples=400)
@given(
    st.sampled_from([TUM, EUROC, KITTI, "t,x,y,z,qw,qx,qy,qz\n" + EUROC]),
    st.lists(
        st.tuples(st.integers(0, 90), st.text('019.,;e-+ \t\n#"naf\0٣', max_size=5)), max_size=3
    ),
)
def test_a_damaged_file_gives_rigid_poses_or_a_data_error(tmp_path_factory, text, edits):
    for place, new in edits:
        text = text[:place] + new + text[place + 1 :]
    try:
        poses = read_poses(written(tmp_path_factory.getbasetemp(), text))
    except DataError:
        return
    poses = poses.world_from_body if isinstance(poses, Trajectory) else poses
    assert np.isfinite(poses).all()
    assert is_rigid(poses).all()
