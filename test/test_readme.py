import re
from pathlib import Path

from reeds_ros.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/harbour.py"
LINK = re.compile(r"\](?:\(|: )(?!https:)(?=#|[\w./-]+(?:[#)]|$))([\w./-]*)#?([\w-]*)", re.M)


def test_the_readme_shows_the_example_as_it_is():
    assert f"```python\n{EXAMPLE.read_text()}```" in (ROOT / "README.md").read_text()


def test_the_example_finds_boats_and_the_table_says_that_they_are_simulated(
    voyage, tmp_path, capsys
):
    words = ["--algorithm", f"{EXAMPLE}:Harbour", "--preset", "1280x720@10", "--out", str(tmp_path)]
    assert main(["evaluate", str(voyage), "--end", "0.5", *words]) == 0
    printed = capsys.readouterr().out
    assert float(re.search(r"1280x720@10 +1 +harbour +(\S+)", printed)[1]) > 0.1
    assert "is simulated" in printed


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/**/*.md")):
        for target, place in LINK.findall(page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            assert not place or place in anchors(path), f"{page.name} links to {target}#{place}"
