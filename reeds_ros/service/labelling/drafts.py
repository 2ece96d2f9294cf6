"""A run's labels while people work on them. They start as the run's newest version."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from http import HTTPStatus

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.fingerprints import changed_seconds, fingerprint
from reeds_ros.annotation.labels import LabelClass, Labels, Track, version_of, version_of_text
from reeds_ros.annotation.merging import with_newer
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import label_versions, other_world_text, read_labels
from reeds_ros.annotation.workflow import newest_labels
from reeds_ros.service.database import Database
from reeds_ros.service.refusals import RefusedError
from reeds_ros.service.tables import Chore, Draft, DraftTrack
from reeds_ros.truth.records import Place

ABSENT = ""  # the version of a track that is not there

Tracks = Mapping[int, Track | None]


def open_draft(database: Database, run_id: int, recording: Recording, classes: Classes) -> Draft:
    """Takes in a version that has come since. What people have done in the draft stays."""
    newest = "".join(each.name for each in label_versions(recording.run.path)[-1:])
    with database.reading() as session:
        draft = draft_of(session, run_id)
        is_current = _is_current(session, draft, newest)
    if not is_current:
        labels = newest_labels(recording, classes)
        with database.writing(is_news=False) as session:
            if not _is_current(session, draft := draft_of(session, run_id), newest):
                draft = _taking(session, draft or Draft(run_id=run_id), labels, recording)
                draft.based_on = newest
    assert draft is not None
    if (origin := _origin(draft)) != recording.poses.origin:
        raise RefusedError(HTTPStatus.CONFLICT, other_world_text(origin))
    return draft


def draft_of(session: Session, run_id: int) -> Draft | None:
    return session.scalar(select(Draft).where(Draft.run_id == run_id))


def classes_of(draft: Draft, classes: Classes) -> dict[str, LabelClass]:
    """Its own, and the service's."""
    return {name: LabelClass(**each) for name, each in draft.classes.items()} | dict(classes)


def reviews_of(draft: Draft) -> dict[int, str]:
    """Those that hold."""
    return {int(second): name for second, (name, drift) in draft.reviews.items() if not drift}


def labels_of(session: Session, draft: Draft, classes: Classes) -> Labels:
    return Labels(
        origin=_origin(draft),
        classes=classes_of(draft, classes),
        reviews=reviews_of(draft),
        tracks=tuple(tracks_within(session, draft, 0, 2**62).values()),
    )


def tracks_within(session: Session, draft: Draft, first_ms: int, last_ms: int) -> dict[str, Track]:
    """By version."""
    query = select(DraftTrack.version, DraftTrack.number, DraftTrack.content)
    own = DraftTrack.draft_id == draft.id, DraftTrack.version != ABSENT
    query = query.where(*own, DraftTrack.first_ms <= last_ms, DraftTrack.last_ms >= first_ms)
    rows = session.execute(query.order_by(DraftTrack.number))
    return {version: parsed(draft, number, text) for version, number, text in rows if text}


def row_of(session: Session, draft: Draft, number: int) -> DraftTrack | None:
    own = DraftTrack.draft_id == draft.id, DraftTrack.number == number
    return session.scalar(select(DraftTrack).where(*own).options(undefer(DraftTrack.content)))


def parsed(draft: Draft, number: int, content: str) -> Track:
    """An hour's track is megabytes, so only one version of each is remembered."""
    return _parser(draft.id, number)(content)


@lru_cache(maxsize=512)
def _parser(_draft_id: int, _number: int) -> Callable[[str], Track]:
    return lru_cache(maxsize=1)(Track.model_validate_json)


def put(session: Session, draft: Draft, tracks: Tracks, person: str) -> dict[int, str | None]:
    """Gives what they replace. A review holds again when all that it saw is as it was."""
    earlier, reviews = {}, dict(draft.reviews)
    draft.change += 1
    for number, track in tracks.items():
        row = row_of(session, draft, number) or DraftTrack(draft_id=draft.id, number=number)
        earlier[number] = content = row.content
        old = parsed(draft, number, content) if content else None
        for second in changed_seconds(old, track) if reviews else ():
            if review := reviews.get(str(second)):
                drift = review[1] ^ fingerprint(old, second) ^ fingerprint(track, second)
                reviews[str(second)] = [review[0], drift]
        _fill(row, track)
        row.change, row.changed_by = draft.change, person
        session.add(row)
    if reviews != draft.reviews:
        draft.reviews = reviews
    return earlier


def row_version(track: Track | None) -> str:
    return version_of(track) if track else ABSENT


def _origin(draft: Draft) -> Place | None:
    return (draft.origin[0], draft.origin[1], draft.origin[2]) if draft.origin else None


def _fill(row: DraftTrack, track: Track | None) -> None:
    """The row of a deleted track stays, so that its number is not given out again."""
    if track is None:
        row.content, row.version = None, ABSENT
        return
    row.content = content = track.model_dump_json(exclude_defaults=True)
    row.version = version_of_text(content)
    row.class_name, row.reviewed_by = track.class_name, track.reviewed_by
    row.first_ms, row.last_ms = track.keys[0].time_ms, track.keys[-1].time_ms
    row.ever_first_ms = min(row.first_ms, row.ever_first_ms or row.first_ms)
    row.ever_last_ms = max(row.last_ms, row.ever_last_ms or row.last_ms)


def _is_current(session: Session, draft: Draft | None, newest: str) -> bool:
    """A version that appears while the draft is being published is its own."""
    if draft is None or draft.based_on == newest:
        return draft is not None
    own = Chore.run_id == draft.run_id, Chore.kind == "publish", Chore.state == "waiting"
    return session.scalar(select(Chore.id).where(*own).limit(1)) is not None


def _taking(session: Session, draft: Draft, labels: Labels, recording: Recording) -> Draft:
    if is_touched := draft.change != draft.settled_change:
        own = labels_of(session, draft, labels.classes)
        found = [f for f in label_versions(recording.run.path) if f.name == draft.based_on]
        base = read_labels(found[0], recording.poses) if found else Labels(classes={})
        labels = with_newer(own, base, labels, recording.span)
    else:
        draft.origin = list(labels.origin) if labels.origin else None
    draft.classes = {name: each.model_dump(mode="json") for name, each in labels.classes.items()}
    draft.reviews = {}
    session.add(draft)
    session.flush()
    there = select(DraftTrack.number, DraftTrack.version).where(DraftTrack.draft_id == draft.id)
    versions = {row.number: row.version for row in session.execute(there)}
    tracks: Tracks = dict.fromkeys(versions) | {track.id: track for track in labels.tracks}
    changed = {n: track for n, track in tracks.items() if row_version(track) != versions.get(n)}
    put(session, draft, changed, "a newer version in the run")
    draft.reviews = {str(second): [name, 0] for second, name in labels.reviews.items()}
    if not is_touched:
        draft.settled_change = draft.change
    return draft
