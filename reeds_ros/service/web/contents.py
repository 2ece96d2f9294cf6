"""The pages that anyone may read, by their path, for the server and for a static site."""

import json
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from reeds_ros.service import submissions, views
from reeds_ros.service.boards import board_csv, list_boards, read_board
from reeds_ros.service.tables import Submission
from reeds_ros.service.web.rendering import ASSETS, Frame, asset, render


def front_page(session: Session, frame: Frame) -> str:
    return render("front", frame, boards=list_boards(session), runs=views.run_list(session))


def board_page(session: Session, frame: Frame, task: str, preset: str) -> str:
    return render("board", frame, board=read_board(session, task, preset))


def algorithm_page(session: Session, frame: Frame, number: int) -> str:
    found = submissions.visible(session, number, frame.viewer)
    view = views.submission_view(session, found, frame.viewer)
    return render("algorithm", frame, it=view, is_own=submissions.is_insider(found, frame.viewer))


def runs_page(session: Session, frame: Frame) -> str:
    return render("runs", frame, runs=views.run_list(session))


def run_page(session: Session, frame: Frame, number: int) -> str:
    return render("run", frame, run=views.run_view(session, number, frame.viewer))


def static_site(session: Session) -> Iterator[tuple[str, str]]:
    """Each file's path and text."""
    top, below, further = (Frame(root="../" * depth) for depth in range(3))
    yield from ((f"static/{name}", asset(name)) for name in ASSETS)
    yield "index.html", front_page(session, top)
    yield "runs.html", runs_page(session, top)
    for run in views.run_list(session):
        yield f"runs/{run['id']}.html", run_page(session, below, run["id"])
    for number in session.scalars(select(Submission.id).where(Submission.is_approved)).all():
        yield f"algorithms/{number}.html", algorithm_page(session, below, number)
    for task, presets in list_boards(session).items():
        for preset in presets:
            board, stem = read_board(session, task, preset), f"boards/{task}/{preset}"
            yield f"{stem}.html", render("board", further, board=board)
            yield f"{stem}.csv", board_csv(board)
            yield f"{stem}.json", json.dumps(board)
