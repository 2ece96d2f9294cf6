"""What a job's process does for a build."""

from pathlib import Path

from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import BUILD_LOG
from reeds_ros.service.settings import Home
from reeds_ros.submission.building import BUILT, Builder, Source


def build_submission(home: Home, folder: Path, order: Document) -> Document:
    settings = home.settings
    own = folder / BUILD_LOG, order["files"], settings.allowed_sources
    built = Builder(home.store, settings.limits, *own).build(Source(**order["source"]))
    return {"built": BUILT.dump_python(built, mode="json")}
