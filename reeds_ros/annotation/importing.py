"""What a label file changes in a run's labels."""

from reeds_ros.annotation.exchange.label_file import Imported
from reeds_ros.annotation.fingerprints import holding_reviews
from reeds_ros.annotation.labels import Labels, Made, Track, version_of
from reeds_ros.annotation.merging import is_touched, with_changed
from reeds_ros.errors import listed

_MOST_NAMED = 9


def changes_in(
    labels: Labels, found: Imported, importer: str, *, overwrites: bool = False
) -> tuple[list[Track], list[str]]:
    """Those of the file's tracks that are to be taken, and notes. None passes for automatic.

    Work that is newer than an export stays, unless the import `overwrites`.
    """
    before = {track.id: track for track in labels.tracks}
    changed, added, kept, lost = [], 0, [], set[tuple[str, int]]()
    for new in found.tracks:
        if (old := before.get(new.id)) is None:
            changed.append(new)
            added += 1
            continue
        own = new if is_touched(new) else new.model_copy(update={"author": importer})
        if old in (new, own):
            continue
        if not overwrites and _is_newer(old, new, found.versions.get(new.id)):
            kept.append(str(old.id))
        else:
            changed.append(own)
            lost |= {(name, old.id) for name in _undone(old, new)}
    notes = [*found.notes, f"{added} objects were added, and {len(changed) - added} replaced"]
    if lost:
        whose = listed([f"{name} on {number}" for name, number in sorted(lost)], _MOST_NAMED)
        notes[-1] += f". That replaces the work of {whose}"
    if kept:
        which = listed(kept, _MOST_NAMED)
        notes.append(f"objects that stay, since they were changed after the export: {which}")
    return changed, notes


def with_imported(
    labels: Labels, found: Imported, importer: str, *, overwrites: bool = False
) -> tuple[Labels, list[str]]:
    """With notes. A file may add classes, but cannot take the blur from one that is there."""
    changed, notes = changes_in(labels, found, importer, overwrites=overwrites)
    merged, given = with_changed(labels, changed), {track.id: track for track in found.tracks}
    # Another tool keeps a file's marks of review, whatever was changed in it.
    brought = holding_reviews(found.reviews, [(old, given.get(old.id)) for old in labels.tracks])
    reviews, classes = brought | merged.reviews, labels.classes | found.classes | labels.classes
    if dropped := found.reviews.keys() - reviews.keys():
        notes.append(
            f"{len(dropped)} of the file's reviews were left out, since it changes or lacks an "
            "object of the run in those frames"
        )
    return merged.model_copy(update={"classes": classes, "reviews": reviews}), notes


def _is_newer(old: Track, new: Track, exported: str | None) -> bool:
    """Whether the run's track is. An edit in the file counts for more than a later proposal."""
    if exported in (None, version_of(old)):
        return False
    return is_touched(old) or exported == version_of(new)


def _undone(old: Track, new: Track) -> set[str]:
    gone: list[Made] = list({*old.keys, *old.masks} - {*new.keys, *new.masks})
    gone += [old] * ((old.class_name, old.size_m) != (new.class_name, new.size_m))
    return {each.author for each in gone if each.source == "person"}
