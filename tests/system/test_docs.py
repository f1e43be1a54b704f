"""The manual's examples, run as a reader would run them. Some pages have their own tests elsewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from neurond import Client
from neurond.cli import app
from neurond.settings import Settings
from support.servers import clean_environment

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, *skipped):
    pages = [page for page in PAGES if blocks(page, language) and page.name not in skipped]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    monkeypatch.chdir(tmp_path)


def run_shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(PATH=path, **variables)
    done = subprocess.run(["bash", "-euc", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_goes_from_installing_to_a_prediction(tmp_path):
    # This environment stands in for the one that the first command installs.
    (tmp_path / ".venv").symlink_to(sys.prefix)
    script = "".join(block for block in blocks(ROOT / "README.md", "sh") if ".venv/bin/neurond" in block)
    script = re.sub(r"python3 -m venv .venv && .venv/bin/pip install \S+ &&", "", script)
    output = run_shell(script, NEUROND_HOME=str(tmp_path / "home"))
    assert "penguins@1 is live." in output
    assert "label,probability\nGentoo,0.9" in output


@pages_with("sh", "README.md", "deployment.md", "benchmarks.md", "languages.md")
def test_shell_examples_succeed(page, closed_server):
    if "grpcurl" in page.read_text() and not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on the PATH")
    script = "".join(blocks(page, "sh"))
    assert run_shell(script, NEUROND_SERVER=closed_server.address, NEUROND_HOME=str(closed_server.home))


@pages_with("pycon")
def test_python_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROND_HOME", str(tmp_path / "home"))
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_every_command_method_and_setting_is_documented():
    def words(*pages):
        return set(re.findall(r"\w+", " ".join((ROOT / "docs" / page).read_text() for page in pages)))

    methods = {name for name in dir(Client) if not re.match(r"_|(get|list|delete)_(job|dataset)", name)}
    assert set(get_command(app).commands) <= words("cli.md")
    assert methods <= words("python.md")
    text = " ".join((ROOT / "docs" / page).read_text() for page in ("training.md", "backpropagation.md"))
    assert [name for name in Settings.__annotations__ if name.rstrip("s") not in text.replace("-", "_")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
