"""Endpoints, against a mock on loopback."""

import base64
import io
import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from function_runs import FRAMES, pose_at, run_of_every_task, wall_from

from reeds_ros.algorithm import endpoint
from reeds_ros.algorithm.endpoint import Endpoint
from reeds_ros.algorithm.outputs import LateError, OutputError
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.evaluation import evaluate

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
TOKEN, PASSWORD, KEY = "t0k3n-abc", "pa55-word", "qu3ry-key"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.heard.append(self)
        status, body, *headers = self.server.reply(self)
        with suppress(OSError):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv(endpoint.TOKEN_ENV, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.over = [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def pauses_s(monkeypatch):
    monkeypatch.setattr(endpoint.time, "sleep", (pauses_s := []).append)
    return pauses_s


def ask(server, *replies, task="detection_2d", timeout_s=60, **parameters):
    """The last reply is repeated."""
    server.reply = lambda _: replies[min(len(server.heard), len(replies)) - 1]
    return Endpoint(server.url, task, timeout_s, parameters)(IMAGE)


def npy(values, **options):
    np.save(file := io.BytesIO(), values, **options)
    return file.getvalue()


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


def picture(text):
    return cv2.imdecode(np.frombuffer(base64.b64decode(text), np.uint8), -1)[..., ::-1]


def test_a_frame_travels_without_loss_there_and_back(server):
    restored = ask(server, (200, png(IMAGE[..., ::-1])), task="restoration", retries=1, gain=2)
    (request,) = server.heard
    assert np.array_equal(picture(request.fields["image"]), IMAGE)
    assert np.array_equal(restored, IMAGE)
    assert request.fields["parameters"] == {"gain": 2}
    assert "Authorization" not in request.headers


def test_a_png_of_depths_is_in_millimetres(server):
    depths_m = ask(server, (200, png(np.full((6, 8), 2500, np.uint16))), task="video_depth")
    assert (depths_m == 2.5).all()


@pytest.mark.parametrize("reply", [(204, b""), (200, None)])
def test_nothing_is_no_answer(server, reply):
    assert ask(server, reply) is None


def test_it_backs_off_and_waits_as_long_as_it_is_told(server, pauses_s):
    assert ask(server, (503, b""), (429, b"", ("Retry-After", "3")), (500, b""), (200, [])) == []
    assert pauses_s == [0.25, 3, 1]


@pytest.mark.parametrize(
    ("reply", "tries", "said"),
    [
        ((500, b"out of\nmemory"), 4, "answered 500 Internal Server Error: out of memory"),
        ((429, b"", ("Retry-After", "600")), 1, "leaves no time for more"),
        ((404, b""), 1, "answered 404 Not Found"),
        ((307, b"", ("Location", "/moved")), 1, "redirects are not followed"),
    ],
)
def test_tries_are_bounded(server, pauses_s, reply, tries, said):
    with pytest.raises(ReedsError, match=said):
        ask(server, reply)
    assert len(server.heard) == tries


def test_a_refused_connection_is_tried_again(pauses_s):
    with socket.socket() as deaf:  # bound, so the port is this test's, but not listening
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(ReedsError, match=r"could not be reached: .* \(tries: 3\)"):
            Endpoint(url, "detection_2d", 60, {"retries": 2})(IMAGE)
    assert pauses_s == [0.25, 0.5]


def test_silence_is_not_tried_again(server, pauses_s):
    server.reply = lambda _: (server.over.wait(60), (200, []))[1]
    with pytest.raises(LateError, match=r"did not answer in 0\.45 s"):
        Endpoint(server.url, "detection_2d", 0.5, {})(IMAGE)
    assert pauses_s == []


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"<html>", "not .npy, PNG or JSON"),
        (b"[" * 9000, "cannot be read"),
        (b"0" * 10_001, "answered over"),
        (npy(np.array([{}]), allow_pickle=True), "allow_pickle=False"),
        (npy(np.ones((6, 8)))[:-9], "cannot be read"),
        (npy(np.ones((6, 8))).replace(b"(6, 8), }" + b" " * 12, b"(6000000, 8000000), }"), "read"),
        (png(np.zeros((600, 800), np.uint16)), "the PNG is 800x600, but the frame is 8x6"),
        (png(np.zeros((6, 8), np.uint16))[:40], "the PNG is damaged"),
        (png(np.zeros((6, 8), np.uint8)), "must have 16 bits"),
    ],
    ids=range(9),
)
def test_a_bad_answer_is_an_invalid_output(server, monkeypatch, body, said):
    monkeypatch.setattr(endpoint, "MAX_RESPONSE_BYTES", 10_000)
    with pytest.raises(OutputError, match=said):
        ask(server, (200, body), task="monocular_depth")
    assert len(server.heard) == 1


@pytest.mark.parametrize(
    ("url", "parameters", "said"),
    [
        (f"ftp://me:{PASSWORD}@127.0.0.1/", {}, "URL must be"),
        (f"http://me:{PASSWORD}@127.0.0.1:port/", {}, "URL must be"),
        ("http://127.0.0.1/", {"retries": 1000}, "from 0 to 10"),
        ("http://127.0.0.1/", {"sensor": "lidar"}, "cannot be chosen"),
        ("http://127.0.0.1/", {"token_env": PASSWORD}, "must name an environment variable"),
    ],
)
def test_wrong_use_is_refused_before_any_request(url, parameters, said):
    with pytest.raises(UsageError, match=said) as caught:
        Endpoint(url, "detection_2d", 1, parameters)
    assert PASSWORD not in str(caught.value)


def model(request):
    fields = request.fields
    if request.path.startswith("/denied"):
        sent = request.headers["Authorization"]
        plain = base64.b64decode(sent[6:]).decode() if sent.startswith("Basic") else ""
        return 401, f"{request.path} with {sent} {plain}".encode()
    if fields["task"] == "monocular_depth":
        return 200, npy(np.full(picture(fields["image"]).shape[:2], 12.0))
    if fields["task"] == "grounding":
        return 200, {"box": [30, 15, 45, 25]} if fields["text"] == "the boat" else None
    points = np.load(io.BytesIO(base64.b64decode(fields["points"])))
    is_right = np.allclose(points, wall_from(fields["stamp_ns"]))
    return 200, pose_at(fields["stamp_ns"]).tolist() if is_right else None


def test_endpoints_are_scored_and_no_secret_is_kept(server, tmp_path, monkeypatch):
    monkeypatch.setenv(endpoint.TOKEN_ENV, TOKEN)
    server.reply, out = model, tmp_path / "out"
    secretive = server.url.replace("//", f"//me:{PASSWORD}@") + f"/denied?key={KEY}"
    urls = dict.fromkeys(("depth", "words", "path"), server.url)
    result = evaluate(
        run_of_every_task(tmp_path / "run"),
        {**urls, "token": f"{server.url}/denied", "password": secretive},
        task={"": "monocular_depth", "words": "grounding", "path": "odometry"},
        out=out,
        presets="80x40@native",
        parameters={"path": {"sensor": "lidar"}},
    )
    depth, words, path, *denied = result["results"]
    assert (depth["metrics"]["absrel"], words["metrics"]["accuracy"]) == (0, 1)
    assert (path["frames_scored"], path["metrics"]["ate_rmse_m"]) == (FRAMES, pytest.approx(0))
    assert (depth["transport"], server.heard[0].headers["Content-Type"]) == (
        "http",
        "application/json",
    )
    for row in (depth, *(each for each in result["summary"] if each["algorithm"] == "depth")):
        assert (row["cost"]["cpu_ms"], row["cost"]["peak_memory_mb"]) == (None, None)
        assert row["cost"]["mean_ms"] > 0
    assert len({each.fields["instance"] for each in server.heard}) == 5
    assert f"Bearer {TOKEN}" in {each.headers["Authorization"] for each in server.heard}
    assert ["401 Unauthorized: /denied" in row["reason"] for row in denied] == [True, True]
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    basic = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    assert [each for each in (TOKEN, PASSWORD, KEY, basic) if each.encode() in written] == []


def test_a_silent_endpoint_has_the_status_timeout(server, tmp_path):
    server.reply = lambda _: (server.over.wait(60), (200, []))[1]
    run = run_of_every_task(tmp_path / "run")
    result = evaluate(run, server.url, task="detection_2d", presets="source@10", timeout_s=2)
    assert [(row["algorithm"], row["status"]) for row in result["results"]] == [
        ("endpoint", "timeout")
    ]
