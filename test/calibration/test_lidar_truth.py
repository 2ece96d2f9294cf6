"""`reeds truth --derive`, against exact rays, the simulator's maps, and real sweeps."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pyarrow.feather
import pytest
import quay_scene as quay
from quay_scene import LEFT, START_NS
from scipy.spatial import KDTree
from scoring_fixtures import frame_step, instance, score_run, stamps

from reeds_ros.calibration.lidar_truth.stillness import Witness, nothing_heard, stand_still
from reeds_ros.calibration.lidar_truth.tiles import TiledSurface
from reeds_ros.cli.dispatch import main
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.voxels import VoxelFilter, moved
from reeds_ros.log import open_run
from reeds_ros.log.placed_sweeps import Mount, read_sweeps
from reeds_ros.log.run_writer import add_calibration, add_truth
from reeds_ros.scoring.results import write_results
from reeds_ros.tasks.prompts import Questions
from reeds_ros.truth import MapKind, Truth
from reeds_ros.truth.records import UncertainSpan
from reeds_ros.truth.sparse_maps import known

S = 10**9


def derive(path, *words):
    return main(["truth", str(path), "--keep-poses", "--derive", *words])


def truth_of(path):
    with open_run(path) as run:
        return run.truth()


@pytest.fixture(scope="module")
def path(quay_run, tmp_path_factory):
    path = shutil.copytree(quay_run, tmp_path_factory.mktemp("derived") / "run")
    assert derive(path, "all") == 0
    return path


@pytest.fixture
def copy(path, tmp_path):
    return shutil.copytree(path, tmp_path / "run")


def points_of(maps):
    """For each map: its number, its known pixels and their values."""
    for number in range(len(maps.stamps_ns)):
        values = maps.load(number)
        yield number, np.argwhere(known(values))[:, ::-1], values[known(values)]


def test_depth_is_of_what_the_camera_sees_in_its_raw_pixels(path):
    maps, shares, bodies = truth_of(path).map(MapKind.DEPTH, LEFT), [], []
    before_ms = sorted({int(each) for each in -maps.stamps_ns % S // 10**6})
    assert (len(maps.stamps_ns), before_ms) == (13, [0, 50, 100])
    for number, pixels_px, depths_m in points_of(maps):
        time_s = quay.left_time_s(maps.stamps_ns[number])
        true_m, met = quay.cast("left", quay.raw_rays(pixels_px), time_s)
        shares.append(depths_m / true_m - 1)
        bodies.append(met)
    shares, counts = np.concatenate(shares), np.bincount(np.concatenate(bodies), minlength=6)
    assert np.median(np.abs(shares)) < 2e-4
    assert np.mean(shares > 0.02) < 1e-4  # hidden points that leak through
    assert np.mean(shares < -0.02) < 0.01  # those of an edge, whose pixel's centre misses it
    assert counts[[quay.QUAY, quay.SIGN, quay.BARGE]].min() > 3000
    assert counts[quay.POST] == 0
    assert counts[quay.WATER] < 1e-3 * counts.sum()


def test_disparity_is_in_the_rectified_left_picture(path):
    maps, cameras = truth_of(path).map(MapKind.DISPARITY, LEFT), quay.calibration().cameras
    left, right = cameras[LEFT], cameras[quay.RIGHT]
    from_pixel = np.linalg.inv(np.reshape(left.p, (3, 4))[:, :3] @ np.reshape(left.r, (3, 3)))
    assert len(maps.stamps_ns) == 5
    for number, pixels_px, disparities_px in points_of(maps):
        rays = np.c_[pixels_px, np.ones(len(pixels_px))] @ from_pixel.T
        depths_m, _ = quay.cast("left", rays, quay.left_time_s(maps.stamps_ns[number]))
        true_px = -right.p[3] / depths_m + left.p[2] - right.p[2]
        assert np.percentile(np.abs(disparities_px - true_px), 98) < 0.05


def test_flow_is_of_still_things_only(path):
    maps = truth_of(path).map(MapKind.FLOW, LEFT)
    assert ((maps.stamps_ns - maps.from_ns) // 10**6).tolist() == [100, 50] * 4
    for number, pixels_px, flows_px in points_of(maps):
        times_s = quay.left_time_s(np.array([maps.from_ns[number], maps.stamps_ns[number]]))
        first, second = quay.boat(times_s) @ quay.MOUNTS["left"]
        depths_m, met = quay.cast("left", rays := quay.raw_rays(pixels_px), times_s[0])
        later_m = moved(rays * depths_m[:, None], np.linalg.solve(second, first))
        ends_px = cv2.projectPoints(later_m, np.zeros(3), np.zeros(3), *quay.lens())[0][:, 0]
        assert np.percentile(np.hypot(*(pixels_px + flows_px - ends_px).T), 98) < 0.05
        assert np.isin(met, [quay.BARGE, quay.POST]).mean() < 0.005  # at the sign's edge
        assert np.count_nonzero(met == quay.SIGN) > 200


def test_the_surface_is_the_quay_and_the_sign(path):
    x_m = truth_of(path).surface.points_m[:, 0]
    on_quay, on_sign = np.abs(x_m - 60) < 0.02, np.abs(x_m - 30.1) < 0.12
    assert (on_quay | on_sign).all()
    assert (on_quay.sum() > 15_000, on_sign.sum() > 200) == (True, True)


def test_frames_in_an_uncertain_span_get_no_maps_and_are_counted(copy, capsys):
    poses, span = (
        quay.true_poses(),
        UncertainSpan(START_NS + 15 * S // 10, START_NS + 5 * S // 2, ""),
    )
    stamps_ns = poses.trajectory.stamps_ns
    sure = (stamps_ns < span.start_ns) | (stamps_ns > span.end_ns)
    trajectory = Trajectory(stamps_ns[sure], poses.trajectory.world_from_body[sure])
    add_truth(copy, Truth(replace(poses, trajectory=trajectory, uncertain=[span])))
    assert derive(copy, "disparity,surface", "--lidar", "lidar", "--json") == 0
    facts = json.loads(capsys.readouterr().out)
    assert [(each["count"], each["left_out"]) for each in facts["derived"]] == [
        (4, {"no_pose": 1})
    ] * 2
    assert facts["derived"][0]["streams"] == [LEFT, quay.RIGHT, "/port/points"]
    (maps,) = truth_of(copy).maps
    assert ((maps.stamps_ns - START_NS) // S).tolist() == [0, 1, 3, 4]
    assert (maps.made_from.calibration, facts["calibration"]) == ("0001", "0001")
    assert sorted(each.name for each in copy.iterdir()) == [
        "bags",
        "calibration",
        "run.yaml",
        "truth",
    ]

    add_calibration(copy, replace(quay.calibration(), time_offsets_ns={}))
    silent = replace(
        instance("silent", "stereo_disparity", size=quay.SIZE), inputs={"camera": LEFT}
    )
    with open_run(copy) as run:
        score_run(out := copy.parent / "out", run, [(silent, map(frame_step, stamps(43)))])
        (row,) = write_results(out, [run])["results"]
    assert row["frames_scored"] == 4
    assert "too uncertain: 11, in 1 of" in row["unscored"]["uncertain_spans"]
    assert "calibration 0001, and that of /left/image" in row["unscored"]["outdated_truth"]


def test_only_what_rests_on_a_changed_part_of_the_calibration_is_outdated(copy, capsys):
    moved_right = quay.calibration().remounted("right", "base_link", quay.MOUNTS["left"])
    add_calibration(copy, moved_right)
    assert derive(copy, "surface", "--lidar", "lidar", "--json") == 0
    assert json.loads(capsys.readouterr().out)["notes"] == [
        "the disparity of /left/image was derived with calibration 0001, and that of /right/image "
        "has changed since; derive it again"
    ]
    before, after = (copy / f"truth/000{n}/maps/flow_2/000007.npy.zst" for n in (2, 3))
    assert before.samefile(after)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("depth --out poses.txt", "cannot go with --derive"),
        ("depth --origin 1 2 3", "takes none of their options"),
        ("depth --camera /port/points", "has no camera /port/points"),
        ("depth --lidar left", "not a point cloud"),
        ("flow --hull-radius-m 500", "no flow of /left/image can be derived (8 with nothing in"),
        ("surface --water-m 50", "no surface can be derived"),
    ],
)
def test_what_cannot_be_derived_is_named_and_nothing_is_written(path, capsys, words, message):
    assert derive(path, *words.split()) != 0
    assert message in capsys.readouterr().err
    assert (len(list((path / "truth").iterdir())), len(list(path.iterdir()))) == (2, 4)


def test_a_pair_that_its_mounts_contradict_has_no_disparity(copy, capsys):
    turned = quay.MOUNTS["right"] @ quay.pose((0, 0, 0), angles_deg=(0.5, 0, 0))
    add_calibration(copy, quay.calibration().remounted("right", "base_link", turned))
    assert derive(copy, "disparity") == 1
    assert "px apart, so the pair has no disparity" in capsys.readouterr().err


@pytest.mark.parametrize("task", ["sparse_depth", "keypoint_matching"])
def test_questions_find_the_points_of_a_sparse_map(path, task):
    with open_run(path) as run:
        rig = run.calibration
        questions = Questions(run.truth(), rig.cameras, rig.transform, run.stamps).of(task, LEFT)
    assert min(len(each.pixels_px) for each in questions) > 40


def test_a_relative_pose_is_that_of_the_cameras_own_time(path):
    with open_run(path) as run:
        rig = run.calibration
        asked = Questions(run.truth(), rig.cameras, rig.transform, run.stamps, rig.time_offsets_ns)
        question = asked.of("relative_pose", LEFT)[0]
    first, second = quay.boat(quay.left_time_s(np.array(question.frames_ns))) @ quay.MOUNTS["left"]
    assert np.allclose(question.first_from_second, np.linalg.solve(first, second)[:3], atol=1e-6)


def test_the_simulators_maps_are_replaced_only_on_request_and_score_alike(
    small_voyage, tmp_path, capsys
):
    copy, exact = shutil.copytree(small_voyage, tmp_path / "run"), truth_of(small_voyage)
    assert derive(copy, "all") == 2
    assert "did not come from its lidar: depth of /camera/image" in capsys.readouterr().err
    assert derive(copy, "depth,disparity,surface", "--replace") == 0
    derived = truth_of(copy)
    assert len(derived.maps) == len(exact.maps)
    own, true = (each.map(MapKind.DEPTH, "/camera/image") for each in (derived, exact))
    assert np.array_equal(own.stamps_ns, true.stamps_ns)
    shares = np.concatenate([m / true.load(n)[p[:, 1], p[:, 0]] - 1 for n, p, m in points_of(own)])
    assert len(shares) > 50_000
    assert np.nanmedian(np.abs(shares)) < 1e-3
    assert np.mean(shares > 0.05) < 1e-3
    # The exact surface has no vessel, not even one at its buoy.
    tree = KDTree(exact.surface.points_m, balanced_tree=False)
    assert np.isinf(tree.query(derived.surface.points_m, distance_upper_bound=0.5)[0]).mean() < 3e-3

    words = ["--algorithm", "sgbm", "--preset", "400x250@10", "--out", str(tmp_path / "out")]
    assert main(["evaluate", str(copy), *words]) == 0
    (row,) = json.loads((tmp_path / "out" / "result.json").read_text())["results"]
    assert (row["frames_scored"], row["metrics"]["density"]) == (3, 1)
    assert row["metrics"]["epe_px"] < 0.5


def test_a_surface_that_returns_to_a_tile_repeats_no_voxel(tmp_path):
    surface, whole = TiledSurface(tmp_path / "tiles", 0.2), VoxelFilter(0.2)
    random, kept_m = np.random.default_rng(0), []
    for east_m in (0, 300, -300, 0):
        surface.add(points_m := random.uniform(-2, 2, (5000, 3)) + np.array([east_m, 0, 0]))
        kept_m.append(whole.new(points_m))
    assert sorted(surface.finish().tolist()) == sorted(np.concatenate(kept_m).tolist())


def test_real_cars_that_drive_are_not_taken_to_stand_still(data, tmp_path):
    """Argoverse 2's two sweeps, of the upper lidar, against the publisher's flow."""
    assert main(["import", "av2", str(data / "lidar_av2"), str(tmp_path / "run")]) == 0
    with open_run(tmp_path / "run") as run:
        poses, base_from_lidar = (
            run.truth().poses,
            run.calibration.transform("base_link", "up_lidar"),
        )
        mount = Mount.of(run.calibration, poses, "/lidar/points", "base_link")
        first, second = read_sweeps(run, mount, run.start_ns, run.end_ns)
        flow = run.truth().maps[0].load(0)
    upper = second.rings < 32
    second = replace(
        second,
        own_m=moved(second.own_m[upper], np.linalg.inv(base_from_lidar)),
        rings=second.rings[upper],
        slices=second.slices[upper],
        world_from_lidar=second.world_from_lidar @ base_from_lidar,
    )
    is_ground = pyarrow.feather.read_table(data / "lidar_av2/flow_labels.feather")["is_ground_0"]
    above = ~np.array(is_ground)
    is_still = stand_still(
        first.world_m[above],
        np.full(above.sum(), 9),
        np.zeros(3),
        [Witness(second, nothing_heard())],
    )
    shifts_m = (
        moved(
            first.own_m + flow["flow_m"],
            second.world_from_lidar[0] @ np.linalg.inv(base_from_lidar),
        )
        - first.world_m
    )
    shifts_m = np.linalg.norm(shifts_m[above], axis=1)
    assert is_still[shifts_m > 0.5].mean() < 0.1
    assert is_still[shifts_m < 0.05].mean() > 0.9
