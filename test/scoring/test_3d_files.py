"""`reeds score` for the 3D tasks: other tools' figures, and files as people save them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import feather

from reeds_ros.errors import DataError
from reeds_ros.scoring.files import score_files
from reeds_ros.scoring.scorers import SCORERS
from reeds_ros.tasks.options import resolve


def cases(folder):
    return json.loads((folder / "expected.json").read_text())["cases"]


def metrics(task, truth, estimate, **options):
    return score_files(task, truth, estimate, options)["metrics"]


def judged(task, truth, estimate, **options):
    return SCORERS[task].judge_files(truth, estimate, resolve(task, SCORERS[task].OPTIONS, options))


def sweeps_m(data):
    """The first, the first as the car's motion moves it, and the second."""
    first, second = (
        np.column_stack([feather.read_table(path)[axis].to_numpy() for axis in "xyz"]).astype(float)
        for path in sorted((data / "lidar_av2").glob("3*.feather"))
    )
    motion = np.load(data / "lidar_av2/ego_motion.npz")["ego_motion"][0].astype(float)
    return first, first @ motion[:3, :3].T + motion[:3, 3], second


def test_ap_and_errors_are_those_of_nuscenes(data, tmp_path):
    expected = cases(data / "lidar_av2")[3]["figures"]
    truth, estimate = (
        data / "lidar_av2" / n for n in ("boxes3d_gt.json", "computed_boxes3d_pred.json")
    )
    found = metrics("detection_3d", truth, estimate, match_distance_m=2)
    assert found["ap"] == pytest.approx(expected.pop("mAP"), rel=1e-6)
    keys = ("ap_quarter", "ap_half", "ap_full", "ap_double")
    keys += ("translation_error_m", "scale_error", "heading_error_rad")
    for name, figures in expected.items():
        frames = json.loads(truth.read_text())
        alone = {frame: [box for box in frames[frame] if box["name"] == name] for frame in frames}
        (tmp_path / "alone.json").write_text(json.dumps(alone))
        found = metrics("detection_3d", tmp_path / "alone.json", estimate, match_distance_m=2)
        wanted = [*figures.pop("ap").values(), *figures.values()]
        assert [found[key] for key in keys] == pytest.approx(wanted, rel=1e-6)


def test_argoverse_annotations_score_perfectly_against_themselves(data):
    boxes = data / "lidar_av2/annotations.feather"
    found = metrics("detection_3d", boxes, boxes, match_distance_m=2)
    assert [found[key] for key in ("ap", "f1", "heading_error_rad")] == pytest.approx([1, 1, 0])


@pytest.mark.parametrize("name", ["tug; small", "tug\tsmall"])
def test_a_separator_inside_quotes_is_text(tmp_path, name):
    (path := tmp_path / "boxes.csv").write_text(f'frame,class,x,y\n1,"{name}",5,6\n')
    assert metrics("detection_3d", path, path)["ap"] == pytest.approx(1)


def test_points_with_a_missing_value_are_counted(tmp_path):
    (truth := tmp_path / "truth.csv").write_text("x,y,z\n1,2,3\n")
    (own := tmp_path / "own.csv").write_text("x,y,z\n1,2,3\n4,,6\nnan,8,9\n")
    result = score_files("reconstruction_3d", truth, own, {})
    assert result["metrics"]["fscore"] == 1
    assert "0 true, 2 answered" in result["unscored"]["missing_points"]


def test_gospa_is_that_of_stone_soup(data):
    folder = data / "maritime_autoferry"
    files = folder / "scenario2_groundTruth.json", folder / "scenario2_detections.json"
    for case in cases(folder):
        expected, sensor_id = case["figures"], case["options"]["sensorID"]
        result = score_files("tracking_3d", *files, {"sensor_id": sensor_id})
        assert result["frames_scored"] == expected["scans"]
        assert result["metrics"]["gospa_m"] == pytest.approx(expected["mean_gospa_m"], rel=1e-6)
        each_m = judged("tracking_3d", *files, sensor_id=sensor_id).samples["gospa_m"]
        assert each_m[:5] == pytest.approx(expected["first_5"], rel=1e-6)


def test_scene_flow_is_that_of_argoverse(data, tmp_path):
    first, moved, _ = sweeps_m(data)
    files = data / "lidar_av2/flow_labels.feather", tmp_path / "flow.npy"
    keys = ("epe_m", "accuracy_strict", "accuracy_relaxed", "angle_rad")
    for case, flow_m in zip(cases(data / "lidar_av2"), (0 * first, moved - first), strict=False):
        np.save(files[1], flow_m)
        found, tally = metrics("scene_flow", *files), judged("scene_flow", *files).tally
        for start, figures in zip(("", "moving_", "still_"), case["figures"].values(), strict=True):
            assert tally[f"{start}points"] == figures.pop("points")
            assert [found[start + key] for key in keys] == pytest.approx(
                [*figures.values()], rel=1e-6
            )


def test_chamfer_and_fscore_are_those_of_scipy(data, tmp_path):
    expected = cases(data / "lidar_av2")[2]["figures"]
    files = data / "lidar_av2/315966265360032000.feather", tmp_path / "moved.npy"
    np.save(files[1], sweeps_m(data)[1])
    for distance_m in (0.05, 0.1, 0.2):
        found = metrics("reconstruction_3d", *files, surface_distance_m=distance_m)
        shares = expected.pop(f"at_{distance_m}_m")
        assert {key: found[key] for key in shares} == pytest.approx(shares, rel=1e-6)
    keys = ("accuracy_m", "completeness_m", "chamfer_m", "chamfer_squared_m2")
    assert [found[key] for key in keys] == pytest.approx([*expected.values()], rel=1e-6)


def test_forecast_errors_are_those_of_argoverse(data, tmp_path):
    folder = data / "prediction_av2"
    expected, truth = cases(folder)[0]["figures"], folder / "computed_forecasts.json"
    for track, entry in json.loads(truth.read_text()).items():
        for mode, wanted in zip(
            entry["modes"], zip(*expected[track].values(), strict=True), strict=True
        ):
            (tmp_path / "one.json").write_text(json.dumps({track: mode}))
            found = metrics("forecasting", truth, tmp_path / "one.json", miss_distance_m=2)
            assert [found[key] for key in ("ade_m", "fde_m", "miss_rate")] == pytest.approx(
                list(map(float, wanted)), rel=1e-6
            )
    ades_m, fdes_m, missed = np.swapaxes([[*each.values()] for each in expected.values()], 0, 1)
    wanted = {
        "ade_m": ades_m[:, 0].mean(),
        "fde_m": fdes_m[:, 0].mean(),
        "min_ade_m": ades_m.min(axis=1).mean(),
        "min_fde_m": fdes_m.min(axis=1).mean(),
        "min_fde_ade_m": ades_m[np.arange(7), fdes_m.argmin(axis=1)].mean(),
        "miss_rate": missed.all(axis=1).mean(),
    }
    found = metrics("forecasting", folder / "scenario.parquet", truth, miss_distance_m=2)
    assert found == pytest.approx(wanted, rel=1e-6)


_BOXES = (
    "frame track class x y z length width height yaw",
    [
        (n, track, "boat", 10.5 * track + n, 0.5, 0, 4, 2, 1, 0.5)
        for n in (1, 2)
        for track in (1, 4)
    ],
)
# Each task's header and rows, and a metric with its value once 3 is added to the estimate's y.
TABLES = {
    "detection_3d": (*_BOXES, "ap", 0.75),
    "tracking_3d": (*_BOXES, "gospa_m", 18**0.5),
    "scene_flow": ("flow_x flow_y flow_z", [(0.5, 1, 2), (1.5, 0, -1)], "epe_m", 3),
    "reconstruction_3d": ("x y z", [(0.5, 1, 2), (100.5, 0, -1)], "chamfer_m", 3),
    "forecasting": ("track step x y", [("a", 1, 0.5, 1), ("a", 2, 1.5, 2)], "ade_m", 3),
}


def lines(rows, separator=" ", number="{}"):
    cells = ([x if isinstance(x, str) else number.format(x) for x in row] for row in rows)
    return "".join(separator.join(row) + "\n" for row in cells)


FORMS = {
    "spaces": lambda head, rows: lines(rows, "   "),
    "commas": lambda head, rows: lines([head, *rows], ", "),
    "tabs": lambda head, rows: lines([head, *rows], "\t"),
    "windows": lambda head, rows: "\ufeff" + lines([head, *rows], ",").replace("\n", "\r\n\r\n"),
    "exponents": lambda head, rows: "# " + lines([head, *rows], " ", "{:.18e}"),
    "decimal commas": lambda head, rows: lines([head, *rows], ";").replace(".", ","),
    "title": lambda head, rows: "Results\n\n" + lines([[x.upper() for x in head], *rows], ","),
    "reversed": lambda head, rows: lines([row[::-1] for row in (head, *rows)], ","),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("task", TABLES)
def test_every_way_of_saving_a_table_gives_the_same_figure(task, form, tmp_path):
    header, rows, key, value = TABLES[task]
    head = header.split()
    off = [
        [x + 3 if name[-1] == "y" else x for name, x in zip(head, row, strict=True)] for row in rows
    ]
    (tmp_path / "truth.txt").write_text(lines([head, *rows]))
    (tmp_path / "estimate.csv").write_bytes(FORMS[form](head, off).encode())
    assert metrics(task, tmp_path / "truth.txt", tmp_path / "estimate.csv")[key] == pytest.approx(
        value
    )


@pytest.mark.parametrize("layout", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_file_gives_its_vertices(layout, tmp_path):
    rows = [(7, 1.5, 2, 3), (8, -4, 5, 6)]
    head = f"ply\r\nformat {layout} 1.0\ncomment x\nelement vertex 2\nproperty uchar red\n"
    head += "property float x\nproperty double y\nproperty float32 z\n"
    head += "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    dtype = np.dtype("u1,f4,f8,f4").newbyteorder(">" if "big" in layout else "<")
    body = lines(rows).encode() if layout == "ascii" else np.array(rows, dtype).tobytes()
    files = tmp_path / "true.xyz", tmp_path / "map.ply"
    files[0].write_text(lines(row[1:] for row in rows))
    files[1].write_bytes(head.encode() + body)
    assert metrics("reconstruction_3d", *files)["chamfer_m"] == 0
    files[1].write_bytes(head.encode() + body[:-5])
    with pytest.raises(DataError, match=r"map\.ply: it cannot be read"):
        metrics("reconstruction_3d", *files)


@pytest.mark.parametrize(
    ("task", "name", "text", "message"),
    [
        ("detection_3d", "e.csv", "frame,x,y\n\n1,2,abc\n", "line 3: its y 'abc' is not a number"),
        (
            "detection_3d",
            "e.csv",
            "frame,x,y\n1,2\n",
            "line 2: it has 2 values, but the header has 3",
        ),
        ("detection_3d", "e.csv", "frame,x,y\n1,2,nan\n", "line 2: a value of its box is empty"),
        ("detection_3d", "e.csv", "frame,x,y,l\n1,2,3,-1\n", "line 2: its size is negative"),
        ("detection_3d", "e.csv", "frame,x,y\n9,2,3\n", "none of its frames is one of the truth's"),
        ("detection_3d", "e.csv", "frame,x,y\n" + "1,2,3\n" * 1001, "frame 1: it has 1001 boxes"),
        ("detection_3d", "e.json", '{"1": [{"yaw": 1}]}', r"1\[0\].center: it is missing"),
        ("reconstruction_3d", "e.csv", "north,east,up\n1,2,3\n", "line 1: it has no column x"),
        ("reconstruction_3d", "e.csv", "x,y,z\n#DIV/0!,2,3\n", "line 2: its x '#DIV/0!' is not"),
        ("scene_flow", "e.csv", "1,2,3\n", "it has 1 points, but the sweep .* has 2"),
        ("forecasting", "e.csv", "a,1,0,0\na,1,0,0\n", "line 2: its track has this step twice"),
        ("forecasting", "e.csv", "a,1,0,0\na,3,0,0\n", "track a: its steps are not the truth's"),
        ("forecasting", "e.json", '{"a": [[0, 0]]}', "track a: a candidate has 1 steps"),
    ],
    ids=range(13),
)
def test_a_bad_file_is_named_with_the_place_and_the_cause(task, name, text, message, tmp_path):
    (tmp_path / "truth.txt").write_text(lines(TABLES[task][1]))
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        metrics(task, tmp_path / "truth.txt", tmp_path / name)


def test_a_row_with_no_position_is_a_frame_with_nothing_in_it(tmp_path):
    (tmp_path / "t.csv").write_text("frame,x,y\n1,5,5\n2,,\n")
    (tmp_path / "e.csv").write_text("frame,x,y\n1,5,5\n2,5,5\n3,5,5\n")
    result = score_files("detection_3d", tmp_path / "t.csv", tmp_path / "e.csv")
    assert (result["metrics"]["precision"], result["metrics"]["scale_error"]) == (0.5, None)
    assert result["unscored"]["frames_without_truth"].endswith(": 1")


def test_a_class_is_the_same_however_its_spaces_and_accents_are_stored(tmp_path):
    (tmp_path / "t.csv").write_text("frame,x,y,class\n1,5,5,liten b\u00e5t\n", "utf-8")
    (tmp_path / "e.csv").write_text("frame,x,y,class\n1,5,5,liten\u00a0ba\u030at\n", "utf-8")
    assert metrics("detection_3d", tmp_path / "t.csv", tmp_path / "e.csv")["f1"] == 1


def test_an_empty_truth_is_the_file_that_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("frame,x,y\n")
    (tmp_path / "e.csv").write_text("frame,x,y\n1,5,5\n")
    with pytest.raises(DataError, match=r"t\.csv: it holds no frame"):
        metrics("detection_3d", tmp_path / "t.csv", tmp_path / "e.csv")


_PIECES = st.sampled_from([*',;\t\n"#-.0 x\0', "1e999", "nan", "1e15", "1e-320", "", "[", "null"])
_EDITS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 3), _PIECES), max_size=4)


_PLY = "ply\nformat {} 1.0\nelement vertex 1\n" + lines(("property float", x) for x in "xyz")
_BOX = {"center": [1, 2, 3], "size_lwh": [4, 2, 1], "name": "boat", "track": 1, "score": 0.5}
_SCAN = {"sensorID": 1, "ownshipPosition": [1, 2], "measurement": [[1, 2], [3, 4]]}
SAMPLES = [
    *((task, "csv", lines([x[0].split(), *x[1]], ",")) for task, x in TABLES.items()),
    ("detection_3d", "json", json.dumps({"1": [_BOX]})),
    ("detection_3d", "json", json.dumps([_SCAN])),
    ("tracking_3d", "json", json.dumps([[{"targetID": 1, "position": [1, 2, 0]}]])),
    ("forecasting", "json", json.dumps({"a": {"gt": [[1, 2]], "modes": [[[1, 2]], [[3, 4]]]}})),
    ("reconstruction_3d", "ply", _PLY.format("ascii") + "end_header\n1 2 3\n"),
    ("reconstruction_3d", "ply", _PLY.format("binary_big_endian") + "end_header\n" + "A" * 12),
]


@pytest.mark.parametrize(("task", "suffix", "text"), SAMPLES, ids=range(len(SAMPLES)))
@given(edits=_EDITS, is_truth=st.booleans())
def test_a_damaged_file_gives_finite_figures_or_a_message(
    task, suffix, text, edits, is_truth, tmp_path_factory
):
    files = [tmp_path_factory.getbasetemp() / f"{name}.{suffix}" for name in ("whole", "damaged")]
    files[0].write_text(text)
    for at, cut, piece in edits:
        text = text[: at % len(text)] + piece + text[at % len(text) + cut :]
    files[1].write_text(text)
    try:
        found = metrics(task, *(files[::-1] if is_truth else files))
    except DataError:
        assert edits
        return
    assert all(value is None or np.isfinite(value) for value in found.values())
