"""Scores a frame that was lent with raindrops against the clean one: PSNR and SSIM."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from reeds_ros.errors import CodecError, DataError, UsageError
from reeds_ros.log.pictures import decode_file, file_format
from reeds_ros.presets.pixels import Form, Pixels, wet
from reeds_ros.scoring.clean_frames import clean_frame
from reeds_ros.scoring.output_bag import is_on_second
from reeds_ros.scoring.payloads import image_array
from reeds_ros.scoring.per_frame import Numbers, PerFrameScorer, mean, row_of
from reeds_ros.scoring.protocol import (
    Answers,
    InvalidOutputError,
    Judgement,
    Moment,
    Output,
    Setting,
    Sketch,
    Tally,
)
from reeds_ros.scoring.sketches import panels_sketch, thumbnail
from reeds_ros.tasks.options import Option, Options
from reeds_ros.truth.map_files import MAX_FILE_BYTES, MAX_PIXELS, paired_map_files

# Equal pictures would get infinity.
PERFECT_DB = 100.0

_ENCODINGS = {
    "mono8": ("mono", 8),
    "8UC1": ("mono", 8),
    "mono16": ("mono", 16),
    "16UC1": ("mono", 16),
    "rgb8": ("rgb", 8),
    "bgr8": ("bgr", 8),
    "rgb16": ("rgb", 16),
}
_METRICS = ("psnr_db", "ssim", "ssim_uniform", "input_psnr_db", "psnr_gain_db")
_SILENCE = {"psnr_db": 0.0, "ssim": 0.0, "ssim_uniform": 0.0}
_WINDOW_PX = 11


class RestorationScorer(PerFrameScorer):
    ROW: ClassVar[np.dtype[np.void]] = row_of(*_METRICS)
    METRICS: ClassVar[tuple[str, ...]] = _METRICS
    SAMPLES: ClassVar[tuple[str, ...]] = ("psnr_db", "ssim", "input_psnr_db")
    HEADLINE: ClassVar[Mapping[str, str]] = {
        "psnr_db": "PSNR (dB)",
        "ssim": "SSIM",
        "psnr_gain_db": "Gain (dB)",
    }
    COUNTS_SILENCE: ClassVar[bool] = True
    OPTIONS: ClassVar[Mapping[str, Option]] = {
        "file_bits": Option(0, "the sensor's bits, if files' values do not fill their type")
    }
    FILES: ClassVar[str] = "two pictures (PNG or JPEG), or two folders of PNG files"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._source = setting.run.frame_format(setting.topic) if setting.crop else None
        self._form: Form | None = None
        self._shown: dict[str, NDArray[np.uint8]] = {}
        self._remarks: dict[str, str] = {}

    def score(self, output: Output, moment: Moment) -> Numbers | None:
        setting, source = self.setting, self._source
        if setting.crop is None or source is None:
            return None
        answer = image_array(output, tuple(_ENCODINGS), setting.crop.size)
        form = Form(setting.crop.size, *_ENCODINGS[output.encoding])
        if self._form not in (None, form):
            raise InvalidOutputError(f"its encoding changed to {output.encoding}")
        self._form = form
        if not is_on_second(moment.frame_ns, setting.instance.period_ns):
            return None
        try:
            clean = clean_frame(setting.run, setting.topic, moment.frame_ns, form)
        except DataError as error:
            self._remarks["clean_frames"] = f"a frame was left out: {error}"
            return None
        if clean is None:
            return None
        lent = np.empty_like(clean)
        wet(clean, form, lent, setting.crop.source_size, moment.frame_ns)
        shown = {"Input": lent, "Answer": answer, "Truth": clean}
        self._shown = {title: _small_bgr(each, form) for title, each in shown.items()}
        # Samples are shifted left to fill the encoding, and so is the sensor's peak.
        peak = (1 << form.bits) - (1 << max(form.bits - source.bit_depth, 0))
        numbers, before_db = _compare(clean, answer, peak), _psnr_db(clean, lent, peak)
        return numbers | {
            "input_psnr_db": before_db,
            "psnr_gain_db": numbers["psnr_db"] - before_db,
        }

    def score_silence(self, moment: Moment) -> Numbers:
        return _SILENCE

    def has_truth(self, frames_ns: NDArray[np.int64]) -> NDArray[np.bool_]:
        period_ns = self.setting.instance.period_ns
        on_seconds = np.array([is_on_second(each, period_ns) for each in frames_ns.tolist()], bool)
        return np.asarray(on_seconds & (self._source is not None))

    def obstacle(self) -> str:
        if self._source is None:
            return "the algorithm takes no camera"
        return "only frames on whole seconds are scored, and none was offered"

    def sketch(self) -> Sketch:
        return panels_sketch("The last frame that was scored", self._shown) if self._shown else {}

    def judge(self, answers: Answers) -> Judgement:
        is_grey = self._form is not None and self._form.layout == "mono"
        drops_colour = is_grey and self._source is not None and self._source.layout != "mono"
        options = {"colours": "grey"} if drops_colour else {}
        return replace(super().judge(answers), remarks=self._remarks, options=options)

    @classmethod
    def league(cls, options: Options) -> str | None:
        """Grey answers to a colour camera are compared with grey truth."""
        return "grey" if options.get("colours") == "grey" else None

    @classmethod
    def check(cls, options: Options) -> None:
        if options["file_bits"] not in range(17):
            raise UsageError(
                f"file_bits must be a whole number up to 16, not {options['file_bits']}"
            )

    @classmethod
    def main(cls, tally: Tally) -> float | str:
        return mean(tally, "psnr_db")

    @classmethod
    def measure(cls, tally: Tally) -> Mapping[str, float | str]:
        small = f"a side of the picture is under {_WINDOW_PX} px"
        return {
            key: mean(
                tally, key, small if "ssim" in key else "no frame with raindrops was answered"
            )
            for key in _METRICS
        }

    @classmethod
    def judge_files(cls, truth: Path, estimate: Path, options: Options) -> Judgement:
        frames: list[Numbers] = []
        for true_path, path in paired_map_files(truth, estimate):
            clean = _read_picture(true_path)
            peak = 2 ** int(options["file_bits"] or 8 * clean.itemsize) - 1
            if clean.max() > peak:
                raise DataError(true_path, f"it holds {clean.max()}, but file_bits allows {peak}")
            if path is None:
                frames.append(_SILENCE)
                continue
            answer = _read_picture(path)
            if (answer.shape, answer.dtype) != (clean.shape, clean.dtype):
                found, wanted = (f"{each.shape} {each.dtype}" for each in (answer, clean))
                raise DataError(path, f"it is {found}, but its truth is {wanted}")
            frames.append(_compare(clean, answer, peak))
        absent = sum(each is _SILENCE for each in frames)
        remarks = {"missing_estimates": f"true pictures with no estimate, at 0 dB: {absent}"}
        return replace(cls.judgement_of(frames), remarks=remarks if absent else {})


def _psnr_db(clean: Pixels, answer: Pixels, peak: int) -> float:
    pair = (each.astype(np.float32) for each in (clean, answer))
    with np.errstate(divide="ignore"):
        return float(np.clip(peak_signal_noise_ratio(*pair, data_range=peak), 0, PERFECT_DB))


def _compare(clean: Pixels, answer: Pixels, peak: int) -> dict[str, float]:
    numbers = {"psnr_db": _psnr_db(clean, answer, peak)}
    if min(clean.shape[:2]) >= _WINDOW_PX:
        pair = clean.astype(np.float32), answer.astype(np.float32)
        common = {"data_range": peak, "channel_axis": 2 if clean.ndim == 3 else None}
        original = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
        numbers["ssim"] = float(structural_similarity(*pair, **common, **original))
        numbers["ssim_uniform"] = float(structural_similarity(*pair, **common))
    return numbers


def _small_bgr(pixels: Pixels, form: Form) -> NDArray[np.uint8]:
    small = (thumbnail(pixels) >> (form.bits - 8)).astype(np.uint8)
    return np.ascontiguousarray(small[..., ::-1]) if form.layout == "rgb" else small


def _read_picture(path: Path) -> Pixels:
    try:
        if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(path, f"it is not a file of up to {MAX_FILE_BYTES} bytes")
        found = file_format(content := path.read_bytes())
        if found.width * found.height > MAX_PIXELS:
            raise DataError(path, f"it has more than {MAX_PIXELS} pixels")
        pixels: Pixels = np.empty(found.shape, f"uint{found.bit_depth}")
        decode_file(content, found, pixels)
    except CodecError as error:
        raise DataError(path, str(error)) from None
    except OSError as error:
        raise DataError(path, error.strerror or str(error)) from None
    return pixels


SCORER = RestorationScorer
