"""How long the annotation tool takes from a key press to the next frame on the screen.

The run is simulated: six full-size cameras, a radar, 42 boxes, and the lidar's packets repeated as
further lidars until a frame has 250,000 points. Headless Chromium draws WebGL on the CPU, beside
the server. The peer reads and decodes the same frames and sweeps with `open_run` alone.
"""

import math
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from figures import Figure, report
from made_runs import FULL_SIZE
from playwright.sync_api import sync_playwright
from scipy.spatial.transform import Rotation

from reeds_ros.annotation.classes import read_classes
from reeds_ros.annotation.labels import Key, Labels, Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import add_labels
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry import Camera
from reeds_ros.log import Run, Transform, open_run
from reeds_ros.log.messages import serialize
from reeds_ros.log.run_writer import RunWriter, add_calibration
from reeds_ros.service import accounts
from reeds_ros.service.database import Database
from reeds_ros.service.labelling import access
from reeds_ros.service.runs import ingest
from reeds_ros.service.settings import Home
from reeds_ros.service.web.context import LOGIN_COOKIE
from reeds_ros.simulation import camera as bow
from reeds_ros.simulation.voyage import START_NS, write_voyage

SECONDS, POINTS = 14, 250_000
LAYOUTS = ("mono", "mono", "mono", "mono", "rggb", "rggb")

_STEP = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const began = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", bubbles: true }));
  do await frame(); while (document.body.dataset.busy === "yes");
  await frame();
  const gl = document.querySelector("#world canvas").getContext("webgl");
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  return performance.now() - began;
}"""


def make_run(path: Path, seed: int) -> None:
    write_voyage(path, SECONDS + 0.2, seed, ["lidar", "radar"], ["boxes_3d"])
    with open_run(path) as run:
        lens = Camera.pinhole("", FULL_SIZE, (2600, 2600), (1603.5, 1099.5))
        cameras = {f"/camera{n}/image": replace(lens, frame_id=f"camera{n}") for n in range(6)}
        mounts = [np.eye(4) for _ in cameras]
        for number, mount in enumerate(mounts):
            mount[:3, :3] = Rotation.from_euler("z", number * math.tau / 6).as_matrix()
        transforms = [
            Transform("base_link", f"camera{number}", mount @ bow.base_from_camera())
            for number, mount in enumerate(mounts)
        ]
        transforms += run.calibration.transforms
        calibration = replace(run.calibration, cameras=cameras, transforms=transforms)
        add_calibration(path, calibration)
        writer = RunWriter(path, calibration, simulated=True, segment_bytes=1 << 32)
        random = np.random.default_rng(seed)
        scene = cv2.resize(random.uniform(100, 800, (240, 360)), FULL_SIZE)
        samples = random.normal(scene, np.sqrt(0.1 * scene + 1)).clip(0, 1023).astype(np.uint16)
        for topic, layout in zip(cameras, LAYOUTS, strict=True):
            film = writer.camera(topic, FrameFormat(*FULL_SIZE, 10, layout))
            for second in range(SECONDS + 1):
                film.write(START_NS + second * 10**9, samples)
        each = min(len(points) for _, points in run.clouds("lidar"))
        for number in range(1, math.ceil(copies := 1.05 * POINTS / each)):
            bag = writer.bag(f"lidar{number}")
            for it in run.messages(["lidar"]):
                scan = run.deserialize(it)
                scan.packets = scan.packets[: math.ceil((copies - number) * len(scan.packets))]
                bag.write(f"/lidar{number}/packets", it.type, it.stamp_ns, serialize(scan))
        for bag in writer.bags.values():
            bag.close()
        add_labels(path, _labels(run))


def _labels(run: Run) -> Labels:
    truth, made = run.truth(), {"source": "program", "author": "the simulator"}
    boxes = truth.boxes_3d.boxes[truth.boxes_3d.boxes["stamp_ns"] % 10**9 < 10**8]
    tracks = []
    for number in np.unique(boxes["track_id"]).tolist():
        own = boxes[boxes["track_id"] == number]
        keys = [
            Key(time_ms=ns // 10**6, centre_m=centre_m, angles_rad=(0, 0, yaw_rad), **made)
            for ns, centre_m, yaw_rad in own[["stamp_ns", "centre_m", "yaw_rad"]].tolist()
        ]
        size_m = own["size_m"][0]
        tracks.append(Track(id=number, class_name="tug_boat", size_m=size_m, keys=keys, **made))
    return Labels(origin=truth.poses.origin, classes=read_classes(), tracks=tracks)


def steps_ms(url: str, token: str) -> Iterator[list[float]]:
    """With a look of a second at each frame, and then with none."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = browser.new_context(viewport={"width": 1920, "height": 1080})
        context.add_cookies([{"name": LOGIN_COOKIE, "value": token, "url": url}])
        for look_s in (1.0, 0.0):
            (page := context.new_page()).goto(f"{url}/runs/1/annotate#0/1")
            page.wait_for_selector("body[data-busy=no]")
            times_ms = []
            for _ in range(SECONDS):
                page.wait_for_timeout(1000 * look_s)
                times_ms.append(page.evaluate(_STEP))
            assert page.input_value("#time") == str(SECONDS)
            page.close()
            yield times_ms
        browser.close()


def measure(seed: int) -> Iterator[Figure]:
    with TemporaryDirectory() as name, Database(home := Home.open(Path(name, "data"))) as database:
        make_run(path := Path(name, "run"), seed)
        ingest(database, home.settings, path, is_demonstration=False)
        with database.writing() as session:
            account = accounts.add_account(session, "bench", "none", "annotator")
            token = accounts.add_token(session, account.id, None)
        access.accept(database, home, account, access.agreement(home)[1])

        recording, peers_ms, counts = Recording(open_run(path)), [], []
        for second in recording.seconds[1:]:
            began_s = time.perf_counter()
            for lens in recording.lenses:
                next(recording.run.frames(lens.topic, second * 10**9))
            for mount in recording.lidars:
                next(recording.run.clouds(mount.topic, second * 10**9))
            peers_ms.append(1e3 * (time.perf_counter() - began_s))
            counts.append(len(recording.points_m(1000 * second)))
        yield Figure("points in a frame, at least", min(counts), "points", at_least=POINTS)
        yield Figure("reading and decoding alone", peer_ms := statistics.median(peers_ms), "ms")

        words = ["-m", "reeds_ros.cli", "serve", "--data", str(home.folder), "--port", "0"]
        with subprocess.Popen(
            [sys.executable, *words], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                url = next(
                    m[1] for line in server.stdout if (m := re.match(r"Serving .* at (.*)", line))
                )
                titles = ("a step after a second's look", "a step with no pause")
                for title, times_ms in zip(titles, steps_ms(url, token), strict=True):
                    median_ms = statistics.median(times_ms)
                    yield Figure(f"{title}, median", median_ms, "ms", at_most=300)
                    yield Figure(f"{title}, slowest", max(times_ms), "ms")
                    yield Figure(f"{title}, to reading alone", median_ms / peer_ms, "x")
            finally:
                server.terminate()


if __name__ == "__main__":
    report(__doc__, measure)
