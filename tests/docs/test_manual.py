"""Every link in the manual leads somewhere, and every command in it has the flags that it shows."""

import re
import shlex
from pathlib import Path

import click
import pytest

from sonomatch.cli.main import sonomatch

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"(?:\]\(|src=\")(?!http)([^)\"]+)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@each_page
def test_commands_and_their_flags_exist(page):
    text = page.read_text().replace("\\\n", "")
    for line in re.findall(r"(?:^ {4}|^(?=.*--)|`)sonomatch ([a-z][^`\n]*)", text, re.MULTILINE):
        command, words = sonomatch, shlex.split(line, comments=True)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= {*known, "--help"}, line


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT) for page in PAGES if page.name != "README.md"]
    assert not [page for page in pages if f"({page}" not in readme]
