"""Work on a run that a job does: labelling it, publishing, and making a demonstration set."""

import time
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from reeds_ros.annotation.classes import Classes
from reeds_ros.annotation.demonstration import MOST_S
from reeds_ros.annotation.publishing import check_publishable
from reeds_ros.annotation.recording import Recording
from reeds_ros.annotation.store import label_versions
from reeds_ros.errors import UsageError, suggest
from reeds_ros.service.document import Document
from reeds_ros.service.labelling import drafts
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.tables import Account, Chore, Draft, Job, RunEntry

DEMONSTRATION = "demonstration"
KINDS = ("annotate", "publish", DEMONSTRATION)
_OUTDATED = "the run's labels were published anew since this set was made; make it again"


def add_first_labelling(session: Session) -> None:
    """Once for each run that has the sensors and the poses for it, and no labels."""
    tried = select(Chore.run_id).where(Chore.kind == "annotate")
    for run_id in session.scalars(
        select(RunEntry.id).where(RunEntry.wants_labels, RunEntry.id.not_in(tried))
    ):
        session.add(Chore(kind="annotate", run_id=run_id, order={}))


def next_chore(session: Session) -> Chore | None:
    """A run has one at a time, since two would add the same version."""
    busy = select(Chore.run_id).where(Chore.job_id.is_not(None))
    due = select(Chore).join(RunEntry).where(Chore.state == "waiting", RunEntry.fault.is_(None))
    return session.scalar(due.where(Chore.run_id.not_in(busy)).order_by(Chore.id).limit(1))


def ask(session: Session, kind: str, run_id: int, account: Account, order: Document) -> Chore:
    waiting = Chore.run_id == run_id, Chore.kind == kind, Chore.state == "waiting"
    if kind != DEMONSTRATION and session.scalar(select(Chore.id).where(*waiting).limit(1)):
        raise RefusedError(HTTPStatus.CONFLICT, f"a job to {kind} this run is under way")
    session.add(chore := Chore(kind=kind, run_id=run_id, asked_by=account.name, order=order))
    session.flush()
    return chore


def ask_to_publish(
    session: Session, draft: Draft, recording: Recording, classes: Classes, account: Account
) -> Chore:
    """What is published is the draft as it is now."""
    labels = drafts.labels_of(session, draft, classes)
    check_publishable(labels, recording)
    text = labels.model_copy(update={"published_by": account.name}).model_dump_json(
        exclude_defaults=True
    )
    return ask(session, "publish", draft.run_id, account, {"labels": text, "change": draft.change})


def demonstration_order(
    recording: Recording, start_s: int, end_s: int, leave_out: Sequence[str]
) -> Document:
    if not 0 <= start_s <= end_s < len(recording.span) or end_s - start_s > MOST_S:
        raise UsageError(
            f"give a start and an end from 0 to {len(recording.span) - 1} s, "
            f"at most {MOST_S} s apart"
        )
    if unknown := set(leave_out) - recording.run.streams.keys():
        advice = suggest(min(unknown), recording.run.streams)
        raise UsageError(f"the run has no stream {min(unknown)!r:.60}; {advice}")
    return {"start_s": start_s, "end_s": end_s, "leave_out": list(leave_out)}


def record(session: Session, job: Job, answer: Document) -> None:
    chore = session.scalars(select(Chore).where(Chore.job_id == job.id)).one()
    chore.job_id, chore.folder = None, job.folder_name
    chore.state, chore.answer = job.state, {"error": job.reason} if job.reason else answer
    if chore.kind == "publish":
        if job.state == "done" and (draft := drafts.draft_of(session, chore.run_id)):
            draft.based_on, draft.settled_change = answer["labels"], chore.order["change"]
        chore.order = job.order = {}  # The labels are large.


def find_set(session: Session, number: int) -> Chore:
    if (chore := session.get(Chore, number)) is None or chore.kind != DEMONSTRATION:
        raise not_found("demonstration set")
    return chore


def is_outdated(chore: Chore) -> bool:
    """Newer labels may hide what the set shows, and the previews are no longer the set's."""
    if chore.state != "done":
        return False
    published = label_versions(Path(chore.run.path), published=True)
    return any(int(each.name) > int(chore.answer["labels"]) for each in published)


def sign_off(chore: Chore, admin: Account, *, is_signed: bool) -> None:
    if is_signed and (chore.state != "done" or chore.answer["findings"]):
        cause = "only a set that is made, and in which the scan found nothing, can be signed off"
        raise RefusedError(HTTPStatus.CONFLICT, cause)
    if is_signed and is_outdated(chore):
        raise RefusedError(HTTPStatus.CONFLICT, _OUTDATED)
    chore.signed_by, chore.signed_s = (admin.name, time.time()) if is_signed else (None, None)


def chore_view(chore: Chore, viewer: Account) -> Document:
    """Why one failed may name the server's files."""
    state = "running" if chore.job_id else chore.state
    answer = chore.answer if state != "failed" or viewer.role == "admin" else {}
    return {"id": chore.id, "kind": chore.kind, "state": state, "asked_by": chore.asked_by} | answer


def latest(session: Session, run_id: int, viewer: Account) -> list[Document]:
    """The last labelling and the last publishing."""
    own = select(Chore).where(Chore.run_id == run_id).order_by(Chore.id.desc()).limit(1)
    found = (session.scalar(own.where(Chore.kind == kind)) for kind in ("annotate", "publish"))
    return [chore_view(chore, viewer) for chore in found if chore]


def set_list(session: Session, viewer: Account) -> list[Document]:
    """Only an admin hears of one that is not signed off."""
    query = select(Chore).where(Chore.kind == DEMONSTRATION).order_by(Chore.id.desc())
    query = query if viewer.role == "admin" else query.where(Chore.signed_by.is_not(None))
    withdrawn = {"findings": [_OUTDATED], "signed_by": None, "signed_s": None}
    return [
        chore_view(each, viewer)
        | {key: each.order[key] for key in ("start_s", "end_s")}
        | {"run": each.run_id, "run_name": each.run.name}
        | {"signed_by": each.signed_by, "signed_s": each.signed_s}
        | (withdrawn if is_old else {})
        for each in session.scalars(query)
        if not (is_old := is_outdated(each)) or viewer.role == "admin"
    ]
