"""A camera's vignette and the true gain of its exposures, from a sweep over a still scene."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from reeds_ros.calibration.corners import Floats
from reeds_ros.calibration.findings import Estimate, Findings, SensorFindings, UndeterminedError
from reeds_ros.calibration.frame_samples import FrameSamples, evenly
from reeds_ros.calibration.light_fit import BLACK, GAINS, LightFit, fit_light
from reeds_ros.calibration.overlaps import make_shot, shared_spots
from reeds_ros.calibration.response import read_response
from reeds_ros.errors import UsageError
from reeds_ros.geometry import Camera
from reeds_ros.geometry.lenses import lens_fault
from reeds_ros.geometry.vignette import Vignette, grid_px, terms
from reeds_ros.log import Calibration, Run, StoredFrame

MOST_FRAMES = 80
LEAST_FRAMES = 8
LEAST_SPOTS = 1000
MOST_DEVIATION = 0.01  # of the vignette, anywhere
MOST_ERROR = 0.05
MOST_POWER_ERROR = 0.15
_FRAMES_PER_SETTING = 3

_SWEEP = (
    "Lock the focus, aperture and exposure, and turn the camera on the spot before a still, "
    "textured scene, by half a picture to each side, up and down. In a long run, give the time "
    "with --start and --end."
)
_PLACES = {
    "top_left": (0, 0),
    "top_right": (0, -1),
    "bottom_left": (-1, 0),
    "bottom_right": (-1, -1),
}


class _Setting(NamedTuple):
    """0 stands for what a frame does not report."""

    exposure_s: float
    gain_db: float

    @classmethod
    def of(cls, frame: StoredFrame) -> Self:
        return cls(*(x if math.isfinite(x) else 0.0 for x in (frame.exposure_s, frame.gain_db)))

    @property
    def log_gain(self) -> float:
        return (
            math.log(self.exposure_s if self.exposure_s > 0 else 1)
            + self.gain_db * math.log(10) / 20
        )

    @property
    def name(self) -> str:
        return f"gain_at_{self.exposure_s * 1e6:.6g}us_{self.gain_db:.4g}db_ratio"


def calibrate_light(
    run: Run,
    cameras: Sequence[FrameSamples],
    response: str | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[Calibration, Findings]:
    """A camera that cannot be calibrated is kept. Raises UndeterminedError if none can be."""
    curve, vignettes, sensors = read_response(response or "linear"), {}, {}
    for frames in cameras:
        if response is None and next(frames.read([0]))[1].codec == "jpeg":
            raise UsageError(
                f"{frames.topic} holds JPEG, which is seldom linear: give --response srgb, linear "
                "or a file, or name another camera with --camera"
            )
    for done, frames in enumerate(cameras):
        try:
            vignettes[frames.topic], sensors[frames.topic] = _calibrated(run, frames, curve)
        except UndeterminedError as error:
            sensors[frames.topic] = SensorFindings(kept={"vignette": str(error).splitlines()[0]})
        progress((done + 1) / len(cameras))
    if not vignettes:
        raise UndeterminedError(*(each.kept["vignette"] for each in sensors.values()))
    calibration = replace(run.calibration, vignettes={**run.calibration.vignettes, **vignettes})
    return calibration, Findings(method="photometric", run=run.id, sensors=sensors)


def _calibrated(
    run: Run, frames: FrameSamples, response: Floats
) -> tuple[Vignette, SensorFindings]:
    topic, size, camera = frames.topic, frames.size, _camera(run, frames)
    shots, settings = [], []
    for _, stored, pixels in frames.read(evenly(np.arange(len(frames)), MOST_FRAMES)):
        shots.append(make_shot(pixels, frames.format, response, camera))
        settings.append(_Setting.of(stored))
    spots = shared_spots(shots, camera)
    used = np.unique(spots["shots"])
    if len(used) < LEAST_FRAMES or len(spots) < LEAST_SPOTS:
        raise UndeterminedError(
            f"The vignette of {topic} is unknown: only {len(used)} frames share {len(spots)} spots "
            f"that are neither dark nor clipped. {_SWEEP}"
        )
    counts = Counter(settings[index] for index in used)
    held = [setting for setting, count in counts.most_common() if count >= _FRAMES_PER_SETTING]
    numbers = np.array([held.index(each) if each in held else -1 for each in settings])
    fit = fit_light(spots, size, numbers, np.array([each.log_gain for each in settings]))
    findings = _findings(fit, size, held, run.calibration.vignettes.get(topic))
    findings.residuals |= {"frames": len(used), "spots": len(spots), "outlier_spots": fit.outliers}
    _check(fit, size, held, topic)
    return Vignette(tuple(fit.values[:BLACK].tolist())), findings


def _camera(run: Run, frames: FrameSamples) -> Camera:
    """Any pinhole will do for a lens that is unknown, but its distortion then adds to the noise."""
    camera, (width, height) = run.calibration.cameras.get(frames.topic), frames.size
    if camera and not lens_fault(camera) and (camera.width, camera.height) == frames.size:
        return camera
    return Camera.pinhole("", frames.size, (width, width), (width / 2, height / 2))


def _log_deviations(fit: LightFit, slopes: Floats) -> Floats:
    return np.asarray(np.sqrt(np.sum(slopes @ fit.covariance[:BLACK, :BLACK] * slopes, axis=-1)))


def _findings(
    fit: LightFit, size: tuple[int, int], settings: Sequence[_Setting], before: Vignette | None
) -> SensorFindings:
    estimates, corners_px = {}, grid_px(size, 2)
    for name, place in _PLACES.items():
        slopes = terms(corners_px[place], size)
        value = 100 * math.exp(min(float(slopes @ fit.values[:BLACK]), 50))
        estimates[f"light_{name}_percent"] = Estimate(
            value=value,
            deviation=value * float(_log_deviations(fit, slopes)),
            before=100 * float(before.shares(corners_px[place], size)) if before else None,
        )
    deviations = np.sqrt(fit.covariance.diagonal())
    estimates["black_level_percent"] = Estimate(
        value=100 * fit.values[BLACK], deviation=100 * deviations[BLACK]
    )
    for index, setting in enumerate(settings[1:], GAINS + 1):
        ratio = math.exp(fit.values[index])
        estimates[setting.name] = Estimate(value=ratio, deviation=ratio * deviations[index])
    kept = {"exposure": "it takes two settings or more, each held for some frames of the sweep"}
    if len(settings) > 1:
        kept = {settings[0].name: "at 1, as the others are measured against it"}
    residuals = {"rms_percent": 100 * fit.rms, "daylight_step_percent": 100 * fit.wander}
    return SensorFindings(estimates=estimates, residuals=residuals, kept=kept)


def _check(fit: LightFit, size: tuple[int, int], settings: Sequence[_Setting], topic: str) -> None:
    deviation = float(_log_deviations(fit, terms(grid_px(size, 9), size)).max())
    # A wrong gamma raises every ratio to one power, which only known exposures give away.
    reported = np.array([each.log_gain - settings[0].log_gain for each in settings])
    power = 1 + reported @ fit.values[GAINS:] / max(reported @ reported, 0.1)
    if abs(power - 1) > MOST_POWER_ERROR:
        cause = (
            f"The vignette of {topic} is unknown: twice the exposure gives {2**power:.2f} times "
            "the light, so the response curve is wrong. Switch the camera's gamma off, or give "
            "--response."
        )
    elif not fit.rms <= MOST_ERROR:
        cause = (
            f"The vignette of {topic} is unknown: the same spots differ by {fit.rms:.0%} between "
            f"frames. Keep water and moving things out of the picture. {_SWEEP}"
        )
    elif not deviation <= MOST_DEVIATION:
        cause = f"The vignette of {topic} is good to only {min(deviation, 1):.1%}. {_SWEEP}"
    else:
        return
    raise UndeterminedError(cause)
