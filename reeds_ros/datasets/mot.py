"""One MOTChallenge sequence, as pictures or a video, with its true tracks."""

import configparser
import math
from pathlib import Path

import numpy as np

from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    IMAGE_SUFFIXES,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.datasets.video_files import store_video, video_size
from reeds_ros.errors import DataError, UsageError, suggest
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration
from reeds_ros.log.files import refuse_existing
from reeds_ros.log.run_writer import create_run
from reeds_ros.truth import Truth
from reeds_ros.truth.text_files import read_text

_VIDEO_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4", ".webm")
_INFO = "seqinfo.ini"


def import_mot(
    source: Path,
    run: Path,
    *,
    rate_hz: float | None = None,
    images: Path | None = None,
    classes: str | None = None,
    labelled_by: str | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """Every frame counts as labelled. A test sequence, which has no gt.txt, gets no truth."""
    from reeds_ros.truth.mot_files import DISTRACTORS, read_mot  # brings SciPy, which is slow

    refuse_existing(run)
    if not source.is_dir():
        raise DataError(source, "it is not a folder; give that of one sequence")
    info = _info(source / _INFO)
    classes = classes or ("mot20" if info.get("name", "").startswith("MOT20") else "mot17")
    if classes not in DISTRACTORS:
        raise UsageError(f"--classes cannot be {classes!r:.60}; {suggest(classes, DISTRACTORS)}")
    truth_file = next((f for f in (source / "gt/gt.txt", source / "gt.txt") if f.exists()), None)
    truth = read_mot(truth_file) if truth_file else None
    rate_hz = rate_hz or _number(source, info, "frameRate")
    folder = images or source / info.get("imdir", "img1")
    video = None if images or folder.is_dir() else _video(source, folder)
    if video:
        size = video_size(video)
    else:
        paths = _pictures(folder)
        first = read_image(paths[0])[1]
        size = first.width, first.height
        if not rate_hz:
            raise UsageError(f"{source} has no {_INFO} with a frameRate; give its --rate-hz HZ")
        stamps_ns = steady_stamps_ns(len(paths), rate_hz)
    _check_stated(source, info, imWidth=size[0], imHeight=size[1])
    calibration = Calibration({CAMERA_TOPIC: Camera("camera_optical", *size)})
    with create_run(
        run, roles={"camera": CAMERA_TOPIC}, calibration=calibration, rig_name="mot"
    ) as writer:
        if video:
            stamps_ns = store_video(writer, CAMERA_TOPIC, video, rate_hz, progress)
        else:
            store_images(writer.pictures(CAMERA_TOPIC), paths, stamps_ns, progress)
        _check_stated(source, info, seqLength=len(stamps_ns))
        if truth:
            credit = labelled_by or "the data set's authors"
            boxes = truth.box_truth(np.array(stamps_ns, np.int64), classes, credit)
            writer.add_truth(Truth(boxes_2d={CAMERA_TOPIC: boxes}))


def _info(path: Path) -> dict[str, str]:
    """Its keys are in lower case."""
    if not path.exists():
        return {}
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string(read_text(path), path.name)
    except configparser.Error as error:
        raise DataError(path, " ".join(str(error).split())[:200]) from None
    return {key: value.strip('"') for name in parser for key, value in parser[name].items()}


def _number(source: Path, info: dict[str, str], key: str) -> float | None:
    if (text := info.get(key.lower())) is None:
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise DataError(source / _INFO, f"{text!r:.60} is not a number above zero", place=key)
    return number


def _check_stated(source: Path, info: dict[str, str], **found: int) -> None:
    for key, value in found.items():
        if (stated := _number(source, info, key)) not in (None, value):
            raise DataError(source / _INFO, f"it is {stated:g}, but {value} was found", place=key)


def _video(source: Path, folder: Path) -> Path:
    videos = sorted(p for p in source.glob("[!.]*") if p.suffix.lower() in _VIDEO_SUFFIXES)
    if len(videos) != 1:
        cause = f"a sequence has {folder.name}/ or one video, but it has {len(videos)} videos"
        raise DataError(source, f"{cause}; give the folder of one sequence, or its --images DIR")
    return videos[0]


def _pictures(folder: Path) -> list[Path]:
    """In order of the numbers that name them, of which none may be missing."""
    paths = [path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES]
    if not paths:
        raise DataError(folder, "it holds no pictures")
    for path in paths:
        if not (path.stem.isascii() and path.stem.isdecimal()):
            raise DataError(path, "a frame is named by its number, such as 000001.jpg")
    paths.sort(key=lambda path: int(path.stem))
    for number, path in enumerate(paths, min(1, int(paths[0].stem))):
        if int(path.stem) != number:
            raise DataError(folder, f"frame {number} should come next, but {path.name} does")
    return paths


FORMAT = Format(
    import_mot,
    "a MOTChallenge sequence, with its true tracks",
    "a folder with img1/ or one video, and gt/gt.txt or gt.txt",
    (
        rate_option("frames per second (default: as it states)"),
        Option("--images", "images", Path, "DIR", "the folder of its pictures"),
        Option("--classes", "classes", str, "RULE", "mot17, mot20, or all to count every class"),
        Option("--labelled-by", "labelled_by", str, "TEXT", "who or what made the tracks"),
    ),
)
