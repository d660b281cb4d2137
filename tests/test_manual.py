"""The manual and the help, as a reader meets them."""

import re

from click.testing import CliRunner

from sayso.cli import sayso
from sayso.settings import Settings
from tests.docs import ROOT
from tests.gate.test_docs import table


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))


def test_the_settings_table_has_every_setting():
    listed = [name for row in table("docs/setup.md", "## Settings") for name in re.findall(r"\w+", row[0])]
    assert sorted(listed) == sorted(Settings.__struct_encode_fields__)


def test_a_link_to_a_section_finds_its_heading():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", prose(page)):
            headings = re.findall(r"(?m)^#+ (.*)", prose(page.parent / target if target else page))
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_each_path_that_the_design_names_exists():
    paths = re.findall(r"`((?:bot|gate|storage|sayso|sandbox)/[\w/.]*)`", prose(ROOT / "docs/design.md"))
    assert len(paths) > 10
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_no_commands_summary_is_cut_short():
    for group in ([], ["hook"], ["rules"]):
        listing = CliRunner().invoke(sayso, [*group, "--help"], terminal_width=78).output.split("Commands:")[1]
        assert "..." not in listing
