"""One person's change to a draft. It is refused unless it was made on what is there now."""

from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from reeds_ros.annotation.labels import Track
from reeds_ros.annotation.publishing import check_classified
from reeds_ros.annotation.recording import Recording
from reeds_ros.errors import UsageError
from reeds_ros.service.document import Document
from reeds_ros.service.labelling import drafts
from reeds_ros.service.refusals import RefusedError, not_found
from reeds_ros.service.tables import Account, Draft, DraftTrack, Undoing
from reeds_ros.truth.records import UNLABELLED

MOST_UNDONE = 100


@dataclass(frozen=True)
class Desk:
    """A draft in a transaction that writes, and who is at work on it."""

    session: Session
    draft: Draft
    account: Account

    def track(self, number: int, seen_version: str) -> Track:
        if not (content := self.check_unchanged(number, seen_version)):
            raise not_found("object")
        return drafts.parsed(self.draft, number, content)

    def check_unchanged(self, number: int, seen_version: str) -> str | None:
        """Gives its content."""
        if (row := drafts.row_of(self.session, self.draft, number)) and row.version != seen_version:
            raise _conflict(row, "so your change was not saved")
        return row.content if row else None

    def new_number(self) -> int:
        own = DraftTrack.draft_id == self.draft.id
        number = (self.session.scalar(select(func.max(DraftTrack.number)).where(own)) or 0) + 1
        if number >= UNLABELLED:
            raise UsageError(f"a run can have at most {UNLABELLED - 1} objects")
        return number

    def save(self, tracks: drafts.Tracks) -> Document:
        earlier = drafts.put(self.session, self.draft, tracks, self.account.name)
        self.session.execute(delete(Undoing).where(*self._own(), Undoing.is_undone))
        steps = select(Undoing.id).where(*self._own()).order_by(Undoing.id.desc())
        if oldest := self.session.scalar(steps.offset(MOST_UNDONE - 1).limit(1)):
            self.session.execute(delete(Undoing).where(*self._own(), Undoing.id <= oldest))
        self.session.add(step := Undoing(draft_id=self.draft.id, account_id=self.account.id))
        return self._noted(step, earlier, tracks)

    def reverse(self, *, is_redo: bool) -> Document | RefusedError:
        """A step that another person has built on is dropped, so its refusal must be committed."""
        steps = select(Undoing).where(*self._own(), Undoing.is_undone == is_redo)
        step = self.session.scalar(steps.order_by(Undoing.id if is_redo else -Undoing.id).limit(1))
        word = "redo" if is_redo else "undo"
        if step is None:
            return RefusedError(HTTPStatus.CONFLICT, f"there is nothing to {word}")
        for number, version in step.versions.items():
            row = drafts.row_of(self.session, self.draft, int(number))
            if row and row.version != version:
                self.session.delete(step)
                return _conflict(row, f"so you cannot {word} that step")
        tracks = {
            int(n): drafts.parsed(self.draft, int(n), text) if text else None
            for n, text in step.contents.items()
        }
        step.is_undone = not is_redo
        earlier = drafts.put(self.session, self.draft, tracks, self.account.name)
        return self._noted(step, earlier, tracks)

    def review(self, recording: Recording, asked: range, seen_change: int, *, holds: bool) -> None:
        if not (seconds := [second for second in recording.seconds if second in asked]):
            raise UsageError("there is no frame with a true pose in that span")
        reviews = dict(self.draft.reviews)
        if holds:
            span_ms = 1000 * seconds[0], 1000 * seconds[-1]
            self._check_seen(*span_ms, seen_change)
            tracks = drafts.tracks_within(self.session, self.draft, *span_ms)
            check_classified(list(tracks.values()), seconds, recording.span)
            reviews |= {str(second): [self.account.name, 0] for second in seconds}
        else:
            reviews = {second: own for second, own in reviews.items() if int(second) not in asked}
        self.draft.reviews = reviews
        self.draft.change += 1

    def _check_seen(self, first_ms: int, last_ms: int, seen_change: int) -> None:
        newer = DraftTrack.draft_id == self.draft.id, DraftTrack.change > seen_change
        there = DraftTrack.ever_first_ms < last_ms + 1000, DraftTrack.ever_last_ms > first_ms - 1000
        others = DraftTrack.changed_by != self.account.name
        if row := self.session.scalar(select(DraftTrack).where(*newer, *there, others).limit(1)):
            raise _conflict(row, "so look at it again before you mark the frame")

    def _noted(
        self, step: Undoing, earlier: Mapping[int, str | None], tracks: drafts.Tracks
    ) -> Document:
        step.contents = {str(number): content for number, content in earlier.items()}
        step.versions = {str(n): drafts.row_version(track) for n, track in tracks.items()}
        return {"change": self.draft.change, "versions": step.versions}

    def _own(self) -> tuple[ColumnElement[bool], ...]:
        return Undoing.draft_id == self.draft.id, Undoing.account_id == self.account.id


def _conflict(row: DraftTrack, outcome: str) -> RefusedError:
    deed = "changed" if row.version != drafts.ABSENT else "deleted"
    cause = f"{row.changed_by} has {deed} object {row.number} meanwhile, {outcome}"
    return RefusedError(HTTPStatus.CONFLICT, cause)
