"""What an edit keeps, and which reviews it can touch."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from labelled import CAMERA, START_MS, START_S, key, track

from reeds_ros.annotation.editing import Edit, NewKey, edited, joined, split
from reeds_ros.annotation.exchange.label_file import Imported
from reeds_ros.annotation.fingerprints import changed_seconds, fingerprint
from reeds_ros.annotation.importing import changes_in
from reeds_ros.annotation.labels import LabelClass, Labels, Mask
from reeds_ros.annotation.merging import with_newer, with_proposed

PROGRAM = {"source": "program", "author": "reeds annotate"}
PROPOSED = track(1, *(key(s, (s, 0, 0), deviation_m=30, **PROGRAM) for s in range(10)), **PROGRAM)
HALVES = st.integers(0, 24).map(lambda half: half / 2)


@pytest.mark.parametrize(
    "tracks",
    [
        split(PROPOSED, START_MS + 5000, 2, "ada"),
        [edited(PROPOSED, 1, Edit(drop_keys=[START_MS + 9000]), "ada")],
        [joined(PROPOSED, track(2, key(20, (0, 0, 0), **PROGRAM), **PROGRAM), "ada")],
    ],
)
def test_labelling_again_does_not_undo_it(tracks):
    labels = Labels(classes={"boat": LabelClass()}, tracks=tracks)
    assert with_proposed(labels, [PROPOSED], range(START_S, START_S + 30)).tracks == tuple(tracks)


@pytest.mark.parametrize(("east_m", "deviation_m"), [(3, 30), (4, 0)])
def test_a_box_becomes_certain_only_by_being_moved(east_m, deviation_m):
    put = NewKey(time_ms=START_MS + 3000, centre_m=(east_m, 0, 0), angles_rad=(0, 0, 0))
    assert edited(PROPOSED, 1, Edit(put_keys=[put]), "ada").keys[3].deviation_m == deviation_m


def made(keys, masks):
    own = {"camera": CAMERA, "polygons_px": [[(0, 0)]], **PROGRAM}
    return track(
        1,
        *(key(at_s, (0, 0, 0), leaves=leaves) for at_s, leaves in sorted(keys.items())),
        masks=[Mask(time_ms=START_MS + round(1000 * at_s), **own) for at_s in masks],
    )


@given(
    st.dictionaries(HALVES, st.booleans(), min_size=2), st.sets(HALVES), HALVES, st.integers(0, 2)
)
def test_no_fingerprint_changes_outside_the_changed_seconds(keys, masks, at_s, kind):
    old = made(keys, masks)
    new = [
        made(keys | {at_s: not keys.get(at_s)}, masks),
        made({each: keys[each] for each in keys.keys() - {at_s}}, masks),
        made(keys, masks ^ {at_s}),
    ][kind]
    for second in set(range(START_S - 3, START_S + 16)) - set(changed_seconds(old, new)):
        assert fingerprint(old, second) == fingerprint(new, second)


def test_what_was_imported_or_deleted_outlasts_newer_labels():
    span, classes = range(START_S, START_S + 30), {"boat": LabelClass(), "tanker": LabelClass()}
    base = Labels(classes=classes, tracks=[PROPOSED])
    found = Imported([PROPOSED.model_copy(update={"class_name": "tanker"})])
    (corrected,), (note,) = changes_in(base, found, "bo")
    assert note == "0 objects were added, and 1 replaced"
    newer = Labels(classes=classes, tracks=[corrected])
    assert with_proposed(newer, [], span).tracks == (corrected,)
    reviewed = base.model_copy(update={"reviews": {START_S: "ada"}})
    assert with_newer(reviewed, base, newer, span) == newer
    renumbered = Labels(classes=classes, tracks=[PROPOSED.model_copy(update={"id": 7})])
    assert with_newer(Labels(classes=classes), base, renumbered, span).tracks == ()
    hers = Labels(classes=classes, tracks=[edited(PROPOSED, 1, Edit(size_m=(9, 9, 9)), "ada")])
    assert changes_in(hers, Imported([PROPOSED]), "bo")[1][0].endswith(
        "replaces the work of ada on 1"
    )
