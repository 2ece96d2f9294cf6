"""Holds the code to public_api.txt, and that file to the code."""

import argparse

import public_api
import pytest
from public_api import COMMAND, SECTIONS, add_new, of_function, of_parser, of_schema, promised
from pydantic import create_model


@pytest.mark.parametrize("title", SECTIONS)
def test_nothing_public_has_gone_or_changed(title):
    lost = sorted(promised()[title] - set(SECTIONS[title]()))
    assert not lost, "\n".join(["Users' programs rely on these; bring them back:", *lost])


@pytest.mark.parametrize("title", SECTIONS)
def test_all_that_is_public_is_in_the_snapshot(title):
    new = sorted(set(SECTIONS[title]()) - promised().get(title, set()))
    assert not new, "\n".join([f"If these are to stay for good, run `{COMMAND}`:", *new])


def test_no_section_has_gone():
    assert promised().keys() <= SECTIONS.keys()


def test_adding_to_the_snapshot_keeps_a_line_that_is_no_longer_true(tmp_path, monkeypatch):
    for lines in (["gone", "kept"], ["kept", "new"]):
        monkeypatch.setattr(public_api, "SECTIONS", {"Python": lines.copy})
        add_new(tmp_path / "snapshot")
    assert promised(tmp_path / "snapshot") == {"Python": {"gone", "kept", "new"}}


def first(a, b=1, *, c=2) -> None: ...
def more_options(a, b=1, e=0, *, d=3, c=2) -> None: ...
def more_needs(a, b=1, *, d, c=2) -> None: ...
def inserted(a, d=3, b=1, *, c=2) -> None: ...
def renamed(z, b=1, *, c=2) -> None: ...
def other_default(a, b=1, *, c=5) -> None: ...
def other_result(a, b=1, *, c=2) -> int: ...


@pytest.mark.parametrize(
    "later", [more_options, more_needs, inserted, renamed, other_default, other_result]
)
def test_only_an_added_option_keeps_a_function_s_lines(later):
    is_kept = set(of_function("f", first)) <= set(of_function("f", later))
    assert is_kept == (later is more_options)


@pytest.mark.parametrize("required", [False, True])
def test_a_new_flag_or_key_is_a_break_only_if_it_is_required(required):
    (parser := argparse.ArgumentParser()).add_argument("--old")
    before = set(of_parser("c", parser))
    parser.add_argument("--new", required=required)
    assert (before <= set(of_parser("c", parser))) != required

    old = create_model("Body", old=(int, 1))
    new = create_model("Body", __base__=old, new=(int, ... if required else 0))
    before, after = (set(of_schema("b", each.model_json_schema(), {})) for each in (old, new))
    assert (before <= after) != required
