"""`reeds submit --check`, with each kind of source and entry."""

import hashlib
import json
import re
import shutil
import ssl
import subprocess
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from submitted import EXAMPLES, HONEST, MANIFEST, doing, repository, tar_of, write

from reeds_ros.cli.dispatch import main

pytestmark = pytest.mark.usefixtures("sandbox")

LOAN = "name: C++\ntask: detection_2d\nentry: {transport: loan, command: './harbour {socket}'}\n"


@pytest.fixture
def check(short_runs, capsys):
    def run(*words, status=0):
        assert (
            main(["submit", "--check", "--json", "--run", *map(str, [short_runs[0], *words])])
            == status
        )
        out, said = capsys.readouterr()
        return json.loads(out)["results"][0] if out else said

    return run


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_folder_is_tried_on_a_simulated_run_with_its_weights_but_no_secret(
    tmp_path, capsys, check
):
    (weights := tmp_path / "model.pt").write_text("weights")
    code = "import os; assert sorted(os.listdir()) == ['harbour.py', 'reeds.yaml'], os.listdir()"
    code += "; assert open('/weights/model.pt').read() == 'weights'"
    files = doing(code, more=f"weights: {{model.pt: '{sha256(weights)}'}}\n")
    repository(tmp_path, files | {".env": "secret", ".gitignore": "*.bag", "a.bag": ""})
    assert main(["submit", "--check", str(tmp_path)]) == 0
    assert re.search(r"submission .* 26/26 .* ok", capsys.readouterr().out)
    weights.unlink()
    assert "has the hash of model.pt" in check(tmp_path, status=2)


def test_the_commit_is_built_and_not_the_working_tree(tmp_path, check, usual_scores):
    commit = repository(tmp_path / "git", HONEST)
    repository(tmp_path / "git", {"harbour.py": "raise SystemExit"})
    assert (
        check(tmp_path / "git", "--commit", commit)["metrics"]
        == usual_scores["results"][0]["metrics"]
    )
    assert "git exited with code" in check(tmp_path / "git", "--commit", "1" * 40, status=1)


def test_an_unmodified_node_and_its_bridge_run_inside(tmp_path, check, usual_scores):
    shutil.copytree(EXAMPLES / "unmodified", tmp_path / "source/node")
    write(
        tmp_path / "source",
        {"reeds.yaml": MANIFEST.replace("harbour.py:Harbour", "node/detector.yaml")},
    )
    row = check(tmp_path / "source")
    assert (row["transport"], row["metrics"]) == ("copy", usual_scores["results"][0]["metrics"])


def test_a_missing_file_is_named_with_its_option(tmp_path, check):
    said = check(write(tmp_path, HONEST), "--file", "model.pt", status=2)
    assert "--file names model.pt, which is no file" in said


def test_a_template_cannot_be_a_file_of_the_host(tmp_path, check):
    entry = "{command: 'a {t}', inputs: {camera: /a}, output: /b, templates: {t: /etc/hostname}}"
    write(tmp_path, {"reeds.yaml": MANIFEST.replace("harbour.py:Harbour", entry)})
    assert "reeds.yaml, key entry.templates.t: should lie in the submission" in check(
        tmp_path, status=1
    )


@pytest.fixture(scope="module")
def binary(program, tmp_path_factory):
    path, source = tmp_path_factory.mktemp("binary") / "harbour", EXAMPLES / "cpp/harbour.cpp"
    words = [program("g++"), "-I", EXAMPLES.parent / "include", "-o", path, source]
    subprocess.run(words, check=True, timeout=300)
    return path


def test_a_cpp_program_is_built_or_uploaded_as_a_binary(tmp_path, check, binary):
    source = {"harbour.cpp": (EXAMPLES / "cpp/harbour.cpp").read_text()}
    write(tmp_path / "source", source | {"reeds.yaml": LOAN + "build: g++ -o harbour harbour.cpp"})
    built = check(tmp_path / "source")
    assert built["metrics"]["ap50"] > 0
    manifest = write(tmp_path, {"binary.yaml": LOAN}) / "binary.yaml"
    assert check(binary, "--manifest", manifest)["metrics"] == built["metrics"]


def test_a_program_runs_in_the_root_file_system_that_it_brings(tmp_path, check, program, binary):
    """umoci makes the image."""
    shutil.copy(binary, write(tmp_path / "files", {"opt/setup.sh": "export SET_UP=yes"}) / "opt")
    for name in (
        "/usr/bin/env",
        "/bin/sh",
        "/bin/bash",
        "/usr/bin/unshare",
        tmp_path / "files/opt/harbour",
    ):
        libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", name], text=True))
        for path in map(Path, [*libraries, *[name] * isinstance(name, str)]):
            (own := tmp_path / "files" / path.relative_to("/")).parent.mkdir(
                parents=True, exist_ok=True
            )
            shutil.copy(path, own)
    for words in (
        ["init", "--layout", "image"],
        ["new", "--image", "image:a"],
        ["insert", "--rootless", "--image", "image:a", "files", "/"],
        ["config", "--image", "image:a", "--config.env", "OF_IMAGE=yes"],
    ):
        subprocess.run([program("umoci"), *words], cwd=tmp_path, check=True, timeout=60)
    image = Path(shutil.make_archive(tmp_path / "image", "tar", tmp_path / "image"))
    start = (
        'test "$OF_IMAGE$SET_UP" = yesyes && test -e built && ! test -e /usr/bin/git && '
        '! unshare --user /bin/sh -c : && exec /opt/harbour "$1"'
    )
    manifest = f"""name: Image
task: detection_2d
rootfs: '{sha256(image)}'
build: test -e /opt/harbour && echo >built
entry:
  transport: loan
  setup: /opt/setup.sh
  command: sh start.sh {{socket}}
"""
    row = check(
        write(tmp_path / "source", {"reeds.yaml": manifest, "start.sh": start}), "--file", image
    )
    assert row["metrics"]["ap50"] > 0


@pytest.fixture
def index(own_network, tmp_path, monkeypatch):
    """A package index on loopback, with a wheel, and with a source package that would call it."""
    folder, asked = tmp_path / "index", []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        setup = f"import urllib.request; urllib.request.urlopen('{url}/ran')"
        write(folder, {"unbuilt/unbuilt-1.tar.gz": tar_of({"unbuilt-1/setup.py": setup})})
        (folder / "tide").mkdir()
        with zipfile.ZipFile(folder / "tide/tide-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tide.py", "HEIGHT_M = 2")
            wheel.writestr(
                "tide-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tide\nVersion: 1"
            )
            wheel.writestr("tide-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr("tide-1.dist-info/RECORD", "")
        monkeypatch.setenv("PIP_INDEX_URL", url)
        monkeypatch.delenv("PIP_EXTRA_INDEX_URL", raising=False)
        threading.Thread(target=server.serve_forever).start()
        yield asked
        server.shutdown()


def test_a_zip_with_a_manifest_beside_it_gets_wheels_and_no_code_of_theirs_runs(
    tmp_path, check, index
):
    files = doing("import tide; assert tide.HEIGHT_M == 2", more="requirements: [tide==1]")
    write(tmp_path / "zipped", {"own/harbour.py": files["harbour.py"], ".DS_Store": ""})
    manifest = write(tmp_path, {"beside": files["reeds.yaml"]}) / "beside"
    archive = shutil.make_archive(tmp_path / "own", "zip", tmp_path / "zipped")
    assert check(archive, "--manifest", manifest)["status"] == "ok"
    said = check(write(tmp_path / "b", doing("pass", more="requirements: [unbuilt]")), status=1)
    assert "No matching distribution found for unbuilt" in said
    assert "/unbuilt/" in index
    assert "/ran" not in index


@pytest.fixture
def git_server(own_network, tmp_path, monkeypatch, program):
    """git's own backend behind TLS, on loopback. /moved redirects to the repository."""
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    words = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    making = [program("openssl"), *words.split(), "-keyout", key, "-out", certificate]
    subprocess.run(making, check=True, capture_output=True, timeout=60)
    monkeypatch.setenv("GIT_SSL_CAINFO", str(certificate))

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            variables = {"PATH_INFO": path, "QUERY_STRING": query, "REQUEST_METHOD": self.command}
            variables |= {"GIT_PROJECT_ROOT": str(tmp_path), "GIT_HTTP_EXPORT_ALL": ""}
            variables["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            backend = [program("git"), "http-backend"]
            reply = b"200 OK\r\n" + subprocess.check_output(backend, input=body, env=variables)
            if path.startswith("/moved"):
                reply = (
                    f"301 Moved\r\nLocation: {self.path.replace('moved', 'git')}\r\n\r\n".encode()
                )
            head, _, rest = reply.partition(b"\r\n\r\n")
            self.wfile.write(
                b"HTTP/1.0 %b\r\nContent-Length: %d\r\n\r\n%b" % (head, len(rest), rest)
            )

        def do_POST(self):
            self.do_GET()

    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_commit_comes_over_https_but_not_by_a_redirect_and_a_crash_shows_its_log(
    tmp_path, check, git_server, short_runs, capsys
):
    commit = repository(tmp_path / "git", doing("1 / 0"))
    words = [f"{git_server}/git", "--commit", commit, "--run", str(short_runs[0])]
    assert main(["submit", "--check", *words]) == 1
    out, said = capsys.readouterr()
    assert "crashed: ZeroDivisionError" in out
    assert 'File "/submission/harbour.py"' in said
    assert "error: 301" in check(f"{git_server}/moved", "--commit", commit, status=1)
