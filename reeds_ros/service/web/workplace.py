"""What the routes of the annotation tool depend on: a person who may see a run, and its draft."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path as FilePath
from typing import Annotated

from fastapi import Depends, Path

from reeds_ros.annotation.exchange.reading import read_label_file
from reeds_ros.annotation.importing import changes_in
from reeds_ros.annotation.labels import LAST_MS
from reeds_ros.annotation.recording import Recording
from reeds_ros.service.document import Document
from reeds_ros.service.labelling import access, drafts, sources
from reeds_ros.service.labelling.changes import Desk
from reeds_ros.service.refusals import RefusedError
from reeds_ros.service.tables import Account, Draft, RunEntry
from reeds_ros.service.web.context import Annotator, Number, Served, Service

Time = Annotated[int, Path(ge=0, le=LAST_MS)]


@dataclass(frozen=True)
class Workplace:
    service: Service
    account: Account
    run: RunEntry
    recording: Recording

    @cached_property
    def draft(self) -> Draft:
        classes = self.service.home.classes
        return drafts.open_draft(self.service.database, self.run.id, self.recording, classes)

    @contextmanager
    def writing(self, *, is_news: bool = False) -> Iterator[Desk]:
        number = self.draft.id
        with self.service.database.writing(is_news=is_news) as session:
            yield Desk(session, session.get_one(Draft, number), self.account)

    def take_file(self, path: FilePath, *, overwrites: bool) -> Document:
        """It is read outside the transaction, which would hold up every other writer."""
        draft = self.draft
        with self.service.database.reading() as session:
            labels = drafts.labels_of(session, draft, self.service.home.classes)
        found = read_label_file(
            path, self.recording, labels.classes, labels.tracks, self.account.name
        )
        before = {track.id: track for track in labels.tracks}
        changed, notes = changes_in(labels, found, self.account.name, overwrites=overwrites)
        tracks = {track.id: track.model_copy(update={"reviewed_by": None}) for track in changed}
        with self.writing() as desk:
            for number in tracks:
                desk.check_unchanged(number, drafts.row_version(before.get(number)))
            desk.draft.classes = desk.draft.classes | {
                name: each.model_dump(mode="json")
                for name, each in found.classes.items()
                if name not in labels.classes
            }
            saved = desk.save(tracks) if tracks else {"change": desk.draft.change, "versions": {}}
            return saved | {"notes": notes}


def _at_work(account: Annotator, number: Number, service: Served) -> Workplace:
    with service.database.reading() as session:
        if access.accepted_s(session, service.home, account) is None:
            cause = "accept the handling agreement first, on the page Annotate"
            raise RefusedError(HTTPStatus.FORBIDDEN, cause)
        run = sources.find_run(session, number)
    return Workplace(service, account, run, sources.recording_of(run))


AtWork = Annotated[Workplace, Depends(_at_work)]
