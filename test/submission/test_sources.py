"""Manifests, and which repositories are fetched. The resolver is a stub, and nothing connects."""

import pytest
from submitted import MANIFEST

from reeds_ros.errors import DataError, UsageError
from reeds_ros.submission.fetching import remote_of
from reeds_ros.submission.manifest import parse_manifest

PUBLIC = "93.184.215.14"


def never(host):
    raise AssertionError(host)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1"),
        *("0.0.0.0", "224.0.0.1", "::1", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "::10.0.0.1"),
        *("64:ff9b::a00:1", "2002:a00:1::"),
    ],
)
def test_a_host_with_any_address_that_is_not_public_is_refused(address):
    with pytest.raises(UsageError, match="not a public address"):
        remote_of("https://git.example/a.git", [], lambda _: [PUBLIC, address])


def test_git_is_held_to_the_addresses_that_were_checked():
    remote = remote_of("https://Git.example:8443/a.git", [], lambda _: [PUBLIC, "2606:2800::1"])
    assert f"http.curloptResolve=git.example:8443:{PUBLIC},[2606:2800::1]" in remote.settings


@pytest.mark.parametrize(
    "url",
    [
        *("http://git.example/a", "ssh://git.example/a", "git@git.example:a", "ext::sh -c id"),
        *("--upload-pack=id", "file:///etc", "/etc", "https://user:word@git.example/a"),
        *("https://a.example\\@b.example/", "https://git.example/a\nb", "https://git.example/?a"),
        *("http://inside.example.evil.example/team/a", "http://inside.example/teams/a"),
        *(
            "http://inside.example/team/../a",
            "http://inside.example/team/%2e%2e/a",
            "/srv/git/../a",
        ),
    ],
)
def test_other_urls_are_refused_unless_the_operator_allows_them(url):
    with pytest.raises(UsageError, match="only https"):
        remote_of(url, ["http://inside.example/team/", "/srv/git"], never)


def test_what_the_operator_allows_is_fetched_but_no_link_out_of_it(tmp_path):
    assert remote_of("http://inside.example/team/a", ["http://inside.example/team"], never).settings
    (tmp_path / "git/a").mkdir(parents=True)
    (tmp_path / "git/out").symlink_to(tmp_path)
    allowed = [str(tmp_path / "git")]
    assert remote_of(f"file://{tmp_path}/git/a", allowed, never).folder == tmp_path / "git/a"
    with pytest.raises(UsageError):
        remote_of(f"{tmp_path}/git/out", allowed, never)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("_2d", "2d"), "line 2, key task: .*did you mean 'detection_2d'"),
        (MANIFEST.replace("entry", "entyr"), "line 3, key entyr: .*did you mean 'entry'"),
        (MANIFEST.replace("harbour.py", "../harbour.py"), "line 3, key entry: should lie in"),
        (MANIFEST.replace(":Harbour\n", "\n"), "should be file.py:Name"),
        (
            MANIFEST + "weights: {model.pt: abc}",
            "line 4, key weights.model.pt: should be the file's",
        ),
        (MANIFEST + f"weights: {{../a: {'a' * 64}}}", "with no folder"),
        (MANIFEST + f"rootfs: {'a' * 64}", "must be a program"),
        (MANIFEST + "parameters: {a: .inf}", "line 4, key parameters.a"),
        *(
            (MANIFEST + f"requirements: ['{each}']", "should name a package of the index")
            for each in ("-e .", "a @ https://a.example/a.zip", "--index-url=x", "./a", "a.tar.gz")
        ),
    ],
)
def test_a_manifests_fault_is_named_with_its_line(text, message):
    with pytest.raises(DataError, match=message):
        parse_manifest(text)
