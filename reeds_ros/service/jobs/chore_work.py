"""What a job's process does for a chore."""

import shutil
import tarfile
from dataclasses import asdict
from pathlib import Path

from reeds_ros.annotation.blurring import also_hiding
from reeds_ros.annotation.demonstration import make_demonstration
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.publishing import publish
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import add_labels, label_versions, read_labels
from reeds_ros.annotation.workflow import annotated, newest_labels
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.folders import SET_FILE
from reeds_ros.service.settings import Home


def annotate_run(home: Home, _: Path, order: Document) -> Document:
    with open_run(order["run"]) as run:
        recording = Recording(run)
        labels, notes = annotated(recording, newest_labels(recording, home.classes))
        return {"labels": add_labels(run.path, labels).name, "notes": notes}


def publish_labels(_: Home, __: Path, order: Document) -> Document:
    with open_run(order["run"]) as run:
        truth = publish(Recording(run), Labels.model_validate_json(order["labels"]))
        return {"labels": label_versions(run.path, published=True)[-1].name, "truth": truth.name}


def make_set(home: Home, folder: Path, order: Document) -> Document:
    with open_run(order["run"]) as run:
        recording = Recording(run)
        if not (published := label_versions(run.path, published=True)):
            raise UsageError("the run has no published labels to blur it by")
        seconds = recording.span[order["start_s"] : order["end_s"] + 1]
        labels = also_hiding(read_labels(published[-1], recording.poses), home.classes)
        out = folder / "out" / order["name"]
        report = make_demonstration(recording, labels, seconds, order["leave_out"], out)
    if not report.findings:
        with tarfile.open(folder / SET_FILE, "w") as archive:
            archive.add(out, out.name, filter=_ownerless)
    shutil.rmtree(out.parent)
    size_bytes = 0 if report.findings else (folder / SET_FILE).stat().st_size
    return asdict(report) | {"size_bytes": size_bytes, "labels": published[-1].name}


def _ownerless(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry
