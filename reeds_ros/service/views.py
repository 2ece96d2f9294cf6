"""What a viewer may know of a submission, a run or a job, for the API and the pages alike."""

from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session, joinedload, undefer

from reeds_ros.service.boards import in_order
from reeds_ros.service.document import Document
from reeds_ros.service.refusals import not_found
from reeds_ros.service.settings import Home
from reeds_ros.service.submissions import is_insider
from reeds_ros.service.tables import Account, Evaluation, Job, RunEntry, Standing, Submission

MOST_JOBS = 200


def submission_list(session: Session, viewer: Account, *, of_all: bool) -> list[Document]:
    """The newest first, each with how many of its evaluations have ended."""
    ended = func.sum(case((Evaluation.state == "waiting", 0), else_=1))
    counted = select(Evaluation.submission_id, ended, func.count()).group_by(
        Evaluation.submission_id
    )
    counts = {number: (done, total) for number, done, total in session.execute(counted)}
    query = select(Submission).order_by(Submission.id.desc())
    query = query if of_all else query.where(Submission.account_id == viewer.id)
    return [
        _heading(each)
        | dict(zip(("ended", "evaluations"), counts.get(each.id, (0, 0)), strict=True))
        for each in session.scalars(query)
    ]


def submission_view(session: Session, submission: Submission, viewer: Account | None) -> Document:
    built, source = submission.built or {}, submission.source
    manifest, is_own = built.get("manifest", {}), is_insider(submission, viewer)
    url = source.get("git_url")
    standings = session.scalars(select(Standing).where(Standing.submission_id == submission.id))
    evaluations = _evaluations(session, submission.id)
    return _heading(submission) | {
        "is_settled": _is_settled(submission, evaluations),
        "reason": submission.reason if is_own else None,
        "description": manifest.get("description", ""),
        "git_url": url if is_own or str(url).startswith("https://") else None,
        "commit": source.get("commit"),
        "source_sha256": built.get("source"),
        "artefact_sha256": built.get("artefact"),
        "weights": manifest.get("weights", {}),
        "rootfs": manifest.get("rootfs"),
        "parameters": manifest.get("parameters", {}),
        "manifest": manifest if is_own else None,
        "standings": [
            {"data_revision": s.data, "runs": s.run_count, "hardware": s.hardware, **s.scores}
            for s in sorted(standings, key=lambda each: in_order(each.preset))
        ],
        "evaluations": [_evaluation(each, viewer) for each in evaluations],
    }


def may_look_inside(evaluation: Evaluation, viewer: Account | None) -> bool:
    """At why it failed, which could hold a few of the run's pixels."""
    return _may_download(evaluation, viewer) or (viewer is not None and viewer.role == "admin")


def _may_download(evaluation: Evaluation, viewer: Account | None) -> bool:
    """Its log and its outputs, which could hold whole frames."""
    run = evaluation.run
    is_public = run.is_demonstration and evaluation.revision in (None, run.revision)
    return is_public and viewer is not None and is_insider(evaluation.submission, viewer)


def pass_folder(session: Session, home: Home, number: int, viewer: Account) -> tuple[Path, str]:
    """That of an evaluation, and its submission's name there."""
    evaluation = session.get(Evaluation, number)
    if not (evaluation and evaluation.outputs_folder and _may_download(evaluation, viewer)):
        raise not_found("log or output that you may see; those are kept to demonstration runs")
    return home.job_folder(evaluation.outputs_folder) / "out", evaluation.submission.key


def run_list(session: Session) -> list[Document]:
    return [_run(each) for each in session.scalars(select(RunEntry).order_by(RunEntry.name))]


def run_view(session: Session, number: int, viewer: Account | None) -> Document:
    if (run := session.get(RunEntry, number)) is None:
        raise not_found("run")
    is_admin = viewer is not None and viewer.role == "admin"
    return _run(run) | run.facts | ({"path": run.path, "fault": run.fault} if is_admin else {})


def job_list(session: Session) -> list[Document]:
    keys = ("id", "kind", "summary", "state", "reason", "starts", "created_s", "ended_s")
    newest = select(Job).order_by((Job.state == "running").desc(), Job.id.desc()).limit(MOST_JOBS)
    return [{key: getattr(job, key) for key in keys} for job in session.scalars(newest)]


def account_view(account: Account) -> Document:
    return {"name": account.name, "role": account.role}


def account_list(session: Session) -> list[Document]:
    return list(map(account_view, session.scalars(select(Account).order_by(Account.name))))


def _heading(submission: Submission) -> Document:
    return {
        "id": submission.id,
        "name": submission.name,
        "owner": submission.account.name if submission.account else None,
        "task": submission.task,
        "state": submission.state,
        "approved": submission.is_approved,
        "created_s": submission.created_s,
    }


def _is_settled(submission: Submission, evaluations: Sequence[Evaluation]) -> bool:
    """Whether no work is left for it, as things are."""
    is_due = submission.state == "building" or submission.job_id or not submission.is_pooled
    if submission.state in ("failed", "stopped"):
        return True
    return not is_due and not any(
        each.state == "waiting" or (each.state == "done" and each.truth != each.run.truth)
        for each in evaluations
    )


def _evaluations(session: Session, submission_id: int) -> Sequence[Evaluation]:
    query = select(Evaluation).where(Evaluation.submission_id == submission_id)
    query = query.options(joinedload(Evaluation.run), undefer(Evaluation.results))
    return session.scalars(query.order_by(Evaluation.run_id, Evaluation.part)).all()


def _evaluation(evaluation: Evaluation, viewer: Account | None) -> Document:
    may_look, state = may_look_inside(evaluation, viewer), evaluation.state
    results = sorted(evaluation.results or [], key=lambda row: in_order(row["preset"]))
    return {
        "id": evaluation.id,
        "run": evaluation.run_id,
        "run_name": evaluation.run.name,
        "simulated": evaluation.run.is_simulated,
        "state": "running" if evaluation.job_id else state,
        "reason": evaluation.reason if may_look else None,
        "hardware": evaluation.hardware,
        "has_files": _may_download(evaluation, viewer) and evaluation.outputs_folder is not None,
        "results": [row if may_look else row | {"reason": None} for row in results],
    }


def _run(run: RunEntry) -> Document:
    plain = ("id", "name", "revision", "calibration", "truth", "duration_s", "tasks", "presets")
    flags = {"demonstration": run.is_demonstration, "simulated": run.is_simulated}
    return {key: getattr(run, key) for key in plain} | flags | {"readable": run.fault is None}
