"""Stores what this release writes, for test_stored.py: `python test/stored/make.py [NAME]`.

Each fixture is an archive, so that git keeps its empty files and folders, with what it should give
in a JSON file beside it. All data are simulated or made up, the labels' reviews and edits too. It
needs `bwrap`, for the service's submission.
"""

import io
import json
import shutil
import sqlite3
import sys
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from functools import partial

import function_runs
import recorded_runs
from evaluation.test_functions import ORACLES, PRESET
from fastapi.testclient import TestClient
from filled_service import opened, work_off
from label_service import fine
from labelled import CAMERA, START_MS, START_S, true_tracks
from services import add_account, bearer, send
from small_runs import cloud, pinhole
from stored_contents import PASSWORD, plain, recorded_contents, run_contents, scores
from submitted import HONEST

from reeds_ros import __version__
from reeds_ros import truth as records
from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.labels import LabelClass, Labels, Mask
from reeds_ros.annotation.publishing import publish
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import add_labels
from reeds_ros.calibration import findings
from reeds_ros.codec import CODECS, FrameFormat, nvenc
from reeds_ros.evaluation import api
from reeds_ros.evaluation.rescoring import Changes, rescore
from reeds_ros.geometry.vignette import Vignette
from reeds_ros.log import Calibration, open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.run_writer import add_truth, create_run
from reeds_ros.log.transcode import transcode
from reeds_ros.scoring.results import write_results
from reeds_ros.service.accounts import hash_password
from reeds_ros.service.runs import ingest
from reeds_ros.service.web.app import create_app
from reeds_ros.service.web.context import Service
from reeds_ros.simulation.voyage import START_NS, write_voyage
from reeds_ros.truth.records import POINT_FLOW, POSE_COVARIANCE, Loop, MadeFrom, UncertainSpan

HERE = Path(__file__).resolve().parent
ELSEWHERE = b"/stored"
CLOUD = "sensor_msgs/msg/PointCloud2"
TENTH_NS = 10**8
FORMATS = {
    "/mono8": FrameFormat(37, 21, 8),
    "/mono10": FrameFormat(70, 19, 10),
    "/bayer10": FrameFormat(38, 22, 10, "rggb"),
    "/mono16": FrameFormat(19, 9, 16),
}
ROUTES = (
    *("boards", "boards/detection_2d/source@native", "runs/1", "submissions/1", "accounts", "jobs"),
    *("runs/1/labels", "agreement/acceptances", "views"),
)


def make_run(folder):
    sensors = ["stereo", "imu", "gnss", "ais", "weather", "engine"]
    truths = ["depth", "disparity", "flow", "classes", "boxes_3d"]
    write_voyage(folder, 1.05, 0, sensors, truths, frame_format=FrameFormat(64, 44, 10), rate_hz=2)
    with BagWriter(folder / "bags/points", segment_bytes=1) as bag:
        for tenth in (0, 1, 4):
            at_ns = START_NS + tenth * TENTH_NS
            if tenth == 4:
                bag.write_gap("/points", CLOUD, (at_ns - 3 * TENTH_NS, at_ns), 2, "queue full")
            points = np.arange(tenth, tenth + 80, dtype=np.float32).reshape(-1, 4)
            bag.write("/points", CLOUD, at_ns, cloud(at_ns, points))
        bag.write_gap("/points", CLOUD, (at_ns, at_ns + 1), 0, "silent", packets=7, estimated=True)
    with open_run(folder) as run:
        late = replace(run.calibration, time_offsets_ns={CAMERA: -1200})
        estimates = {"time_offset_ms": findings.Estimate(value=-0.0012, deviation=0.1, before=0)}
        sensors = {CAMERA: findings.SensorFindings(estimates=estimates)}
        findings.append(
            run,
            replace(late, vignettes={CAMERA: Vignette((-0.3, *[0.0] * 7))}),
            findings.Findings(method="extrinsics", run=run.id, sensors=sensors),
        )
        add_truth(folder, _with_every_kind(run.truth(), run.calibration_hash))
    with open_run(folder) as run:
        add_labels(folder, labels := _labels(run))
        publish(Recording(run), labels.model_copy(update={"published_by": "make.py"}))
    with open_run(folder) as run:
        assert {each.kind for each in run.truth().maps} == set(records.MapKind)
        return run_contents(run)


def _with_every_kind(truth, calibration_hash):
    made_from = MadeFrom(("/points",), "0001", calibration_hash)
    first, second = START_NS, START_NS + TENTH_NS
    poses = replace(
        truth.poses,
        covariances=np.array([(at, 0.01 * np.eye(6)) for at in (first, second)], POSE_COVARIANCE),
        uncertain=[UncertainSpan(first + 2 * TENTH_NS, first + 2 * TENTH_NS + 1, "position")],
        loops=[Loop((first, first + 1), (second, second + 1))],
        made_from=made_from,
    )
    flow = np.array([((n, 0.5, 0), n % 2, n % 3 == 0) for n in range(20)], POINT_FLOW)
    kind, stamps_ns = records.MapKind.SCENE_FLOW, np.array([first, second])
    scene_flow = records.MapTruth(
        kind, "/points", stamps_ns[1:], lambda _: flow, "make.py", stamps_ns[:1], {}, made_from
    )
    asked = first, CAMERA, (first,), "the boat"
    return replace(
        truth,
        poses=poses,
        maps=[*truth.maps, scene_flow],
        surface=records.SurfaceTruth(function_runs.WALL_M, "make.py", made_from),
        questions=[records.Question("g", "grounding", *asked, boxes_px=((6, 5, 30, 20),))],
        spans=[records.Span(first, first + 2 * 10**9, "channel", "cruise", "easy", "test")],
    )


def _labels(run):
    made = {"source": "program", "author": "simulator"}
    seen = set(run.truth().boxes_2d[CAMERA].track_ids.tolist())
    corners_px = (20, 15), (40, 15), (40, 30), (20, 30)
    mask = Mask(**made, camera=CAMERA, time_ms=START_MS, polygons_px=(corners_px,))
    tracks = []
    for track in [each for each in true_tracks(run, (0, 1)) if each.id in seen][:2]:
        keys = tuple(key.model_copy(update=made) for key in track.keys)
        tracks.append(track.model_copy(update=made | {"keys": keys, "masks": (mask,)}))
    return Labels(
        origin=run.truth().poses.origin,
        classes=read_classes() | {"boat": LabelClass()},
        reviews={START_S: "make.py", START_S + 1: "make.py"},
        tracks=tracks,
    )


def make_recording(folder):
    """Two hosts' parts, of which one ended in a crash. It should be as if it had been closed."""
    for path, end in ((folder, "abandon"), (closed := folder.with_name("closed"), "close")):
        for host in (hosts := ["port", "starboard"]):
            recorded_runs.begin(path, host, hosts=hosts)
        recorded_runs.notes(path, "starboard", "aft")
        bag = recorded_runs.record(path, "port", count=12, synced=12, segment_bytes=10_000)
        getattr(bag, end)()
    assert (folder / "bags/bow/checkpoints.txt").exists()
    with open_run(closed) as run:
        return recorded_contents(run)


def make_codecs(folder):
    """The hashes are those of the samples that went in."""
    folder.mkdir()
    expected = {name: _coded(folder / name, name, CODECS[name].max_bit_depth) for name in CODECS}
    # NVENC's framing, with x265 in place of the card.
    parameters = "lossless=1:repeat-headers=1:open-gop=0:log-level=none:pools=none"
    options = {"preset": "ultrafast", "tune": "zerolatency", "forced-idr": "1"}
    library = "libx265", "yuv420p10le", options | {"x265-params": parameters}
    expected["hevc_nvenc"] = _coded(source := folder / "source", "bitplane", 10, least_bits=10)
    with patch.object(nvenc, "_library", lambda gpu: library), open_run(source) as run:
        transcode(run, folder / "hevc_nvenc", "hevc", nvenc=True)
        expected["hevc_nvenc"]["codec"] = "hevc"
    shutil.rmtree(source)
    with open_run(folder / "hevc_nvenc") as run:
        assert all(b"reeds_ros:crc32:" in bytes(each.data) for each in run.messages(["/mono10"]))
    return expected


def _coded(path, codec, most_bits, least_bits=8):
    formats = {t: each for t, each in FORMATS.items() if least_bits <= each.bit_depth <= most_bits}
    cameras = {topic: pinhole(topic[1:], each.shape[::-1]) for topic, each in formats.items()}
    streams = {}
    with create_run(path, calibration=Calibration(cameras), simulated=True) as run:
        for topic, form in formats.items():
            camera, pixels = run.camera(topic, form, codec), []
            dtype = np.dtype(np.uint8 if form.bit_depth == 8 else np.uint16)
            # Noise that grows from none to all the bits, and pans.
            noise = np.random.default_rng(0).integers(0, 1 << form.bit_depth, form.shape)
            first = noise >> np.linspace(form.bit_depth, 0, form.height).astype(int)[:, None]
            for index in range(3):
                samples = np.roll(first, 2 * index, axis=1).astype(dtype)
                camera.write(START_NS + index * TENTH_NS, samples)
                pixels.append(samples << (8 * dtype.itemsize - form.bit_depth))
            streams[topic] = {"format": form, "pixels": pixels}
    with open_run(path) as run:
        return plain({"codec": codec, "revision": run.revision, "streams": streams})


def make_results(folder):
    """An evaluation of every task, its run, and the tallies that a service would keep of it."""
    run = function_runs.run_of_every_task(folder / "run")
    with open_run(run) as made:
        add_truth(run, _disturbed(made.truth()))
    tasks, out = {name: name for name in ORACLES}, folder / "evaluation"
    with patch.object(api, "write_results", partial(write_results, keeps_tallies=True)):
        result = api.evaluate(run, ORACLES, task=tasks, presets=PRESET, out=out)
    (out / "tallies").rename(folder / "tallies")
    assert {row["status"] for row in result["results"]} == {"ok"}
    again = rescore(out, folder / "again", Changes())
    shutil.rmtree(folder / "again")
    return {
        name: {row["algorithm"]: scores(row) for row in each["results"]}
        for name, each in (("evaluated", result), ("rescored", again))
    }


def _disturbed(truth):
    """So that answers which were perfect get figures that are worth comparing."""
    flat, solid = truth.boxes_2d["/left"].boxes, truth.boxes_3d.boxes
    flat["xywh_px"][:, 0] += 1.3 * np.arange(len(flat))
    solid["centre_m"][:, 0] += 0.7 * np.arange(len(solid))
    truth.poses.trajectory.world_from_body[::2, 2, 3] += 0.1

    def changed(maps):
        def load(index):
            values = maps.load(index)
            if values.dtype == np.float32:
                return values * np.float32(1.05 + 0.07 * index)
            return np.roll(values, 2 + index, axis=-1)

        return replace(maps, load=load)

    return replace(truth, maps=[changed(each) for each in truth.maps])


def make_service(folder):
    """It has the fixture `run`, a submission with its scores, and a draft with a step to undo."""
    with opened(folder, None, "presets: [source@native]\n") as (home, database):
        ingest(database, home.settings, folder.with_name("run"), is_demonstration=True)
        token = add_account(database, "operator", "admin", hash_password(PASSWORD))
        client = TestClient(create_app(Service(home, database)), headers=bearer(token))
        fine(send(client, token, HONEST))
        assert work_off(home, database) == ["build", "trial", "pass", "pool"]
        fine(client.put("/api/submissions/1/approval", json={"approved": True}))
        sha256 = fine(client.get("/api/agreement"))["sha256"]
        fine(client.post("/api/agreement/acceptances", json={"sha256": sha256}))
        track = f"runs/1/labels/tracks/{fine(client.get('/api/runs/1/labels'))['tracks'][0]['id']}"
        before = fine(client.get(f"/api/{track}"))
        keys = [{"time_ms": START_MS + 1000, "centre_m": [40, 5, 1], "angles_rad": [0, 0, 0.5]}]
        fine(client.patch(f"/api/{track}", json={"version": before["version"], "put_keys": keys}))
        answers = {route: fine(client.get(f"/api/{route}")) for route in (track, *ROUTES)}
        del answers["runs/1"]["path"]
    with closing(sqlite3.connect(path := folder / "service.sqlite3")) as connection:
        (folder / "service.sql").write_text("\n".join(connection.iterdump()) + "\n")
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        count = "SELECT count(*) FROM {}".format
        rows = {name: connection.execute(count(name)).fetchone()[0] for (name,) in list(tables)}
    path.unlink()
    shutil.rmtree(folder / "unpacked")
    return {"token": token, "rows": rows, "answers": answers, "undone": {track: before}}


def placeless(data, work, name):
    """Without a path of this machine."""
    data = data.replace(bytes(work), ELSEWHERE)
    for place in (HERE.parents[1], Path(sys.prefix), Path(sys.base_prefix), Path.home()):
        assert bytes(place) + b"/" not in data, f"{name} names {place}"
    return data


def pack(folder, archive):
    with tarfile.open(archive, "x:xz") as packed:
        for path in sorted(folder.rglob("*")):
            member, data = tarfile.TarInfo(str(path.relative_to(folder.parent))), b""
            if path.is_dir():
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            else:
                data = placeless(path.read_bytes(), folder.parent, member.name)
            member.size = len(data)
            packed.addfile(member, io.BytesIO(data))


FIXTURES = {
    "run": make_run,
    "recording": make_recording,
    "codecs": make_codecs,
    "results": make_results,
    "service": make_service,
}


def main(name=__version__):
    if (target := HERE / name).exists():
        sys.exit(f"{target} exists, and a fixture is never overwritten; give another name")
    with TemporaryDirectory() as temporary:
        (made := (work := Path(temporary).resolve()) / "made").mkdir()
        for kind, make in FIXTURES.items():
            text = json.dumps(make(work / kind), indent=1) + "\n"
            (made / f"{kind}.json").write_bytes(placeless(text.encode(), work, kind))
            pack(work / kind, made / f"{kind}.tar.xz")
        shutil.copytree(made, target)
    print(f"Wrote {target}")


if __name__ == "__main__":
    main(*sys.argv[1:])
