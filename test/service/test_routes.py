"""Every route against every role, and what the server guards, on both databases."""

import csv
import hashlib
import io
import json
import re
import shutil
import tarfile
from types import SimpleNamespace

import pytest
from argon2 import PasswordHasher
from argon2.profiles import CHEAPEST
from fastapi.testclient import TestClient
from filled_service import opened, rows, work_off
from services import PASSWORD, add_account, bearer, send, upload
from submitted import HONEST, MANIFEST, doing, tar_of

from reeds_ros.cli.dispatch import main
from reeds_ros.service import accounts
from reeds_ros.service.runs import ingest
from reeds_ros.service.tables import Account, Evaluation, Token
from reeds_ros.service.web import api, forms, pages
from reeds_ros.service.web.app import ROUTERS, create_app
from reeds_ros.service.web.context import LOGIN_COOKIE, Service
from reeds_ros.service.web.guards import FORM_COOKIE, FORM_FIELD

NAME = '=1+1;@x<script>alert("x")</script>'
LEAK = "print('PIXELS in the log'); raise ValueError('PIXELS in the reason')"
BOARD = "boards/detection_2d/source@native"
FORM_TOKEN = "a" * 32
ROLES = {"owner": "submitter", "rival": "submitter", "annotator": "annotator", "admin": "admin"}

ANYONE = {"stranger", *ROLES}
MEMBERS, SUBMITTERS, INSIDERS, ADMINS = (
    {*ROLES},
    {"owner", "rival", "admin"},
    {"owner", "admin"},
    {"admin"},
)
NOBODY = set()
EMPTY = hashlib.sha256(b"").hexdigest()
# Argon2 at its lowest cost, where a password is only the way in.
QUICK_HASHER = PasswordHasher.from_parameters(CHEAPEST)
LOGIN = {"name": "rival", "password": PASSWORD}

# Submission 1 is approved and 2 is not. Evaluations 1 and 3 are on the demonstration run.
ROUTES = [
    *(("GET", path, ANYONE, None) for path in ("/", "/runs", "/runs/1", "/login", "/register")),
    *(("GET", f"/{BOARD}{suffix}", ANYONE, None) for suffix in ("", ".csv", ".json")),
    *(("GET", f"/api/{p}", ANYONE, None) for p in ("changes", "boards", BOARD, "runs", "runs/1")),
    ("GET", "/static/site.css", ANYONE, None),
    ("GET", "/algorithms/1", ANYONE, None),
    ("GET", "/algorithms/2", INSIDERS, None),
    ("GET", "/account", MEMBERS, None),
    ("GET", "/submit", SUBMITTERS, None),
    ("GET", "/submissions", SUBMITTERS, None),
    ("GET", "/admin", ADMINS, None),
    ("GET", "/api/me", MEMBERS, None),
    ("GET", "/api/accounts", ADMINS, None),
    ("GET", "/api/jobs", ADMINS, None),
    ("GET", "/api/files", SUBMITTERS, None),
    ("GET", "/api/submissions", SUBMITTERS, None),
    ("GET", "/api/submissions/1", ANYONE, None),
    ("GET", "/api/submissions/2", INSIDERS, None),
    ("GET", "/api/submissions/1/build-log", INSIDERS, None),
    ("GET", "/api/submissions/1/files/source", INSIDERS, None),
    ("GET", "/api/submissions/1/files/artefact", INSIDERS, None),
    ("GET", "/api/evaluations/1/log", INSIDERS, None),
    ("GET", "/api/evaluations/1/outputs", INSIDERS, None),
    ("GET", "/api/evaluations/2/log", NOBODY, None),
    ("GET", "/api/evaluations/2/outputs", NOBODY, None),
    ("POST", "/api/accounts", ANYONE, lambda who: {"name": f"api-{who}", "password": PASSWORD}),
    ("POST", "/api/tokens", ANYONE, LOGIN),
    ("PUT", "/api/accounts/rival/role", ADMINS, {"role": "submitter"}),
    ("DELETE", "/api/tokens/{spare}", {"owner"}, None),
    ("PUT", f"/api/files/{EMPTY}", SUBMITTERS, None),
    (
        "POST",
        "/api/submissions",
        SUBMITTERS,
        {"upload": EMPTY, "upload_name": "a", "manifest": MANIFEST},
    ),
    ("PUT", "/api/submissions/1/approval", ADMINS, {"approved": True}),
    ("POST", "/api/submissions/2/stop", ADMINS, None),
    ("POST", "/api/submissions/2/retry", ADMINS, None),
    ("POST", "/register", ANYONE, lambda who: {"name": f"form-{who}", "password": PASSWORD}),
    ("POST", "/login", ANYONE, LOGIN),
    ("POST", "/logout", MEMBERS, {}),
    ("POST", "/account/tokens", MEMBERS, {"label": NAME}),
    ("POST", "/account/tokens/{spare}/revoke", {"owner"}, {}),
    ("POST", "/account/password", MEMBERS, {"old": PASSWORD, "password": PASSWORD}),
    ("POST", "/submit", SUBMITTERS, {"manifest": MANIFEST}),
    ("POST", "/algorithms/1/approval", ADMINS, {"approved": "yes"}),
    ("POST", "/algorithms/2/stop", ADMINS, {}),
    ("POST", "/algorithms/2/retry", ADMINS, {}),
    ("POST", "/admin/roles", ADMINS, {"name": "rival", "role": "submitter"}),
]
FORMS = [each for each in ROUTES if each[0] == "POST" and not each[1].startswith("/api/")]


@pytest.fixture(scope="module")
def passes(tmp_path_factory):
    return tmp_path_factory.mktemp("passes")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def filled(request, sandbox, short_runs, tmp_path_factory, passes):
    url = (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )
    with opened(tmp_path_factory.mktemp("service") / "data", url, "upload_mb: 2") as (
        home,
        database,
    ):
        password_hash = QUICK_HASHER.hash(PASSWORD)
        tokens = {
            who: add_account(database, who, role, password_hash) for who, role in ROLES.items()
        }
        for run, is_demonstration in zip(short_runs, (True, False), strict=True):
            ingest(database, home.settings, run, is_demonstration=is_demonstration)
        client = TestClient(create_app(Service(home, database)))
        named = MANIFEST.replace(
            "Harbour\n", f"{json.dumps(NAME)}\ndescription: {json.dumps(NAME)}\n", 1
        )
        for files in (HONEST | {"reeds.yaml": named}, doing(LEAK)):
            assert send(client, tokens["owner"], files).status_code == 201
        work_off(home, database, passes)
        client.put(
            "/api/submissions/1/approval", json={"approved": True}, headers=bearer(tokens["admin"])
        )
        assert [(each.submission_id, each.run_id) for each in rows(database, Evaluation)][:2] == [
            (1, 1),
            (1, 2),
        ]
        yield SimpleNamespace(home=home, database=database)


@pytest.fixture
def service(filled):
    """With no tries counted yet."""
    return Service(filled.home, filled.database)


def token_of(service, who, label=None):
    with service.database.writing() as session:
        return accounts.add_token(session, accounts.find_account(session, who).id, label)


def browser(service, who="stranger", **options):
    """It has a cookie for the pages, and a token for the API."""
    client = TestClient(create_app(service, **options), follow_redirects=False)
    client.cookies.set(FORM_COOKIE, FORM_TOKEN)
    client.token = None if who == "stranger" else token_of(service, who)
    if client.token:
        client.cookies.set(LOGIN_COOKIE, client.token)
    return client


def ask(service, client, who, method, path, body, form_token=FORM_TOKEN, **options):
    if "{spare}" in path:
        token_of(service, "owner", "spare")
        path = path.format(spare=rows(service.database, Token)[-1].id)
    body = body(who) if callable(body) else body
    if path.startswith("/api/"):
        return client.request(method, path, json=body, headers=bearer(client.token))
    if path == "/submit" and method == "POST":
        options["files"] = {"upload": ("source.tgz", tar_of(HONEST))}
    data = None if body is None else body | {FORM_FIELD: form_token}
    return client.request(method, path, data=data, **options)


def test_the_table_has_every_route():
    """Those of the annotation tool have theirs in test_privacy.py."""
    for route in (*api.router.routes, *pages.router.routes, *forms.router.routes):
        paths = [path.format(spare=1) for method, path, *_ in ROUTES if method in route.methods]
        assert any(map(route.path_regex.match, paths)), route.path


@pytest.mark.parametrize("who", sorted(ANYONE))
def test_every_route_serves_its_roles_and_no_other(service, who, monkeypatch):
    monkeypatch.setattr(accounts, "_HASHER", QUICK_HASHER)
    client = browser(service, who)
    for method, path, allowed, body in ROUTES:
        if method == "POST":  # It may end the login.
            client.cookies.clear()
            client.cookies.set(FORM_COOKIE, FORM_TOKEN)
            if client.token:
                client.cookies.set(LOGIN_COOKIE, token := token_of(service, who))
                client.token = token
        response = ask(service, client, who, method, path, body)
        status = 401 if response.headers.get("location") == "/login" else response.status_code
        expected = (200, 201, 204, 303) if who in allowed else (401, 403, 404)
        assert status in expected, (method, path, response.text)


@pytest.mark.parametrize(
    "trick",
    [
        {"form_token": ""},
        {"form_token": "b" * 32},
        {"headers": {"Origin": "https://elsewhere.example"}},
        {"headers": {"Sec-Fetch-Site": "same-site"}},
    ],
)
def test_no_form_can_be_sent_from_another_site(service, trick):
    client = browser(service, "admin")
    for method, path, _, body in FORMS:
        assert ask(service, client, "trick", method, path, body, **trick).status_code == 403, path


def test_the_api_changes_nothing_on_a_cookie(service):
    assert browser(service, "admin").post("/api/submissions/1/retry").status_code == 401


def test_on_loopback_it_answers_only_to_its_own_names(service):
    client = browser(service, loopback_host="127.0.0.1")
    statuses = [
        client.get("/", headers={"Host": h}).status_code for h in ("localhost:80", "a.example")
    ]
    assert statuses == [200, 400]


def test_what_an_algorithm_says_is_shown_only_of_demonstration_runs(service):
    owner = browser(service, "owner")
    shown, hidden = owner.get("/api/submissions/2").json()["evaluations"]
    assert "PIXELS in the reason" in shown["results"][0]["reason"]
    assert "PIXELS in the log" in owner.get(f"/api/evaluations/{shown['id']}/log").text
    assert hidden["results"][0]["status"] == "crashed"
    assert "PIXELS" not in json.dumps(hidden)
    assert owner.get("/algorithms/2").text.count("PIXELS") == 1
    admin = browser(service, "admin")
    for approved in (True, False):
        admin.put(
            "/api/submissions/2/approval", json={"approved": approved}, headers=bearer(admin.token)
        )
        public = [
            browser(service).get(p).text
            for p in (f"/api/{BOARD}", "/algorithms/2", "/api/submissions/2")
        ]
        assert [("crashed" in text, "PIXELS" in text) for text in public] == [(approved, False)] * 3


def test_only_a_demonstration_shows_its_route_exactly(service):
    fine, coarse = (browser(service).get(f"/api/runs/{n}").json() for n in (1, 2))
    assert len(fine["route_m"]) == 200
    assert all(value % 25 == 0 for point in coarse["route_m"] for value in point)
    assert "path" not in coarse


def test_users_text_stays_text(service, tmp_path):
    client = browser(service, "admin")
    assert main(["site", "--data", str(service.home.folder), "--out", str(tmp_path / "site")]) == 0
    texts = [client.get(path).text for path in (f"/{BOARD}", "/algorithms/1", "/admin")]
    for text in [*texts, (tmp_path / f"site/{BOARD}.html").read_text()]:
        assert "&lt;script&gt;alert(&#34;x&#34;)" in text
        assert "<script>" not in text
    (row,) = csv.DictReader(io.StringIO(client.get(f"/{BOARD}.csv").content.decode("utf-8-sig")))
    assert row["algorithm"] == "'" + NAME.replace(";", ";'")
    assert client.get(f"/{BOARD}.json").json()["tables"][0]["entries"][0]["algorithm"] == NAME


def test_the_static_site_has_every_page_that_it_links_to(service, tmp_path):
    assert main(["site", "--data", str(service.home.folder), "--out", str(tmp_path / "site")]) == 0
    found = list(tmp_path.rglob("*.html"))
    assert len(found) == 6
    for page in found:
        for target in re.findall(r'(?:href|src|action)="([^#"]+)"', page.read_text()):
            assert (page.parent / target).is_file(), (page, target)


def test_the_board_has_what_a_local_evaluation_gives(service, usual_scores):
    (table,) = browser(service).get(f"/api/{BOARD}").json()["tables"]
    (entry,), (usual,) = table["entries"], usual_scores["summary"]
    assert (table["runs"], table["is_current"], entry["ranks"]["accuracy"]) == (2, True, 1)
    assert entry["metrics"] == pytest.approx(usual["metrics"])
    assert entry["accuracy"]["interval"] == pytest.approx(usual["accuracy"]["interval"])


def test_the_source_and_the_artefact_are_kept_under_their_hashes(service):
    client = browser(service, "owner")
    for part in ("source", "artefact"):
        data = client.get(f"/api/submissions/1/files/{part}").content
        assert (
            hashlib.sha256(data).hexdigest()
            == client.get("/api/submissions/1").json()[f"{part}_sha256"]
        )
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            assert any(name.endswith("harbour.py") for name in archive.getnames())


def test_logins_are_limited_and_passwords_are_hashed(service):
    client = browser(service)
    tries = [LOGIN | {"password": "wrong"}] * 5 + [LOGIN, LOGIN | {"name": "owner"}]
    assert [client.post("/api/tokens", json=each).status_code for each in tries] == [401] * 5 + [
        429,
        201,
    ]
    assert "too many tries" in client.post("/login", data=LOGIN | {FORM_FIELD: FORM_TOKEN}).text
    assert client.post("/api/accounts", json=LOGIN | {"name": "latest"}).status_code == 201
    hashes = [each.password_hash for each in rows(service.database, Account)]
    assert all(each.startswith("$argon2id$") for each in hashes)
    assert not PasswordHasher().check_needs_rehash(hashes[-1])


def test_a_new_password_and_a_logout_end_what_came_before(service):
    earlier, client = browser(service, "rival"), browser(service, "rival")
    client.post("/logout", data={FORM_FIELD: FORM_TOKEN})
    assert earlier.get("/api/me").json()["name"] == "rival"
    assert browser(service).get("/api/me", headers=bearer(client.token)).status_code == 401
    form = {"old": PASSWORD, "password": PASSWORD, FORM_FIELD: FORM_TOKEN}
    assert (
        "HttpOnly"
        in browser(service, "rival").post("/account/password", data=form).headers["set-cookie"]
    )
    assert earlier.get("/api/me").status_code == 401


def test_the_setup_key_makes_no_second_admin_and_the_last_one_stays(service):
    client, body = browser(service, "admin"), {"name": "new", "password": PASSWORD}
    assert (
        client.post("/api/accounts", json=body | {"setup_key": service.setup_key}).status_code
        == 403
    )
    response = client.put(
        "/api/accounts/admin/role", json={"role": "annotator"}, headers=bearer(client.token)
    )
    assert response.status_code == 409


def test_an_upload_over_the_cap_is_refused_in_plain_words(service):
    client, data = browser(service, "owner"), bytes(2_000_001)
    path, headers = f"/api/files/{hashlib.sha256(data).hexdigest()}", bearer(client.token)
    for response in (
        client.put(path, content=data, headers=headers),
        client.put(path, content=iter([data]), headers=headers),
        client.post("/submit", data={FORM_FIELD: FORM_TOKEN}, files={"upload": ("a.zip", data)}),
    ):
        assert response.status_code == 413
        assert "an upload may have at most 2 MB" in response.text
    assert client.post("/api/tokens", content=data).status_code == 413
    assert not list(service.home.folder.glob("files/.*"))


def test_what_is_wrong_with_a_submission_is_said_at_once(service):
    client = browser(service, "rival")
    others = upload(client, token_of(service, "owner"), tar_of(HONEST | {"secret": ""}))
    for body, cause in (
        ({"upload": others, "upload_name": "a.tgz"}, "uploaded from this account"),
        ({"git_url": "/etc", "commit": "a" * 40}, "only https"),
        ({}, "either a git URL"),
        (
            {
                "upload": upload(client, client.token, b""),
                "upload_name": "../a",
                "manifest": MANIFEST,
            },
            "no folder",
        ),
    ):
        response = client.post("/api/submissions", json=body, headers=bearer(client.token))
        assert (response.status_code, cause in response.text) == (400, True), response.text
    assert "leads out of the archive" in send(client, client.token, HONEST | {"../x": ""}).text


@pytest.mark.parametrize("odd", ["%00", "9" * 30, "%ff", "'%20OR%201=1--", "-1"])
def test_odd_paths_are_refused(service, odd):
    client = browser(service, "admin")
    for path in (
        "/algorithms/",
        "/api/runs/",
        "/boards/detection_2d/",
        "/static/",
        "/api/submissions/",
    ):
        assert client.get(path + odd).status_code in (404, 422)
    response = client.put(
        f"/api/accounts/{odd}/role", json={"role": "admin"}, headers=bearer(client.token)
    )
    assert response.status_code == 404


def test_openapi_lists_the_api(service):
    paths = browser(service).get("/openapi.json").json()["paths"]
    assert set(paths) == {
        r.path for each in ROUTERS for r in each.routes if r.path.startswith("/api/")
    }


def test_with_no_sandbox_nothing_is_taken(filled, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("reeds_ros.sandbox.warden.own_variables", lambda: {"PATH": str(tmp_path)})
    assert shutil.which("bwrap")
    (tmp_path / "a.tgz").write_bytes(tar_of(HONEST))
    assert main(["submit", "--check", str(tmp_path / "a.tgz")]) == 1
    assert "no sandbox can be made here" in capsys.readouterr().err
    client = browser(Service(filled.home, filled.database, no_sandbox="none"), "owner")
    assert client.post("/api/submissions", json={}, headers=bearer(client.token)).status_code == 503
