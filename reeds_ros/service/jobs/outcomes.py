"""Records a job's answer. It is one transaction, so a result is stored once or not at all."""

import time
from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from reeds_ros.errors import printable
from reeds_ros.replay.replies import LACKS_INPUT
from reeds_ros.service.document import Document
from reeds_ros.service.jobs.missing import wait_again
from reeds_ros.service.labelling import chores
from reeds_ros.service.standings import rank
from reeds_ros.service.tables import Evaluation, Job, Standing, Submission

_MOST_REASON = 2000
_UNPOOLED = "its results could not be pooled; the job's log says why"


def record(session: Session, job: Job, answer: Document) -> None:
    submissions = session.scalars(select(Submission).where(Submission.job_id == job.id)).all()
    evaluations = session.scalars(select(Evaluation).where(Evaluation.job_id == job.id)).all()
    claimed: list[Submission | Evaluation] = [*submissions, *evaluations]
    for each in claimed:
        each.job_id = None
    job.state, job.ended_s = "done", time.time()
    if job.kind == "build":
        submissions[0].build_folder = job.folder_name
    if "error" in answer:
        job.state, job.reason = "failed", printable(answer["error"])[:_MOST_REASON]
    if job.kind in chores.KINDS:
        chores.record(session, job, answer)
    elif "error" in answer:
        if "pause_s" in answer or any(each.run.fault for each in evaluations):
            _postponed(submissions, evaluations, answer.get("pause_s", 0))
        else:
            _failed(job, submissions, evaluations)
    elif job.kind == "build":
        _built(submissions[0], answer["built"])
    elif job.kind == "pool":
        _pooled(session, submissions, answer["standings"])
    else:
        for evaluation in evaluations:
            _evaluated(job, evaluation, answer)


def _built(submission: Submission, built: Document) -> None:
    submission.name, submission.task = built["manifest"]["name"], built["manifest"]["task"]
    # It is not settled until the next choice of a job has seen it.
    submission.built, submission.is_pooled = built, False
    submission.state = "ready" if submission.state == "building" else submission.state


def _postponed(
    submissions: Sequence[Submission], evaluations: Sequence[Evaluation], pause_s: float
) -> None:
    """None of them is to blame."""
    for submission in submissions:
        submission.is_pooled = False
    # It may be only a GPU that no node has, so those who need none try again at once.
    on_gpus = [each for each in evaluations if _asks_for_gpu(each.submission)]
    for evaluation in (on_gpus or evaluations) if pause_s else ():
        evaluation.waiting_since_s = time.time() + pause_s


def _asks_for_gpu(submission: Submission) -> bool:
    return bool(submission.built and submission.built["manifest"].get("gpu"))


def _failed(job: Job, submissions: Sequence[Submission], evaluations: Sequence[Evaluation]) -> None:
    """One algorithm may be to blame, so each gets another try by itself."""
    for submission in submissions:
        submission.reason = job.reason if job.kind == "build" else _UNPOOLED
        submission.state = "failed" if job.kind == "build" else submission.state
    for evaluation in evaluations:
        if not evaluation.is_alone and (len(evaluations) > 1 or job.kind != "rescore"):
            evaluation.is_alone = True
        elif job.kind == "rescore":  # as when the new truth asks other questions
            wait_again(evaluation)
        else:
            evaluation.state, evaluation.reason = "failed", job.reason
            _forget(evaluation)


def _evaluated(job: Job, evaluation: Evaluation, answer: Document) -> None:
    submission = evaluation.submission
    rows = answer["results"][submission.key]
    if all(
        str(row["reason"]).startswith(LACKS_INPUT) and not row["frames_offered"] for row in rows
    ):
        evaluation.state, evaluation.reason = "skipped", printable(rows[0]["reason"])
        _forget(evaluation)
        return
    if job.kind != "rescore":
        _measure(submission, rows, is_whole=job.kind == "pass")
    if job.kind == "trial":
        return
    if job.kind == "pass":
        evaluation.outputs_folder, evaluation.hardware = job.folder_name, answer["hardware"]
    for key, value in answer["versions"].items():
        setattr(evaluation, key, value)
    evaluation.state, evaluation.is_alone, submission.is_pooled = "done", False, False
    evaluation.scores_folder, evaluation.results = job.folder_name, rows


def _forget(evaluation: Evaluation) -> None:
    """It has no result on the run as that is now."""
    evaluation.revision, evaluation.calibration = (
        evaluation.run.revision,
        evaluation.run.calibration,
    )
    evaluation.submission.is_pooled &= evaluation.scores_folder is None
    evaluation.outputs_folder = evaluation.scores_folder = evaluation.results = None


def _measure(submission: Submission, rows: Sequence[Document], *, is_whole: bool) -> None:
    costs = [row["cost"] for row in rows]
    # A prompt has no period. They come about once a second.
    loads = [c["mean_ms"] / (c["budget_ms"] or 1000) for c in costs if c["mean_ms"] is not None]
    submission.load = max(loads, default=submission.load or 0.0)
    peaks_mb = [cost["peak_memory_mb"] or 0.0 for cost in costs]
    submission.instance_mb = max(*peaks_mb, submission.instance_mb or 0.0)
    if not is_whole:
        submission.takes_frames = any(row["preset"] for row in rows)


def _pooled(session: Session, submissions: Sequence[Submission], standings: Document) -> None:
    for submission in submissions:
        own = standings[submission.key]
        submission.reason = _UNPOOLED if own is None else None
        session.execute(delete(Standing).where(Standing.submission_id == submission.id))
        session.add_all(
            Standing(submission_id=submission.id, task=submission.task, **c) for c in own or ()
        )
    for task in sorted({each.task for each in submissions if each.task}):
        rank(session, task)
