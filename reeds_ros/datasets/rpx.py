"""An RPX manifest, as a run for each scene and phase."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from reeds_ros.datasets.footage import INTRINSICS, LABELLED_BY, camera_of, natural
from reeds_ros.datasets.image_files import (
    CAMERA_TOPIC,
    Progress,
    read_image,
    steady_stamps_ns,
    store_images,
)
from reeds_ros.datasets.importer import Format, Option, rate_option
from reeds_ros.datasets.rpx_manifest import Clip, Manifest, read_manifest
from reeds_ros.datasets.rpx_source import Fetch, Files, from_hub
from reeds_ros.datasets.rpx_truth import ASKED_AS, ClipTruth, Shot
from reeds_ros.errors import DataError, UsageError
from reeds_ros.log import Calibration
from reeds_ros.log.files import nearest_existing, new_folder, refuse_existing
from reeds_ros.log.run_writer import create_run

_VIDEO_TASKS = ("video_depth", "object_tracking")
_PAIR_TASKS = ("relative_camera_pose", "keypoint_matching")
_VIDEO_RATE_HZ = 30.0


def import_rpx(
    source: Path,
    run: Path,
    *,
    manifest: str | None = None,
    revision: str | None = None,
    rate_hz: float | None = None,
    intrinsics: str | None = None,
    labelled_by: str | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """With several scenes or phases, `run` becomes a folder of runs."""
    refuse_existing(run)
    read, fetch, root = _open(source, manifest, revision)
    rate_hz = rate_hz or (_VIDEO_RATE_HZ if read.task in _VIDEO_TASKS else 1.0)
    credit = labelled_by or "the data set's authors"
    job = _Import(read, fetch, root, nearest_existing(run), rate_hz, intrinsics, credit)
    vocabulary = job.vocabulary()
    if len(read.clips) == 1:
        job.write(read.clips[0], run, vocabulary, progress)
        return
    with new_folder(run) as folder:
        for done, (name, clip) in enumerate(zip(_names(read.clips), read.clips, strict=True)):

            def report(share: float, done: int = done) -> None:
                progress((done + share) / len(read.clips))

            job.write(clip, folder / name, vocabulary, report)


def _open(
    source: Path, name: str | None, revision: str | None
) -> tuple[Manifest, Fetch, Path | None]:
    if revision is not None:
        if name is None:
            raise UsageError("name the --manifest, such as manifests/monocular_depth/easy.json")
        fetch = from_hub(source.as_posix(), revision)
        return read_manifest(fetch(name)), fetch, None
    if not source.exists():
        cause = "there is no such manifest or folder; for one on Hugging Face, give its --revision"
        raise DataError(source, cause)
    folder = source if source.is_dir() else source.parent
    manifest = read_manifest(folder / (name or "manifest.json") if source.is_dir() else source)
    root = folder / (manifest.root or "").replace("\\", "/")
    if not root.is_dir():
        raise DataError(manifest.path, f"there is no folder {root}", place="root")
    return manifest, root.joinpath, root


def _names(clips: Sequence[Clip]) -> list[str]:
    """Users' text, made safe and distinct as names of folders."""
    names: dict[str, None] = {}
    for number, clip in enumerate(clips):
        words = "-".join(filter(None, (clip.scene, clip.phase)))
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", words).strip("_-")[:60] or "clip"
        while name in names:
            name += f"-{number}"
        names[name] = None
    return list(names)


@dataclass(frozen=True)
class _Import:
    manifest: Manifest
    fetch: Fetch
    root: Path | None
    scratch: Path
    rate_hz: float
    intrinsics: str | None
    credit: str

    def vocabulary(self) -> list[str]:
        """Of all clips, so that no prompt tells which classes its scene holds."""
        with self._files() as files:
            reader = ClipTruth(self.manifest, files, self.credit)
            return sorted(set().union(*map(reader.vocabulary, self.manifest.clips)))

    def write(self, clip: Clip, run: Path, vocabulary: Sequence[str], progress: Progress) -> None:
        pictures, frames = self._frames(clip)
        stamps_ns = steady_stamps_ns(len(pictures), self.rate_hz)
        shots = [
            Shot(sample, tuple(stamps_ns[number] for number in numbers))
            for sample, numbers in zip(clip.samples, frames, strict=True)
        ]
        with self._files() as files:
            paths = [files.path(name) for name in pictures]
            first = read_image(paths[0])[1]
            size = first.width, first.height
            camera = camera_of(size, self.intrinsics or _intrinsics(clip))
            truth = ClipTruth(self.manifest, files, self.credit).truth(
                clip, shots, size, vocabulary
            )
            # Two phases may show the same pictures, and must still be two runs.
            listed = ascii((clip.scene, clip.phase, [each.id for each in clip.samples], pictures))
            with create_run(
                run,
                roles={"camera": CAMERA_TOPIC},
                calibration=Calibration({CAMERA_TOPIC: camera}),
                rig_name="rpx",
                run_id=f"rpx-{_names([clip])[0]}-{hashlib.sha256(listed.encode()).hexdigest()[:8]}",
            ) as writer:
                store_images(writer.pictures(CAMERA_TOPIC), paths, stamps_ns, progress)
                writer.add_truth(truth)

    def _frames(self, clip: Clip) -> tuple[list[str], list[tuple[int, ...]]]:
        """The pictures in order, and each sample's numbers among them. Questions share pictures."""
        task, firsts = self.manifest.task, [sample.rgb or "" for sample in clip.samples]
        if task not in ASKED_AS or task == "open_vocab_detection":
            return firsts, [(number,) for number in range(len(firsts))]
        seconds = [sample.rgb_b or "" for sample in clip.samples] if task in _PAIR_TASKS else []
        pictures = sorted(dict.fromkeys(firsts + seconds), key=natural)
        numbers = {name: number for number, name in enumerate(pictures)}
        if not seconds:
            return pictures, [(numbers[name],) for name in firsts]
        frames = []
        for first, second in zip(firsts, seconds, strict=True):
            if (later := numbers[second]) <= numbers[first]:  # a prompt's frames are oldest first
                later = len(pictures)
                pictures.append(second)
            frames.append((numbers[first], later))
        return pictures, list(frames)

    @contextmanager
    def _files(self) -> Iterator[Files]:
        with ExitStack() as stack:
            scratch = stack.enter_context(TemporaryDirectory(prefix=".shards-", dir=self.scratch))
            yield Files(self.fetch, self.root, Path(scratch), stack)


def _intrinsics(clip: Clip) -> str | None:
    k = clip.samples[0].intrinsics
    return f"{k[0][0]},{k[1][1]},{k[0][2]},{k[1][2]}" if k and len(k) == 3 else None


FORMAT = Format(
    import_rpx,
    "a manifest of the RPX benchmark, as a run for each scene and phase",
    "the manifest, its data set's folder, or with --revision a data set on Hugging Face",
    (
        Option("--manifest", "manifest", str, "NAME", "inside SOURCE (default: manifest.json)"),
        Option("--revision", "revision", str, "COMMIT", "the data set's commit on Hugging Face"),
        rate_option("default: 30 for video depth and tracking, else 1"),
        INTRINSICS,
        LABELLED_BY,
    ),
)
