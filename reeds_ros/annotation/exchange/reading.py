"""Reads a label file of either format, and changes nothing."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.exchange.coco_reader import read_coco
from reeds_ros.annotation.exchange.label_file import Imported, LabelFile
from reeds_ros.annotation.exchange.openlabel_reader import read_openlabel
from reeds_ros.annotation.labels import Track
from reeds_ros.annotation.recording import Recording
from reeds_ros.truth.text_files import read_json

__all__ = ["MOST_BYTES", "Imported", "read_label_file"]

MOST_BYTES = 200_000_000


def read_label_file(
    path: Path, recording: Recording, classes: Classes, existing: Sequence[Track], importer: str
) -> Imported:
    """Raises DataError, with the place and the cause, for a file that cannot be taken whole."""
    file = LabelFile(path, importer)
    with suppress(OSError):  # which reading it reports
        file.limit("", path.stat().st_size, MOST_BYTES, "bytes")
    if isinstance(document := read_json(path), dict):
        if "openlabel" in document:
            return read_openlabel(file, document["openlabel"], recording, classes, existing)
        if "images" in document or "annotations" in document:
            return read_coco(file, document, recording, existing)
    cause = "it is neither OpenLABEL, which has the key 'openlabel' at its top, nor COCO"
    raise file.fault("", f"{cause}, which has 'images' and 'annotations'")
