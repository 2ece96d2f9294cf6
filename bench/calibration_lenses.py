"""How good `reeds calibrate intrinsics` and `photometric` are, on simulated lens sessions.

Each seed hides another lens, and is recorded once in 10-bit mono and once in Bayer.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from figures import Figure, report

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.findings import append
from reeds_ros.calibration.frame_samples import FrameSamples
from reeds_ros.calibration.intrinsics import calibrate_lenses
from reeds_ros.calibration.lens_fit import NAMES
from reeds_ros.calibration.photometric import calibrate_light
from reeds_ros.codec import FrameFormat
from reeds_ros.geometry.lenses import to_pixels
from reeds_ros.log import open_run
from reeds_ros.simulation.lens_session import BOARD, Conduct, write_lens_session

SEEDS = 10
SIZE = (802, 550)  # a quarter of the Oryx's, each way
LAYOUTS = {"mono": "mono", "Bayer": "rggb"}
TOPIC = "/camera/image"


def session(seed: int, frame_format: FrameFormat) -> dict[str, float]:
    conduct, board = Conduct(), Board((BOARD.columns - 1, BOARD.rows - 1), BOARD.square_m)
    with TemporaryDirectory() as folder:
        hidden = write_lens_session(path := Path(folder, "run"), seed, frame_format, conduct)
        with open_run(path) as run:
            frames = FrameSamples(run, TOPIC, (0, conduct.board_frames))
            calibration, of_lens = calibrate_lenses(run, [frames], board)
            append(run, calibration, of_lens)
        with open_run(path) as run:
            frames = FrameSamples(run, TOPIC, (conduct.board_frames, None))
            calibration, of_light = calibrate_light(run, [frames])
    optics, camera = hidden.optics[TOPIC], calibration.cameras[TOPIC]
    lens, light = of_lens.sensors[TOPIC], of_light.sensors[TOPIC]
    true = np.r_[np.take(optics.camera.k, (0, 4, 2, 5)), optics.camera.d]
    values, deviations = np.transpose(
        [(lens.estimates[name].value, lens.estimates[name].deviation) for name in NAMES]
    )
    places_px = np.dstack(np.meshgrid(*map(np.arange, frames.size)))
    rays = np.dstack([optics.rays, np.ones(places_px.shape[:2])])[::5, ::5].reshape(-1, 3)
    off_px = to_pixels(camera, rays) - places_px[::5, ::5].reshape(-1, 2)
    shares = optics.vignette / optics.vignette[frames.size[1] // 2, frames.size[0] // 2]
    found = calibration.vignettes[TOPIC].shares(places_px, frames.size)
    gains = [each for name, each in light.estimates.items() if name.startswith("gain")]
    corners = [each for name, each in light.estimates.items() if name.startswith("light")]
    true_light = np.r_[100 * shares[[0, 0, -1, -1], [0, -1, 0, -1]], hidden.gains[1:]]
    light_errors = [
        (e.value - t) / e.deviation for e, t in zip(corners + gains, true_light, strict=True)
    ]
    return {
        "focal": 100 * np.abs(values / true - 1)[:2].max(),
        "reprojection": lens.residuals["reprojection_rms_px"],
        "rays": np.sqrt(np.square(off_px).sum(axis=1).mean()),
        "vignette": 100 * np.abs(found / shares - 1).max(),
        "gain": 100 * np.abs([each.value for each in gains] / hidden.gains[1:] - 1).max(),
        "lens_variance": np.mean(((values - true) / deviations) ** 2),
        "light_variance": np.mean(np.square(light_errors)),
    }


def measure(seed: int) -> Iterator[Figure]:
    for name, layout in LAYOUTS.items():
        found = defaultdict(list)
        for number in range(SEEDS):
            for key, value in session(seed + number, FrameFormat(*SIZE, 10, layout)).items():
                found[key].append(value)
        for key, text, unit, target in (
            ("focal", "focal length", "%", 0.2),
            ("reprojection", "reprojection of the corners, RMS", "px", 0.3),
            ("rays", "true rays over the whole picture, RMS", "px", None),
            ("vignette", "vignette at its worst pixel", "%", 1),
            ("gain", "gain of an exposure setting", "%", None),
        ):
            yield Figure(f"{name}: {text}, worst seed", max(found[key]), unit, at_most=target)
        for key in ("lens", "light"):
            ratio = np.sqrt(np.mean(found[f"{key}_variance"]))
            yield Figure(f"{name}: {key} errors over their stated deviations, RMS", ratio, "x")


if __name__ == "__main__":
    report(__doc__, measure)
