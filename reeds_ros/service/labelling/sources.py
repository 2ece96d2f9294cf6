"""The runs that are being looked at, and the last things read from them."""

from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

from sqlalchemy.orm import Session

from reeds_ros.annotation.boxes import Floats
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.radar_picture import scans_at
from reeds_ros.annotation.recording import Lens, Recording, Shot
from reeds_ros.annotation.store import label_versions, read_labels
from reeds_ros.log import open_run
from reeds_ros.log.pictures import Pixels
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.tables import RunEntry

cached_scans = lru_cache(maxsize=8)(scans_at)


def find_run(session: Session, number: int) -> RunEntry:
    if (run := session.get(RunEntry, number)) is None:
        raise not_found("run")
    return run


def recording_of(run: RunEntry) -> Recording:
    if run.fault:
        raise RefusedError(HTTPStatus.CONFLICT, "this run cannot be read at present")
    if "odometry" not in run.tasks:
        cause = "this run has no true poses to place boxes by; its operator must run reeds truth"
        raise RefusedError(HTTPStatus.CONFLICT, cause)
    return _opened(run.path, run.revision, run.calibration, run.truth)


def shot_of(recording: Recording, camera: int, time_ms: int) -> Shot:
    lenses = recording.lenses
    if camera >= len(lenses) or (shot := recording.shot(lenses[camera], time_ms)) is None:
        raise not_found("frame")
    return shot


def published_labels(recording: Recording) -> Labels | None:
    found = label_versions(recording.run.path, published=True)
    return _published(recording, found[-1]) if found else None


@lru_cache(maxsize=8)
def cached_points_m(recording: Recording, time_ms: int) -> Floats:
    return recording.points_m(time_ms)


@lru_cache(maxsize=8)
def cached_pixels(recording: Recording, lens: Lens, stamp_ns: int) -> Pixels:
    (pixels := recording.pixels(Shot(lens, stamp_ns, None))).flags.writeable = False
    return pixels


@lru_cache(maxsize=8)
def _opened(path: str, *_versions: str | None) -> Recording:
    """A run holds no file open, so it needs no closing."""
    return Recording(open_run(path))


@lru_cache(maxsize=4)
def _published(recording: Recording, folder: Path) -> Labels:
    return read_labels(folder, recording.poses)
