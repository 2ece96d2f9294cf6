"""The steps from one version of a run's labels to the next, for the command and the service."""

from collections.abc import Callable

from reeds_ros.annotation.automatic.annotator import annotate
from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.coco_boxes import coco_of
from reeds_ros.annotation.exchange.openlabel_writer import openlabel_of
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.merging import with_proposed
from reeds_ros.annotation.publishing import Progress
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import label_versions, read_labels

EXPORTS: dict[str, Callable[[Labels, Recording], object]] = {
    "openlabel": openlabel_of,
    "coco": coco_of,
}


def newest_labels(recording: Recording, classes: Classes, *, are_given: bool = True) -> Labels:
    """Empty ones, if there are none. Classes that `are_given` replace those that were stored."""
    if not (found := label_versions(recording.run.path)):
        return Labels(origin=recording.poses.origin, classes=dict(classes))
    labels = read_labels(found[-1], recording.poses)
    merged = {**labels.classes, **classes, **({} if are_given else labels.classes)}
    return labels.model_copy(update={"classes": merged})


def annotated(
    recording: Recording, labels: Labels, progress: Progress | None = None
) -> tuple[Labels, list[str]]:
    """With notes for the user."""
    outcome = annotate(recording, labels.classes, progress)
    return with_proposed(labels, outcome.tracks, recording.span), outcome.notes
