"""Reads an RPX manifest, or a list of its questions, into clips: one for each scene and phase."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from reeds_ros.errors import DataError, suggest
from reeds_ros.truth.question_files import json_lines, read_question_lines
from reeds_ros.truth.records import Difficulty
from reeds_ros.truth.text_files import checked, read_json

# What each of RPX's tasks needs of a sample. One of a tuple is enough.
NEEDS: dict[str, tuple[str | tuple[str, ...], ...]] = {
    "monocular_depth": ("depth",),
    "video_depth": ("depth",),
    "object_detection": ("boxes",),
    "open_vocab_detection": ("boxes",),
    "object_segmentation": ("mask",),
    "object_tracking": (("tracks", "mask"),),
    "relative_camera_pose": ("rgb_b", "pose_a", "pose_b"),
    "visual_grounding": ("text",),
    "sparse_depth": ("coordinates", "depths"),
    "keypoint_matching": ("rgb_b", "points0", "points1"),
    "vqa": ("text", "boxes"),
}
_PHASES = {"0": "clutter", "1": "interaction", "2": "clean"}

Corners = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
# A file's name, or the numbers themselves.
Numbers = str | list[Any]
_Lower = BeforeValidator(
    lambda text: text.strip().lower() or None if isinstance(text, str) else text
)


class _Model(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class Sample(_Model):
    id: str = ""
    rgb: str | None = None
    scene: str | None = Field(None, validation_alias=AliasChoices("scene_id", "scene"))
    phase: str | None = None
    difficulty: Annotated[Difficulty | None, _Lower] = None
    split: str | None = None
    frame_idx: int | None = None
    intrinsics: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat]] | None = None
    pose: str | None = None
    depth: str | None = None
    mask: str | None = None
    boxes: Numbers | None = None
    labels: list[str] | None = None
    tracks: str | None = None
    text: str | None = None
    rgb_b: str | None = None
    pose_a: str | None = None
    pose_b: str | None = None
    coordinates: Numbers | None = None
    depths: Numbers | None = None
    points0: Numbers | None = None
    points1: Numbers | None = None
    visibility: Numbers | None = None
    rgb_seq: list[str] | None = Field(
        None, validation_alias=AliasChoices("rgb_seq", "frame_filenames")
    )
    depth_seq: list[str] | None = Field(
        None, validation_alias=AliasChoices("depth_seq", "depth_filenames")
    )


class _Manifest(_Model):
    task: str
    samples: list[Sample]
    root: str | None = None
    split: str | None = None


class _Picture(_Model):
    shard: str
    member: str


class _VqaRow(_Model):
    image: _Picture
    scene_id: str | None = None
    phase: str | None = None


@dataclass(frozen=True)
class Clip:
    scene: str | None
    phase: str | None
    samples: list[Sample]


@dataclass(frozen=True)
class Manifest:
    path: Path
    task: str
    root: str | None
    clips: list[Clip]


def read_manifest(path: Path) -> Manifest:
    is_lines = path.suffix.lower() == ".jsonl"
    document = _read_questions(path) if is_lines else checked(path, read_json(path), _Manifest)
    if (task := document.task.strip().lower()) not in NEEDS:
        raise DataError(path, f"RPX has no task {task!r:.60}; {suggest(task, NEEDS)}", place="task")
    if not document.samples:
        raise DataError(path, "there are none", place="samples")
    groups = defaultdict(list)
    for number, sample in enumerate(document.samples):
        place = f"samples[{number}]"
        sample.id, sample.split = sample.id or str(number), sample.split or document.split
        scene, phase = (sample.scene or "").strip() or None, (sample.phase or "").strip().lower()
        # Clips of one scene and phase are still apart in time.
        key = (
            scene,
            _PHASES.get(phase.removesuffix(".0"), phase) or None,
            number if sample.rgb_seq else -1,
        )
        for frame in _frames(path, place, sample) if sample.rgb_seq else [sample]:
            _check_needs(path, place, task, frame)
            groups[key].append(frame)
    for samples in groups.values():
        if all(sample.frame_idx is not None for sample in samples):
            samples.sort(key=lambda sample: sample.frame_idx or 0)
    clips = [Clip(scene, phase, samples) for (scene, phase, _), samples in groups.items()]
    return Manifest(path, task, document.root, clips)


def _frames(path: Path, place: str, clip: Sample) -> list[Sample]:
    pictures, depths = clip.rgb_seq or [], clip.depth_seq or []
    if len(pictures) != len(depths):
        cause = f"it has {len(pictures)} pictures in rgb_seq, and {len(depths)} in depth_seq"
        raise DataError(path, cause, place=place)
    apart = {"frame_idx": None, "pose": None, "rgb_seq": None, "depth_seq": None}
    return [
        clip.model_copy(update={"rgb": picture, "depth": depth, **apart})
        for picture, depth in zip(pictures, depths, strict=True)
    ]


def _check_needs(path: Path, place: str, task: str, sample: Sample) -> None:
    for need in ("rgb", *NEEDS[task]):
        names = (need,) if isinstance(need, str) else need
        if all(getattr(sample, name) in (None, "") for name in names):
            raise DataError(path, f"the task {task} needs {' or '.join(names)}", place=place)


def _read_questions(path: Path) -> _Manifest:
    samples = []
    for line, (place, fields) in zip(read_question_lines(path), json_lines(path), strict=True):
        try:
            row = checked(path, fields, _VqaRow)
        except DataError as error:
            raise DataError(path, error.cause, place=f"{place}, {error.place}") from None
        capture = "/".join(row.image.shard.split("/")[:3])
        sample = {
            "id": line.question.id,
            "rgb": f"extracted/{capture}/{row.image.member}",
            "scene": row.scene_id,
            "phase": row.phase,
            "text": line.question.text,
            "boxes": [[x, y, x + w, y + h] for x, y, w, h in line.question.boxes_px],
        }
        samples.append(Sample.model_validate(sample))
    return _Manifest(task="vqa", samples=samples)
