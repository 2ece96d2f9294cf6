"""A run's numbered versions of its labels, each `labels/NUMBER/labels.json`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reeds_ros.annotation.labels import Labels
from reeds_ros.errors import DataError
from reeds_ros.log.documents import validated
from reeds_ros.log.files import sync_tree
from reeds_ros.log.versions import LABELS_FOLDER, check_version, new_version, versions
from reeds_ros.truth import PoseTruth
from reeds_ros.truth.text_files import read_json

LABELS_FILE = "labels.json"
_PUBLISHED_FILE = "published"  # so that the published ones are found without reading any


def label_versions(run_path: Path, *, published: bool = False) -> list[Path]:
    """Oldest first."""
    found = versions(run_path / LABELS_FOLDER)
    return [each for each in found if not published or (each / _PUBLISHED_FILE).exists()]


def read_labels(folder: Path, poses: PoseTruth) -> Labels:
    """Raises DataError, also if they are in another world than that of these poses."""
    check_version(folder)
    labels = validated(path := folder / LABELS_FILE, read_json(path), Labels)
    if labels.origin != poses.origin:
        raise DataError(path, other_world_text(labels.origin))
    return labels


def other_world_text(origin: tuple[float, ...] | None) -> str:
    cause = "the labels are in another world than the run's true poses"
    return f"{cause}; run reeds truth --origin {' '.join(map(str, origin))}" if origin else cause


def write_labels(folder: Path, labels: Labels) -> None:
    unsaid = labels.model_dump_json(exclude_defaults=True)
    text = f'{{"format":{labels.format},{unsaid[1:]}\n'
    (folder / LABELS_FILE).write_text(text, encoding="utf-8")
    if labels.published_by:
        (folder / _PUBLISHED_FILE).touch()


@contextmanager
def adding_labels(run_path: Path, labels: Labels) -> Iterator[None]:
    """They become the newest version if the block succeeds."""
    with new_version(run_path / LABELS_FOLDER) as folder:
        write_labels(folder, labels)
        sync_tree(folder)
        yield


def add_labels(run_path: Path, labels: Labels) -> Path:
    with adding_labels(run_path, labels):
        pass
    return label_versions(run_path)[-1]
