"""Each rule of privacy, through the HTTP API as the wrong person, by the bytes that come back."""

import io
import shutil
import tarfile
from itertools import product

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from filled_service import work_off
from label_service import FORM_TOKEN, PEOPLE, RUN, WHOLE, at, fine, label_service, review
from labelled import CAMERA, true_boxes_px

from reeds_ros.cli.dispatch import main
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.messages import message_class, serialize
from reeds_ros.log.verify import verify_run
from reeds_ros.service.web import api, forms, pages
from reeds_ros.service.web.app import ROUTERS
from reeds_ros.service.web.guards import FORM_FIELD, FORM_HEADER

QUERY = "left=0&top=0&scale=1&width=800&height=550"
MEMBERS = set(PEOPLE)
ANNOTATORS, AGREED, ADMINS = MEMBERS - {"author"}, {"ada", "bo", "admin"}, {"admin", "auditor"}
# Who gets past each route's guard. No request here has the body that it would take to do more.
GUARDS = [
    *(
        ("GET", f"{RUN}/{path}", AGREED)
        for path in ("labels", "labels/status", "labels/tracks/19", f"instants/{at(1)}")
    ),
    *(
        ("GET", f"{RUN}/instants/{at(1)}/{path}", AGREED)
        for path in ("sightings", "points", f"radar?{QUERY}", f"cameras/0?{QUERY}")
    ),
    *(
        ("POST", f"{RUN}/labels/{path}", AGREED)
        for path in ("tracks", "tracks/19/split", "tracks/19/join", "deletions", "history/redo")
    ),
    ("POST", f"{RUN}/labels/publications", AGREED),
    ("POST", f"{RUN}/instants/{at(1)}/fit", AGREED),
    ("PATCH", f"{RUN}/labels/tracks/19", AGREED),
    ("PUT", f"{RUN}/labels/reviews", AGREED),
    ("PUT", f"{RUN}/labels/file", AGREED),
    ("GET", f"{RUN}/labels/file", {"admin"}),
    ("POST", f"{RUN}/labels/proposals", {"admin"}),
    ("GET", f"{RUN}/previews/{at(1)}/cameras/0", ANNOTATORS),
    ("GET", "/api/agreement", ANNOTATORS),
    ("POST", "/api/agreement/acceptances", ANNOTATORS),
    ("GET", "/api/agreement/acceptances", ADMINS),
    ("GET", "/api/views", ADMINS),
    ("POST", f"{RUN}/demonstrations", ADMINS),
    ("GET", "/api/demonstrations", MEMBERS),
    ("PUT", "/api/demonstrations/99/sign-off", ADMINS),
    ("GET", "/api/demonstrations/99/file", MEMBERS),
    ("GET", "/annotate", ANNOTATORS),
    ("POST", "/annotate/agreement", ANNOTATORS),
    ("GET", "/runs/1/annotate", AGREED),
    ("GET", "/runs/1/previews", ANNOTATORS),
    ("GET", "/static/tool/main.js", {"stranger", *MEMBERS}),
    ("GET", "/demonstrations", MEMBERS),
    ("POST", "/demonstrations", ADMINS),
    ("POST", "/demonstrations/99/sign-off", ADMINS),
    ("GET", "/admin/views", ADMINS),
]


@pytest.fixture(scope="module")
def service(tmp_path_factory, busy_channel):
    """Keys are at 0 and 4 s, and seconds 0 to 3 are reviewed and published."""
    folder = tmp_path_factory.mktemp("privacy")
    with label_service(folder, busy_channel) as it:
        fine(review(it.ada, 0, 3))
        fine(it.ada.post(f"{RUN}/labels/publications"))
        assert work_off(it.home, it.database) == ["publish"]
        yield it


def decoded(response):
    assert (response.status_code, response.headers["content-type"]) == (200, "image/jpeg")
    return cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_GRAYSCALE)


def clean(run, at_s):
    ((_, pixels),) = run.frames(CAMERA, at(at_s) * 10**6, at(at_s) * 10**6)
    return np.rint(255 * (pixels / 65535) ** (1 / 2.2)).astype(np.uint8)


def likeness(first, second, xywh_px):
    """Of their fine detail, in a box."""
    x, y, width, height = np.rint(xywh_px).astype(int)
    details = [
        (each - cv2.blur(each, (5, 5)))[y + 2 : y + height - 2, x + 2 : x + width - 2].ravel()
        for each in (first.astype(np.float32), second.astype(np.float32))
    ]
    return float(details[0] @ details[1] / (details[1] @ details[1]))


def reads(picture, text):
    """How well any place in the picture matches the text, from 0 to 1."""
    width = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.42, 1)[0][0]
    written = np.zeros((14, width), np.uint8)
    cv2.putText(written, text, (0, 11), cv2.FONT_HERSHEY_SIMPLEX, 0.42, 255, 1, cv2.LINE_AA)
    return np.abs(cv2.matchTemplate(picture, written, cv2.TM_CCOEFF_NORMED)).max()


def is_refusal(response):
    is_short = len(response.content) < 3000 and b"\xff\xd8" not in response.content
    return is_short and (
        response.status_code in (401, 403) or response.headers.get("location") == "/login"
    )


def test_each_route_has_a_guard_and_the_wrong_person_gets_only_a_refusal(tmp_path, busy_channel):
    others = [id(each.router) for each in (api, pages, forms)]  # those of test_routes.py
    for router in (each for each in ROUTERS if id(each) not in others):
        for route in router.routes:
            paths = [path.partition("?")[0] for how, path, _ in GUARDS if how in route.methods]
            assert any(map(route.path_regex.match, paths)), route.path
    with label_service(tmp_path, busy_channel) as it:
        fine(review(it.ada, 1, 1))
        fine(it.ada.post(f"{RUN}/labels/publications"))
        work_off(it.home, it.database)
        for (method, path, allowed), who in product(GUARDS, ("stranger", *PEOPLE)):
            form = {FORM_FIELD: FORM_TOKEN} if method == "POST" and "api" not in path else None
            response = getattr(it, who).request(method, path, data=form)
            assert is_refusal(response) != (who in allowed), (who, method, path, response.text)
            assert method != "GET" or who not in allowed or "99" in path or response.is_success


@pytest.mark.parametrize("at_s", [0, 0.5, 1, 1.3, 2.9])
def test_a_preview_has_no_detail_of_any_vessel_on_key_frames_or_between(service, at_s):
    preview = decoded(service.newcomer.get(f"{RUN}/previews/{at(at_s)}/cameras/0"))
    sharp = decoded(service.ada.get(f"{RUN}/instants/{at(at_s)}/cameras/0", params=WHOLE))
    frame = clean(service.run, at_s)
    vessels = [box for box in true_boxes_px(service.run, at_s).values() if min(box[2:]) > 12]
    assert vessels
    for box in vessels:
        assert likeness(sharp, frame, box) > 0.9
        assert abs(likeness(preview, frame, box)) < 0.05
        # The margin, by a strip of the shore above it.
        assert abs(likeness(preview, frame, (box[0], box[1] - 6, box[2], 8))) < 0.2
    assert likeness(preview, frame, (0, 130, 800, 60)) > 0.8


def test_what_is_not_reviewed_and_published_is_only_for_those_who_agreed(service):
    fine(review(service.bo, 4, 4))  # but not published
    for at_s in (3.001, 3.5, 4):
        assert is_refusal(service.newcomer.get(f"{RUN}/previews/{at(at_s)}/cameras/0"))
    fine(review(service.bo, 4, 4, reviewed=False))
    path = f"{RUN}/instants/{at(4)}/cameras/0?{QUERY}"
    assert is_refusal(service.newcomer.get(path))
    assert is_refusal(service.auditor.get(path))
    assert service.newcomer.post("/api/agreement/acceptances", json={"sha256": "0"}).is_error
    decoded(service.bo.get(path))
    accepted = fine(service.auditor.get("/api/agreement/acceptances"))
    assert [each["name"] for each in accepted] == ["ada", "bo", "admin"]
    assert "no screenshot" in accepted[0]["text"]
    # New words need a new acceptance, but saving the same ones on Windows does not.
    own = service.home.folder / "agreement.txt"
    own.write_bytes(b"\xef\xbb\xbf" + accepted[0]["text"].replace("\n", "\r\n").encode())
    decoded(service.bo.get(path))
    own.write_text("Other terms.")
    try:
        assert is_refusal(service.bo.get(path))
    finally:
        own.unlink()


@pytest.mark.parametrize(
    "path",
    [
        f"instants/{at(1)}/cameras/0?{QUERY}",
        f"instants/{at(1)}/cameras/0?{QUERY}&gain_ev=8",
        f"instants/{at(1)}/cameras/0?{QUERY}&gain_ev=-8",
        f"instants/{at(1)}/cameras/0?left=120&top=270&scale=64&width=240&height=120",
        f"instants/{at(1)}/cameras/0?left=-1e6&top=0&scale=0.001&width=2560&height=120",
        f"instants/{at(1)}/radar?left=0&top=-200&scale=1&width=400&height=400",
        f"previews/{at(1)}/cameras/0",
    ],
)
def test_every_picture_has_its_viewer_s_name_and_no_cache_may_keep_it(service, path):
    for name, other in (("ada", "bo"), ("bo", "admin")):
        picture = decoded(response := getattr(service, name).get(f"{RUN}/{path}"))
        assert reads(picture[-32:], f"For {name},") > 0.9 > reads(picture[-32:], f"For {other},")
        assert reads(picture[-32:], "must not leave the web interface") > 0.9
        assert reads(picture[:-32], name) > 0.9  # with the band cut off
        assert "no-store" in response.headers["cache-control"]
        assert not {"etag", "last-modified"} & response.headers.keys()


def test_no_picture_is_too_small_for_the_name(service):
    for size in ({"width": 239}, {"height": 119}, {"width": 10**5}, {"scale": "nan"}):
        path = f"{RUN}/instants/{at(1)}/cameras/0"
        assert service.ada.get(path, params=WHOLE | size).status_code == 422


def test_whatever_is_sent_is_logged(service):
    paths = {CAMERA: f"cameras/0?{QUERY}", "radar": f"radar?{QUERY}", "lidar": "points"}
    for path in paths.values():
        assert service.bo.get(f"{RUN}/instants/{at(2)}/{path}").is_success
    decoded(service.bo.get(f"{RUN}/previews/{at(2)}/cameras/0"))
    newest = fine(service.auditor.get("/api/views?name=bo"))[:4]
    assert [(each["what"], each["time_ms"], each["run"]) for each in reversed(newest)] == [
        (what, at(2), service.run.id) for what in (*paths, f"preview of {CAMERA}")
    ]
    assert "preview of" in service.auditor.get("/admin/views?name=BO").text


def test_no_path_leads_to_a_run_s_files(service):
    segment = next(service.run.path.glob("bags/*/*.mcap"))
    for path in (
        f"/static/tool/{'..%2F' * 12}{str(segment).replace('/', '%2F')}",
        "/static/tool/..%2F..%2Fapp.py",
        f"/static/{segment}",
        f"{RUN}/{segment.relative_to(service.run.path)}",
        f"/api/files/{segment}",
        "/api/demonstrations/1/file",  # the job that published
    ):
        response = service.admin.get(path)
        assert (response.status_code, b"MCAP" in response.content) == (404, False), path


def test_another_site_cannot_use_a_browser_s_login(service):
    browser = TestClient(service.app, cookies=service.ada.cookies)
    path = f"{RUN}/labels/history/redo"
    for headers in (
        {},
        {FORM_HEADER: "b" * 32},
        {FORM_HEADER: FORM_TOKEN, "Sec-Fetch-Site": "same-site"},
    ):
        assert is_refusal(browser.post(path, headers=headers))
    assert "nothing to redo" in browser.post(path, headers={FORM_HEADER: FORM_TOKEN}).text


def made_set(service, **body):
    number = fine(service.auditor.post(f"{RUN}/demonstrations", json=body))["id"]
    early = service.auditor.put(f"/api/demonstrations/{number}/sign-off", json={"signed": True})
    assert early.status_code == 409
    assert work_off(service.home, service.database) == ["demonstration"]
    return f"/api/demonstrations/{number}", fine(service.auditor.get("/api/demonstrations"))[0]


def test_only_a_blurred_scanned_and_signed_set_can_be_downloaded(service, tmp_path):
    path, report = made_set(service, start_s=2, end_s=4)
    assert report["unreviewed_frames"] == 10
    assert "the first at 4 s" in report["findings"][0]
    assert service.auditor.put(f"{path}/sign-off", json={"signed": True}).status_code == 409

    path, report = made_set(service, start_s=0, end_s=2)
    assert (report["findings"], report["frames"]) == ([], 21)
    assert service.auditor.get(f"{path}/file").status_code == 404
    assert fine(service.author.get("/api/demonstrations")) == []
    assert is_refusal(service.ada.put(f"{path}/sign-off", json={"signed": True}))
    fine(service.auditor.put(f"{path}/sign-off", json={"signed": True}))
    assert is_refusal(service.stranger.get(f"{path}/file"))
    assert "Download" in service.author.get("/demonstrations").text
    content = service.author.get(f"{path}/file").content
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(tmp_path, filter="data")
    pseudonyms = {
        service.run.deserialize(each).pseudonym for each in service.run.messages("/ais/vessels")
    }
    assert pseudonyms
    assert not any(each.encode() in content for each in (*pseudonyms, '"ada"', "Vessel"))
    with open_run(next(tmp_path.iterdir())) as run:
        assert verify_run(run) == []
        assert len(run.truth().boxes_2d[CAMERA].stamps_ns) == 3
        assert len(list(run.clouds("lidar"))) >= 19
        for at_s in (0, 0.7, 1.6):
            frames = clean(run, at_s), clean(service.run, at_s)
            assert (frames[0][:100] == frames[1][:100]).all()
            for box in true_boxes_px(service.run, at_s).values():
                assert min(box[2:]) < 12 or abs(likeness(*frames, box)) < 0.05
    fine(service.auditor.put(f"{path}/sign-off", json={"signed": False}))
    assert service.author.get(f"{path}/file").status_code == 404


def test_the_scan_finds_an_identity_that_another_driver_let_in(tmp_path, busy_channel):
    source, text = shutil.copytree(busy_channel, tmp_path / "source"), "std_msgs/msg/String"
    bag, said = (
        BagWriter(source / "bags" / "other"),
        {
            "/radio": "!AIVDM,1,1,,A,13u?etPv2;0n:dDPwUM1U1Cb069D,0*24",
            "/notes": "passing 265547250.",
            "/harmless": "depth 12.265547250 m at 1748779200, limo",
        },
    )
    for topic, data in said.items():
        bag.write(topic, text, at(1) * 10**6, serialize(message_class(text)(data)))
    bag.close()
    with label_service(tmp_path, source) as it:
        fine(review(it.ada, 1, 1))
        fine(it.ada.post(f"{RUN}/labels/publications"))
        work_off(it.home, it.database)
        path, report = made_set(it, start_s=1, end_s=1)
        assert sorted(each.split()[0] for each in report["findings"]) == ["/notes", "/radio"]
        assert it.auditor.put(f"{path}/sign-off", json={"signed": True}).status_code == 409
        assert not list(it.home.folder.glob("jobs/*/*.tar"))
        assert made_set(it, start_s=1, end_s=1, leave_out=["/notes", "/radio"])[1]["findings"] == []


def test_a_private_recording_cannot_be_made_a_demonstration_run(tmp_path, short_runs, capsys):
    file = shutil.copytree(short_runs[0], tmp_path / "run") / "run.yaml"
    words = ["ingest", str(file.parent), "--demonstration", "--data", str(tmp_path / "data")]
    file.write_text(file.read_text().replace("simulated: true", "simulated: false"))
    assert main(words) == 2
    assert "is private" in capsys.readouterr().err
    file.write_text(file.read_text().replace("privacy: private", "privacy: public"))
    assert main(words) == 0


def test_newer_labels_withdraw_a_set(tmp_path, busy_channel):
    def publish():
        fine(service.ada.post(f"{RUN}/labels/publications"))
        assert work_off(service.home, service.database) == ["publish"]

    with label_service(tmp_path, busy_channel) as service:
        fine(review(service.ada, 0, 1))
        publish()
        path, _ = made_set(service, start_s=0, end_s=0)
        fine(service.auditor.put(f"{path}/sign-off", json={"signed": True}))
        assert service.author.get(f"{path}/file").status_code == 200
        publish()
        assert service.author.get(f"{path}/file").status_code == 404
        assert fine(service.author.get("/api/demonstrations")) == []
        assert "published anew" in service.auditor.get("/demonstrations").text
        assert service.auditor.put(f"{path}/sign-off", json={"signed": True}).status_code == 409
