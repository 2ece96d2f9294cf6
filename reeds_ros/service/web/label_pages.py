"""The pages for annotators, the previews and the demonstration sets, with their forms."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from pydantic import ValidationError

from reeds_ros.annotation.blurring import is_reviewed
from reeds_ros.errors import UsageError
from reeds_ros.service import views
from reeds_ros.service.labelling import access, chores, sources
from reeds_ros.service.refusals import not_found
from reeds_ros.service.web import privacy_api
from reeds_ros.service.web.context import Admin, Annotator, Member, Number, Reading, Served
from reeds_ros.service.web.forms import Form, go_to, text_of
from reeds_ros.service.web.pages import Framed
from reeds_ros.service.web.picture_api import check_may_preview
from reeds_ros.service.web.rendering import render
from reeds_ros.service.web.workplace import AtWork

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

_TOOL = files(__package__) / "static" / "tool"


@router.get("/annotate")
def entrance(account: Annotator, session: Reading, service: Served, frame: Framed) -> str:
    agreement = privacy_api.agreement(account, session, service)
    return render("annotate", frame, agreement=agreement, runs=views.run_list(session))


@router.post("/annotate/agreement")
def accept(account: Annotator, form: Form, service: Served) -> Response:
    access.accept(service.database, service.home, account, text_of(form, "sha256"))
    return go_to("/annotate")


@router.get("/runs/{number}/annotate")
def tool(work: AtWork, frame: Framed) -> str:
    _ = work.draft  # so that a fault in its labels is shown as a page
    return render("tool", frame, run=work.run)


@router.get("/static/tool/{name}")
def tool_file(name: str) -> Response:
    if name not in {each.name for each in _TOOL.iterdir()}:
        raise not_found("file")
    kind = "text/css" if name.endswith(".css") else "text/javascript"
    return Response((_TOOL / name).read_bytes(), media_type=kind)


@router.get("/runs/{number}/previews")
def previews(
    account: Member,
    number: Number,
    session: Reading,
    frame: Framed,
    at_s: Annotated[float, Query(ge=0, le=1e6)] = 0,
) -> str:
    check_may_preview(account, run := sources.find_run(session, number))
    labels = sources.published_labels(recording := sources.recording_of(run))
    first_s, wanted_ms = recording.span.start, 1000 * recording.span.start + round(1000 * at_s)
    times_ms = sorted(1000 * second for second in (labels.reviews if labels else ()))
    if labels and times_ms and not is_reviewed(labels, wanted_ms):
        wanted_ms = min(times_ms, key=lambda each: abs(each - wanted_ms))
    return render(
        "previews",
        frame,
        run=run,
        time_ms=wanted_ms if times_ms else None,
        at_s=wanted_ms / 1000 - first_s,
        earlier_s=max((t // 1000 - first_s for t in times_ms if t < wanted_ms), default=None),
        later_s=min((t // 1000 - first_s for t in times_ms if t > wanted_ms), default=None),
        cameras={n: lens.topic for n, lens in enumerate(recording.lenses) if lens.mount},
    )


@router.get("/demonstrations")
def sets(account: Member, session: Reading, frame: Framed) -> str:
    listed = chores.set_list(session, account)
    return render("demonstrations", frame, sets=listed, runs=views.run_list(session))


@router.post("/demonstrations")
def make_set(admin: Admin, form: Form, service: Served) -> Response:
    fields = {name: text_of(form, name) for name in ("start_s", "end_s")}
    streams = text_of(form, "leave_out").replace(",", " ").split()
    try:
        body = privacy_api.NewSet.model_validate(fields | {"leave_out": streams})
        number = int(text_of(form, "run")[:9])
    except (ValidationError, ValueError):
        raise UsageError("choose a run, and give a start and an end in whole seconds") from None
    privacy_api.make_set(admin, number, body, service)
    return go_to("/demonstrations")


@router.post("/demonstrations/{number}/sign-off")
def sign_off(admin: Admin, form: Form, number: Number, service: Served) -> Response:
    body = privacy_api.SignOff(signed=text_of(form, "signed") == "yes")
    privacy_api.sign_off(admin, number, body, service)
    return go_to("/demonstrations")


@router.get("/admin/views")
def views_page(
    admin: Admin,
    session: Reading,
    frame: Framed,
    name: privacy_api.Name = None,
    before: privacy_api.Before = None,
) -> str:
    listed = privacy_api.views(admin, session, name, before)
    more = {
        "acceptances": access.acceptances(session),
        "is_full": len(listed) == access.VIEWS_A_PAGE,
    }
    return render("views", frame, views=listed, name=name or "", **more)
