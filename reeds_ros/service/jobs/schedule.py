"""Chooses the next job, and claims its submissions or evaluations for it."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import func, select
from sqlalchemy.orm import Session, contains_eager

from reeds_ros.service.document import Document
from reeds_ros.service.jobs.grouping import LEAST_LOAD, Candidate, groups, preset_parts
from reeds_ros.service.jobs.missing import add_missing
from reeds_ros.service.labelling import chores
from reeds_ros.service.settings import Settings
from reeds_ros.service.submissions import files_of
from reeds_ros.service.tables import Evaluation, Job, RunEntry, Standing, Submission

_MOST_POOLED = 50
_BUILDS_TURN_S = 3600  # Algorithms gather for a pass meanwhile.
# Memory grows as an algorithm runs, and each instance has a sandbox around it.
_MEMORY_MARGIN, _SANDBOX_MB = 1.25, 20


def next_job(
    session: Session, settings: Settings, taken_runs: Collection[int | None], *, has_sandbox: bool
) -> Job | None:
    """What is quick comes first. No pass is chosen over `taken_runs`."""
    add_missing(session, settings)
    chores.add_first_labelling(session)
    job = _pooling(session) or _chore(session)
    if not has_sandbox:
        return job or _rescoring(session)
    job = job or (None if _have_builds_had_their_turn(session) else _build(session))
    return job or _rescoring(session) or _pass(session, settings, taken_runs) or _build(session)


def _have_builds_had_their_turn(session: Session) -> bool:
    last_pass = select(func.coalesce(func.max(Job.id), 0)).where(Job.kind == "pass")
    since = Job.kind == "build", Job.id > last_pass.scalar_subquery()
    taken_s = session.scalar(select(func.sum(Job.ended_s - Job.created_s)).where(*since))
    return (taken_s or 0) > _BUILDS_TURN_S


def _pooling(session: Session) -> Job | None:
    due = select(Submission).where(~Submission.is_pooled, Submission.job_id.is_(None))
    due = due.where(Submission.state == "ready").order_by(Submission.id).limit(_MOST_POOLED)
    if not (submissions := session.scalars(due).all()):
        return None
    parts: dict[str, list[tuple[str | None, str | None]]] = {each.key: [] for each in submissions}
    own = Evaluation.submission_id.in_([each.id for each in submissions])
    scored = select(Evaluation).where(own, Evaluation.scores_folder.is_not(None))
    for each in session.scalars(scored.order_by(Evaluation.id)):
        parts[each.submission.key].append((each.scores_folder, each.hardware))
    for submission in submissions:
        submission.is_pooled = True  # A result that comes meanwhile clears it again.
    standing = select(Standing.id).where(Standing.submission_id.in_([s.id for s in submissions]))
    if not (any(parts.values()) or session.scalar(standing.limit(1))):
        return _pooling(session)
    return _claim(session, "pool", {"parts": parts}, submissions)


def _chore(session: Session) -> Job | None:
    if (chore := chores.next_chore(session)) is None:
        return None
    order = chore.order | {"run": chore.run.path, "name": f"demonstration-{chore.id}"}
    session.add(
        job := Job(kind=chore.kind, order=order, summary=chore.run.name, run_id=chore.run_id)
    )
    session.flush()
    chore.job_id = job.id
    return job


def _build(session: Session) -> Job | None:
    due = select(Submission).where(Submission.state == "building", Submission.job_id.is_(None))
    if (submission := session.scalar(due.order_by(Submission.id).limit(1))) is None:
        return None
    order = {"source": submission.source, "files": files_of(session, submission.account_id)}
    return _claim(session, "build", order, [submission])


def _rescoring(session: Session) -> Job | None:
    if not (due := _unclaimed(session, "done", is_outdated=True)):
        return None
    first = due[0]
    alike = [e for e in due if e.outputs_folder == first.outputs_folder and not e.is_alone]
    chosen = [first] if first.is_alone else alike
    order = {"folder": first.outputs_folder, "names": [each.submission.key for each in chosen]}
    return _claim(session, "rescore", order | {"run": first.run.path}, chosen, first.run)


def _pass(session: Session, settings: Settings, taken_runs: Collection[int | None]) -> Job | None:
    waiting = [each for each in _unclaimed(session, "waiting") if each.run_id not in taken_runs]
    waiting = [each for each in waiting if each.waiting_since_s <= time.time()]
    if untried := [each for each in waiting if each.submission.load is None]:
        return _trial(session, settings, untried)
    if not waiting:
        return None
    memory_mb, by_pass = settings.memory_for_a_pass_mb(), defaultdict(list)
    for each in [part for evaluation in waiting for part in _parts(session, evaluation, memory_mb)]:
        own = each.presets if each.submission.takes_frames else each.run.presets
        by_pass[each.run_id, tuple(own or ()), each.is_alone and each.id].append(each)
    choices = [
        (presets, [evaluations[member.key] for member in group])
        for (_, presets, _), evaluations in by_pass.items()
        for group in groups(_candidates(evaluations), memory_mb)
    ]
    presets, chosen = min(choices, key=lambda choice: _due_s(choice[1]))
    return _claim(session, "pass", _pass_order(chosen, presets), chosen, chosen[0].run)


def _trial(session: Session, settings: Settings, untried: Sequence[Evaluation]) -> Job | None:
    """Measures speed and memory, at the largest preset. Until then each may take its limit."""
    tried = select(Evaluation.submission_id).where(Evaluation.job_id.is_not(None))
    in_trial = set(session.scalars(tried))
    if not (untried := [each for each in untried if each.submission_id not in in_trial]):
        return None
    first = min(untried, key=lambda each: (not each.run.is_demonstration, each.id))
    room = max(1, int(settings.memory_for_a_pass_mb() // settings.limits.memory_mb))
    alike = [each for each in untried if each.run_id == first.run_id and not each.is_alone]
    chosen, run = [first] if first.is_alone else alike[:room], first.run
    order = _pass_order(chosen, run.presets[:1]) | {"span_s": run.facts["trial_s"]}
    return _claim(session, "trial", order, chosen, run)


def _parts(session: Session, evaluation: Evaluation, memory_mb: float) -> list[Evaluation]:
    """Divides it the first time, if all its presets would not fit into memory at once."""
    if evaluation.presets is not None:
        return [evaluation]
    submission, run = evaluation.submission, evaluation.run
    instance_mb = _instance_mb(submission) * submission.takes_frames
    evaluation.presets, *others = preset_parts(run.presets, instance_mb, memory_mb)
    parts = [
        Evaluation(submission=submission, run=run, part=number, presets=presets)
        for number, presets in enumerate(others, 1)
    ]
    session.add_all(parts)
    if parts:
        session.flush()
    return [evaluation, *parts]


def _instance_mb(submission: Submission) -> float:
    return _MEMORY_MARGIN * (submission.instance_mb or 0) + _SANDBOX_MB


def _candidates(evaluations: Sequence[Evaluation]) -> list[Candidate]:
    candidates = []
    for key, each in enumerate(evaluations):
        count = max(1, len(each.presets or ()) * each.submission.takes_frames)
        memory_mb = count * _instance_mb(each.submission)
        candidates.append(Candidate(each.submission.load or 0, memory_mb, key))
    return candidates


def _due_s(group: Sequence[Evaluation]) -> float:
    """When it would end, had it started at once. So short passes go first, and long ones too."""
    load = max(LEAST_LOAD, *(each.submission.load or 0 for each in group))
    return min(each.waiting_since_s for each in group) + load * group[0].run.duration_s


def _pass_order(chosen: Sequence[Evaluation], presets: Sequence[str]) -> Document:
    algorithms = {each.submission.key: each.submission.built for each in chosen}
    return {"run": chosen[0].run.path, "presets": list(presets), "algorithms": algorithms}


def _unclaimed(session: Session, state: str, *, is_outdated: bool = False) -> Sequence[Evaluation]:
    query = select(Evaluation).join(RunEntry).join(Submission, Evaluation.submission)
    query = query.options(contains_eager(Evaluation.run), contains_eager(Evaluation.submission))
    query = query.where(Evaluation.state == state, Evaluation.job_id.is_(None))
    query = query.where(Submission.state == "ready")
    query = query.where(Evaluation.truth.is_distinct_from(RunEntry.truth)) if is_outdated else query
    return session.scalars(query.where(RunEntry.fault.is_(None)).order_by(Evaluation.id)).all()


def _claim(
    session: Session,
    kind: str,
    order: Document,
    claimed: Sequence[Submission] | Sequence[Evaluation],
    run: RunEntry | None = None,
) -> Job:
    numbers = [e.submission_id if isinstance(e, Evaluation) else e.id for e in claimed]
    summary = ", ".join(f"#{number}" for number in sorted(numbers)) + (
        f" on {run.name}" if run else ""
    )
    session.add(job := Job(kind=kind, order=order, summary=summary, run_id=run.id if run else None))
    session.flush()
    for each in claimed:
        each.job_id = job.id
    return job
