"""What `images` and `video` share: one camera's frames, with whatever truth comes beside them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reeds_ros.datasets.image_files import CAMERA_TOPIC, Progress
from reeds_ros.datasets.importer import Option
from reeds_ros.errors import DataError, UsageError
from reeds_ros.geometry import Camera
from reeds_ros.log import Calibration
from reeds_ros.log.run_writer import RunWriter, create_run
from reeds_ros.truth import MapKind, MapTruth, Span, Truth
from reeds_ros.truth.map_files import read_map_of
from reeds_ros.truth.question_files import read_questions

FRAME_ID = "camera_optical"
INTRINSICS = Option("--intrinsics", "intrinsics", str, "FX,FY,CX,CY", "the camera's, in pixels")
LABELLED_BY = Option("--labelled-by", "labelled_by", str, "TEXT", "who or what made the truth")
OPTIONS = (
    INTRINSICS,
    Option("--depth", "depth", Path, "DIR", "true depth, in files named as the frames"),
    Option("--classes", "classes", Path, "DIR", "true class masks, likewise"),
    Option("--instances", "instances", Path, "DIR", "true instance masks, likewise"),
    Option("--questions", "questions", Path, "FILE", "questions and their answers, as JSONL"),
    Option("--scene", "scene", str, "NAME", "what results call the place"),
    Option("--phase", "phase", str, "NAME", "what results call the conditions"),
    Option("--split", "split", str, "NAME", "such as train or test"),
    LABELLED_BY,
)
_MAP_SUFFIXES = (".npy", ".npz", ".pfm", ".png")

# Writes the frames, and gives each one's stamp by its name.
Store = Callable[[RunWriter, Progress], Mapping[str, int]]


@dataclass(frozen=True)
class Companions:
    """The values of OPTIONS."""

    intrinsics: str | None = None
    depth: Path | None = None
    classes: Path | None = None
    instances: Path | None = None
    questions: Path | None = None
    scene: str | None = None
    phase: str | None = None
    split: str | None = None
    labelled_by: str | None = None


def import_footage(
    run: Path,
    rig_name: str,
    size: tuple[int, int],
    store: Store,
    given: Companions,
    progress: Progress,
) -> None:
    calibration = Calibration({CAMERA_TOPIC: camera_of(size, given.intrinsics)})
    with create_run(
        run, roles={"camera": CAMERA_TOPIC}, calibration=calibration, rig_name=rig_name
    ) as writer:
        truth = _truth(store(writer, progress), size, given)
        if truth.maps or truth.questions or truth.spans:
            writer.add_truth(truth)


def camera_of(size: tuple[int, int], intrinsics: str | None) -> Camera:
    if intrinsics is None:
        return Camera(FRAME_ID, *size)
    try:
        fx, fy, cx, cy = numbers = [float(each) for each in intrinsics.replace(",", " ").split()]
    except ValueError:
        fx, fy, numbers = 0, 0, []
    if not (fx > 0 and fy > 0 and all(map(math.isfinite, numbers))):
        raise UsageError(f"{intrinsics!r:.80} is not FX,FY,CX,CY, with focal lengths above zero")
    return Camera.pinhole(FRAME_ID, size, (fx, fy), (cx, cy))


def natural(name: str) -> list[tuple[int, str]]:
    """A key that sorts frame9 before frame10."""
    parts = re.split(r"([0-9]+)", name.casefold())
    digits = [part.lstrip("0") for part in parts]
    return [(len(digits[n]), digits[n]) if n % 2 else (0, part) for n, part in enumerate(parts)]


def visible_files(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    if not folder.is_dir():
        raise DataError(folder, "there is no such folder")
    found = [path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes]
    if not found:
        raise DataError(folder, f"it has no file that ends in {', '.join(suffixes)}")
    return sorted(found, key=lambda path: (natural(path.name), path.name))


def _truth(frames: Mapping[str, int], size: tuple[int, int], given: Companions) -> Truth:
    credit = given.labelled_by or "the data set's authors"
    folders = {
        MapKind.DEPTH: given.depth,
        MapKind.CLASSES: given.classes,
        MapKind.INSTANCES: given.instances,
    }
    maps = [_maps(kind, folder, frames, size, credit) for kind, folder in folders.items() if folder]
    questions = given.questions and read_questions(given.questions, CAMERA_TOPIC, frames, size)
    spans = []
    if given.scene or given.phase or given.split:
        first_ns, last_ns = min(frames.values()), max(frames.values())
        spans = [Span(first_ns, last_ns + 10**9, given.scene, given.phase, None, given.split)]
    return Truth(maps=maps, questions=questions or (), spans=spans)


def _maps(
    kind: MapKind, folder: Path, frames: Mapping[str, int], size: tuple[int, int], credit: str
) -> MapTruth:
    """Not every frame needs a map, but every map needs a frame."""
    stamps_ns = {tuple(natural(Path(name).stem)): stamp_ns for name, stamp_ns in frames.items()}
    if len(stamps_ns) < len(frames):
        raise DataError(folder, "its files cannot be matched by name: two frames have one name")
    paths: dict[int, Path] = {}
    for path in visible_files(folder, _MAP_SUFFIXES):
        if (stamp_ns := stamps_ns.get(tuple(natural(path.stem)))) is None:
            first = Path(next(iter(frames))).stem
            raise DataError(path, f"no frame has this name; the first is called {first}")
        if paths.setdefault(stamp_ns, path) != path:
            raise DataError(path, f"its frame already has {paths[stamp_ns].name}")
    order = sorted(paths)
    return MapTruth(
        kind,
        CAMERA_TOPIC,
        np.array(order),
        lambda n: read_map_of(size, paths[order[n]], kind),
        credit,
    )
