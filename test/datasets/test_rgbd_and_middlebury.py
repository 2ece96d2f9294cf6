import json
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_fixtures import reeds

from reeds_ros.datasets import middlebury, rgbd
from reeds_ros.errors import DataError
from reeds_ros.log import open_run
from reeds_ros.truth import MapKind

LEFT, RIGHT = "/camera/image", "/camera_right/image"
PICTURE = np.full((6, 8), 90, np.uint8)
CALIB = "cam0=[400 0 3; 0 400 2; 0 0 1]\ncam1=[400 0 5; 0 400 2; 0 0 1]\ndoffs=2\nbaseline=150\n"


@pytest.fixture
def imported(tmp_path, capsys):
    def run(form, source, *options):
        code, _, err = reeds(capsys, "import", form, source, tmp_path / "run", *options)
        assert (code, err) == (0, "")
        return open_run(tmp_path / "run")

    return run


@pytest.fixture
def refused(tmp_path, capsys):
    def run(form, source):
        code, _, err = reeds(capsys, "import", form, source, tmp_path / "run")
        assert code == 1
        assert not (tmp_path / "run").exists()
        return " ".join(err.split())

    return run


def test_the_real_7_scenes_frames(data, imported):
    source = data / "rgbd_7scenes"
    with imported("rgbd", source) as run:
        truth, stamps_ns = run.truth(), list(run.stamps(LEFT))
        assert run.calibration.cameras[LEFT].k == (585, 0, 320, 0, 585, 240, 0, 0, 1)
    depths, poses = truth.map(MapKind.DEPTH, LEFT), truth.poses.trajectory
    assert stamps_ns == depths.stamps_ns.tolist() == poses.stamps_ns.tolist()
    assert (len(stamps_ns), stamps_ns[3] - stamps_ns[0]) == (30, 10**8)
    stored = cv2.imread(str(source / "frame-000017.depth.png"), cv2.IMREAD_UNCHANGED)
    wanted = np.where(np.isin(stored, (0, 65535)), np.nan, stored / 1000)
    np.testing.assert_allclose(depths.load(17), wanted, rtol=1e-6)
    assert (poses.world_from_body[17] == np.loadtxt(source / "frame-000017.pose.txt")).all()


@pytest.fixture
def tum(tmp_path):
    """Made-up data in TUM's layout. The last colour frame has no depth near it."""
    source = tmp_path / "tum"
    for name, times, picture in (
        ("rgb", ("102.175304", "102.211214", "102.275326"), PICTURE),
        ("depth", ("102.160407", "102.226738"), np.full((6, 8), 7500, np.uint16)),
    ):
        (source / name).mkdir(parents=True)
        for time in times:
            cv2.imwrite(str(source / name / f"{time}.png"), picture)
        rows = "".join(f"1305031{time} {name}/{time}.png\n" for time in times)
        (source / f"{name}.txt").write_text(f"# timestamp filename\n{rows}")
    (source / "groundtruth.txt").write_text("1305031102.17 1 2 3 0 0 0 1\n")
    return source


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("# ", "").replace(" ", ",").replace("\n", "\r\n\r\n"),
        lambda text: text.replace("1305031102.", "1.305031102").replace(" rgb", "e9;rgb"),
    ],
)
def test_tum_s_layout(tum, imported, saved):
    (tum / "rgb.txt").write_bytes(saved((tum / "rgb.txt").read_text()).encode())
    with imported("rgbd", tum) as run:
        truth, stamps_ns = run.truth(), list(run.stamps(LEFT))
        assert not any(run.calibration.cameras[LEFT].k)
    assert stamps_ns == [1305031102_000000000 + 1000 * us for us in (175304, 211214, 275326)]
    assert truth.maps[0].stamps_ns.tolist() == stamps_ns[:2]
    assert truth.maps[0].load(1) == pytest.approx(1.5)
    assert truth.poses.trajectory.world_from_body[0, :3, 3].tolist() == [1, 2, 3]


def test_intrinsics_and_a_depth_scale_can_be_given(tum, imported):
    (tum / "k.csv").write_bytes(b"\xef\xbb\xbfa,b,c\r\n5e2,0,4\r\n\r\n0, 510, 3\r\n0,0,1\r\n")
    with imported("rgbd", tum, "--intrinsics", tum / "k.csv", "--depth-scale", "1000") as run:
        assert run.calibration.cameras[LEFT].k == (500, 0, 4, 0, 510, 3, 0, 0, 1)
        assert run.truth().maps[0].load(0) == pytest.approx(7.5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rgb.txt", "1 rgb/102.175304.png\n2\n", "rgb.txt, line 2: expected a time in seconds"),
        ("rgb.txt", "\n1 rgb/absent.png\n", "line 2: there is no file 'rgb/absent.png'"),
        ("rgb.txt", "1 rgb/102.175304.png\n", "depth.txt: no time in it is within 0.02 s"),
        ("depth.txt", "# none\n", "it lists no files"),
        ("camera-intrinsics.txt", "5 0 4\n0 nan 3\n", "line 2: 'nan' is not a usable number"),
        ("camera-intrinsics.txt", "5 0 0\n0 5 0\n4 3 1\n", "it is not a camera's matrix"),
    ],
)
def test_a_bad_list_or_matrix(tum, refused, name, text, message):
    (tum / name).write_text(text)
    assert message in refused("rgbd", tum)


def test_depth_of_another_size(tum, refused):
    cv2.imwrite(str(tum / "depth/102.226738.png"), np.ones((3, 4), np.uint16))
    assert "102.226738.png: it is 4x3, but its picture is 8x6" in refused("rgbd", tum)


@given(st.text('0123456789 \n\t,;.e-#"=[]/'))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_bytes(text.encode(errors="replace"))
    with pytest.raises(DataError):
        rgbd._listed(path)
    with pytest.raises(DataError):
        rgbd._pose(path)
    path.write_bytes(f"cam0={text}".encode(errors="replace"))
    with pytest.raises(DataError):
        middlebury._read_rig(path, (8, 6))


def test_the_real_stereo_pair(data, imported):
    source = data / "stereo_motorcycle"
    with imported("middlebury", source) as run:
        assert run.roles == {"camera": LEFT, "left": LEFT, "right": RIGHT}
        (right,) = run.messages([RIGHT])
        assert run.deserialize(right).data.tobytes() == (source / "right.png").read_bytes()
        (disparity,) = run.truth().maps
    wanted = np.load(source / "disp.npz")["arr_0"]
    np.testing.assert_equal(disparity.load(0), np.where(np.isfinite(wanted), wanted, np.nan))
    cases = json.loads((source / "expected.json").read_text())["cases"]
    assert np.isfinite(disparity.load(0)).sum() == cases[0]["figures"]["pixels"]


@pytest.fixture
def scene(tmp_path):
    """Made-up data in the layout of 2014."""
    source = tmp_path / "scene"
    source.mkdir()
    for name, values in (("im0.png", PICTURE), ("im1.png", PICTURE), ("disp0.pfm", PICTURE / 5)):
        cv2.imwrite(str(source / name), values if name.endswith("png") else np.float32(values))
    (source / "calib.txt").write_text(CALIB + "width=8\nheight=6\nndisp=20\n")
    return source


def test_the_calibration_gives_cameras_and_depth(scene, imported):
    with imported("middlebury", scene) as run:
        assert run.calibration.cameras[RIGHT].p[:4] == (400, 0, 5, -60)
        left_from_right = run.calibration.transform("camera_optical", "camera_right_optical")
        assert left_from_right[:3, 3].tolist() == [0.15, 0, 0]
        assert run.truth().map(MapKind.DEPTH, LEFT).load(0) == pytest.approx(400 * 0.15 / (18 + 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CALIB + "width=2964", "its width is 2964, but the images' is 8"),
        (CALIB.replace("doffs=2", "doffs=2,5"), "line 3: doffs must be one number, not '2,5'"),
        (CALIB.replace("baseline=150", ""), "it has no line baseline="),
    ],
)
def test_a_bad_calibration(scene, refused, text, message):
    (scene / "calib.txt").write_text(text)
    assert message in refused("middlebury", scene)


@pytest.mark.parametrize("is_apart", [False, True])
def test_the_real_flow(data, tmp_path, imported, is_apart):
    source = original = data / "flow_rubberwhale"
    if is_apart:
        source = tmp_path / "other-data/RubberWhale"
        shutil.copytree(original, source, ignore=shutil.ignore_patterns("*.flo"))
        shutil.copytree(original, tmp_path / "other-gt-flow/RubberWhale")
    with imported("middlebury", source) as run:
        (flows,) = run.truth().maps
        assert [*flows.from_ns, *flows.stamps_ns] == list(run.stamps(LEFT))
    known = np.isfinite(flows.load(0))
    assert known[..., 0].sum() == 222970
    assert (flows.load(0) == cv2.readOpticalFlow(str(original / "flow10.flo")))[known].all()


@pytest.mark.parametrize("form", ["rgbd", "middlebury"])
def test_a_folder_of_something_else(data, refused, form):
    assert "give" in refused(form, data / "codec")
