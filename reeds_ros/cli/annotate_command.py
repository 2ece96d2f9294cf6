"""`reeds annotate`: labels a run's ships, and imports, exports and publishes labels."""

import argparse
import getpass
import json
from collections import Counter
from pathlib import Path

from reeds_ros.annotation.classes import UNCLASSIFIED, read_classes
from reeds_ros.annotation.exchange.reading import read_label_file
from reeds_ros.annotation.importing import with_imported
from reeds_ros.annotation.labels import Labels
from reeds_ros.annotation.publishing import Progress, publish
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import add_labels, label_versions
from reeds_ros.annotation.workflow import EXPORTS, annotated, newest_labels
from reeds_ros.cli.terminal import print_json, progress_bar
from reeds_ros.errors import UsageError, printable
from reeds_ros.log import open_run
from reeds_ros.log.files import refuse_existing, replace_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, instead = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("run", type=Path, metavar="RUN", help="a run with true poses")
    add("--classes", type=Path, metavar="FILE", help="a YAML file of classes to add")
    meaning = "instead, add the labels of an OpenLABEL file, or COCO's masks"
    instead("--import", dest="source", type=Path, metavar="FILE", help=meaning)
    instead("--export", type=Path, metavar="FILE", help="instead, write the newest labels")
    instead("--publish", action="store_true", help="instead, make truth of the reviewed frames")
    meaning = "with --import, also replace objects that were changed after the export"
    add("--overwrite", action="store_true", help=meaning)
    add("--format", choices=EXPORTS, help="of --export (default: openlabel)")
    add("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    if arguments.format and not arguments.export:
        raise UsageError("--format goes with --export")
    if arguments.overwrite and not arguments.source:
        raise UsageError("--overwrite goes with --import")
    classes = read_classes(arguments.classes)
    with open_run(arguments.run) as opened, progress_bar("Working") as progress:
        recording = Recording(opened)
        labels = newest_labels(recording, classes, are_given=arguments.classes is not None)
        labels, written, notes = _work(recording, labels, arguments, progress)
    counts = Counter(track.class_name or UNCLASSIFIED for track in labels.tracks)
    reviewed, frames = len(labels.reviews.keys() & recording.seconds), len(recording.seconds)
    if arguments.json:
        facts = {"objects": counts, "frames": frames, "reviewed_frames": reviewed}
        print_json(facts | {"notes": notes, "written": str(written)})
        return 0
    kinds = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    lines = [
        f"Objects: {kinds or 'none'}",
        f"Reviewed: {reviewed} of {frames} frames",
        *(f"Note: {note}" for note in notes),
        f"Wrote {written}",
    ]
    print("\n".join(map(printable, lines)))
    return 0


def _work(
    recording: Recording, labels: Labels, arguments: argparse.Namespace, progress: Progress
) -> tuple[Labels, Path, list[str]]:
    path = recording.run.path
    if (arguments.export or arguments.publish) and not label_versions(path):
        raise UsageError(f"{path} has no labels yet; run reeds annotate with no option first")
    if arguments.export:
        refuse_existing(arguments.export)
        document = EXPORTS[arguments.format or "openlabel"](labels, recording)
        replace_file(arguments.export, json.dumps(document, separators=(",", ":")))
        return labels, arguments.export, []
    if arguments.publish:
        signed = labels.model_copy(update={"published_by": getpass.getuser()})
        return labels, publish(recording, signed, progress), []
    if arguments.source:
        importer = getpass.getuser()
        found = read_label_file(
            arguments.source, recording, labels.classes, labels.tracks, importer
        )
        labels, notes = with_imported(labels, found, importer, overwrites=arguments.overwrite)
    else:
        labels, notes = annotated(recording, labels, progress)
    return labels, add_labels(path, labels), notes
