"""Keeps a row in `evaluations` for each submission on each run that has truth for its task."""

import time
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from reeds_ros.service.settings import Settings
from reeds_ros.service.tables import Evaluation, RunEntry, Submission


def add_missing(session: Session, settings: Settings) -> None:
    runs = session.scalars(select(RunEntry)).all()
    ready = session.scalars(select(Submission).where(Submission.state == "ready")).all()
    wanted = {
        (submission.id, run.id)
        for run in runs
        for submission in ready
        if submission.task in run.tasks
        and (submission.is_approved or run.is_demonstration or not settings.approve_first)
    }
    _renew_outdated(session)
    pairs = session.execute(select(Evaluation.submission_id, Evaluation.run_id))
    known = {(submission_id, run_id) for submission_id, run_id in pairs}
    for submission_id, run_id in sorted(known - wanted):
        own = Evaluation.submission_id == submission_id, Evaluation.run_id == run_id
        _drop_unless_whole(session, session.scalars(select(Evaluation).where(*own)).all())
    session.add_all(Evaluation(submission_id=s, run_id=r) for s, r in sorted(wanted - known))
    session.flush()


def wait_again(evaluation: Evaluation) -> None:
    """Its old results stay on the boards, under their own data revision, until there are new."""
    evaluation.state, evaluation.reason, evaluation.is_alone = "waiting", None, False
    evaluation.waiting_since_s = time.time()


def _drop_unless_whole(session: Session, parts: Sequence[Evaluation]) -> None:
    """Of a pair that is no longer wanted. What has ended stays while its run can score it."""
    submission, is_begun = parts[0].submission, any(each.state == "waiting" for each in parts)
    if (is_begun or submission.task not in parts[0].run.tasks) and not any(p.job_id for p in parts):
        for each in parts:
            submission.is_pooled &= each.scores_folder is None
            session.delete(each)


def _renew_outdated(session: Session) -> None:
    """Other recordings or another calibration are other inputs. New truth is only rescored."""
    differs = (Evaluation.revision != RunEntry.revision) | (
        Evaluation.calibration != RunEntry.calibration
    )
    is_at_rest = Evaluation.state != "waiting", Evaluation.job_id.is_(None)
    for evaluation in session.scalars(
        select(Evaluation).join(RunEntry).where(differs, *is_at_rest)
    ):
        wait_again(evaluation)
