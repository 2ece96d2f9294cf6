import re
from pathlib import Path

from reeds_ros.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples/harbour.py"


def test_the_readme_shows_the_example_as_it_is():
    assert f"```python\n{EXAMPLE.read_text()}```" in (ROOT / "README.md").read_text()


def test_the_example_finds_boats_and_the_table_says_that_they_are_simulated(
    voyage, tmp_path, capsys
):
    words = ["--algorithm", f"{EXAMPLE}:Harbour", "--preset", "1280x720@10", "--out", str(tmp_path)]
    assert main(["evaluate", str(voyage), *words]) == 0
    printed = capsys.readouterr().out
    assert float(re.search(r"1280x720@10 +1 +harbour +(\S+)", printed)[1]) > 0.1
    assert "is simulated" in printed


def test_every_link_in_the_docs_leads_to_a_file():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
