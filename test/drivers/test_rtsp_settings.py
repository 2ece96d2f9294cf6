from pathlib import Path
from urllib.parse import quote, unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from reeds_ros.drivers.driver import LinkError
from reeds_ros.drivers.rig_file import parse_rig
from reeds_ros.drivers.rtsp_settings import RtspSettings
from reeds_ros.errors import DataError

URL = "rtsp://127.0.0.1:8554/axis-media/media.amp?camera=2"
RIG = "name: boat\nhosts: {one: }\ndevices:\n  deck:\n    driver: rtsp\n"


def login(settings):
    typed = settings.url_with_login().get_secret_value().removeprefix("rtsp://")
    user, _, password = typed.partition("@")[0].partition(":")
    assert typed.partition("@")[2] == URL.removeprefix("rtsp://")
    return unquote(user), unquote(password)


def all_text(settings):
    return f"{settings} {settings!r} {settings.model_dump()} {settings.model_dump_json()}"


@given(st.text("@:/?#[]&= \\\"'é%z", max_size=12))
def test_a_password_typed_in_the_url_is_taken_out_of_it(odd):
    password = f"hunter{odd}hunter"
    for typed in (password, quote(password, safe="")):
        settings = RtspSettings(url=URL.replace("//", f"//root:{typed}@"))
        assert settings.url == URL
        assert login(settings) == ("root", password)
        assert "hunter" not in all_text(settings)


def test_a_password_given_as_a_key_is_masked_and_taken_as_it_is():
    settings = RtspSettings(url=URL, user="root", password="hunter%41")
    assert login(settings) == ("root", "hunter%41")
    assert "hunter" not in all_text(settings)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"url": "http://root:hunter@127.0.0.1/"}, "should be an address"),
        ({"url": "root:hunter@127.0.0.1/"}, "should be an address"),
        ({"url": "rtsp://root:hunter/127.0.0.1"}, "should be an address"),
        ({"url": "rtsp://root:hunter@[127.0.0.1"}, "should be an address"),
        ({"url": ["rtsp://root:hunter@127.0.0.1"]}, "should be an address"),
        ({"url": f"{URL}&password=hunter"}, "use the key password"),
        ({"url": "rtsp://root:hunter@127.0.0.1", "password": "hunter2"}, "also given in the url"),
        ({"url": URL, "password": "hunter"}, "a password needs one"),
        ({"url": URL, "user": "root", "password": ["hunter"]}, "in quotes"),
        ({"url": URL, "user": "root", "password": "hunter", "password_file": "f"}, "together"),
        ({"user": "root", "password": "hunter"}, "required"),
    ],
)
def test_no_error_holds_the_password(keys, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        RtspSettings(**keys)
    assert "hunter" not in f"{refusal.value!r} {refusal.value.errors()}"


@pytest.mark.parametrize(
    "line",
    [
        "pasword: hunter",
        "password: 0123",
        "password: @hunter",
        "password: *hunter",
        "password: !hunter",
        'password: "hunter\\q"',
        "password: hunter: x",
        "password:hunter",
    ],
)
def test_no_fault_in_a_rig_file_quotes_the_password(line):
    with pytest.raises(DataError, match="line") as refusal:
        parse_rig(f"{RIG}    url: {URL}\n    user: root\n    {line}\n", Path("rig.yaml"))
    assert "hunter" not in str(refusal.value)


def test_the_description_of_a_rig_has_no_password():
    rig = parse_rig(f"{RIG}    url: {URL.replace('//', '//root:hunter@')}\n", Path("rig.yaml"))
    assert rig.description()["devices"]["deck"]["url"] == URL
    assert "hunter" not in str(rig.description())


@pytest.mark.parametrize("content", ["pä ss", "pä ss \n", "\ufeffpä ss\r\n\r\n"])
def test_a_password_file_lies_beside_the_rig_file_and_is_read_late(tmp_path, content):
    text = f"{RIG}    url: {URL}\n    user: root\n    password_file: deck.txt\n"
    settings = parse_rig(text, tmp_path / "rig.yaml").devices["deck"]
    with pytest.raises(LinkError, match=r"deck\.txt: No such file"):
        settings.url_with_login()
    (tmp_path / "deck.txt").write_bytes(content.encode())
    assert login(settings) == ("root", "pä ss")


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "first line"), ("hunter".encode("utf-16"), "UTF-8"), (b"hunter" * 30, "127 characters")],
)
def test_a_password_file_of_no_use_is_refused(tmp_path, content, words):
    (tmp_path / "deck.txt").write_bytes(content)
    with pytest.raises(LinkError, match=words) as refusal:
        RtspSettings(url=URL, user="root", password_file=tmp_path / "deck.txt").url_with_login()
    assert "hunter" not in str(refusal.value)
