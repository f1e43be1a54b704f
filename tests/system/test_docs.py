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
from neurond.settings import TrainOptions
from support.backends import free_ports
from support.servers import clean_environment

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language, *skipped):
    pages = [page for page in PAGES if blocks(page, language) and page.name not in skipped]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def closed_server(closed_server):
    """Pages use the same few names, so each one's networks go when it is done."""
    token = (closed_server.home / "admin.token").read_text()
    with Client(closed_server.address, token=token) as client:
        before = {each.name for each in client.list_networks()}
        yield closed_server
        for name in {each.name for each in client.list_networks()} - before:
            client.delete_network(name)


def run_shell(script, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = clean_environment(PATH=path, **variables)
    done = subprocess.run(["bash", "-euc", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_readme_goes_from_installing_to_a_prediction(tmp_path):
    # This environment stands in for the one that the first command installs.
    (tmp_path / ".venv").symlink_to(sys.prefix)
    script = "".join(block for block in blocks(ROOT / "README.md", "sh") if ".venv/bin/neurond" in block)
    script = re.sub(r"python3 -m venv .venv && .venv/bin/pip install \S+ &&", "", script)
    listen, http = (f"127.0.0.1:{port}" for port in free_ports(2))
    script = "trap 'kill $(jobs -p); wait' EXIT\n" + script.replace("127.0.0.1:50080", http)
    variables = {"NEUROND_HOME": str(tmp_path / "home"), "NEUROND_LISTEN": listen, "NEUROND_HTTP": http}
    output = run_shell(script, no_proxy="*", **variables)
    assert "penguins@1 is live." in output
    assert '{"version":1,"rows":[{"label":"Gentoo","probability":0.9' in output
    assert output.count("\nGentoo,0.9") > 100


@pytest.mark.slow
@pages_with("sh", "README.md", "deployment.md", "benchmarks.md", "languages.md", "credit.md", "http.md")
def test_shell_examples_succeed(page, closed_server):
    if "grpcurl" in page.read_text() and not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on the PATH")
    script = "".join(blocks(page, "sh")).replace("http://127.0.0.1:50080", closed_server.url)
    variables = {"NEUROND_SERVER": closed_server.address, "NEUROND_HOME": str(closed_server.home)}
    assert run_shell(script, no_proxy="*", **variables)


@pytest.mark.slow
def test_the_curl_examples(closed_server):
    if not (shutil.which("curl") and shutil.which("jq")):
        pytest.skip("curl and jq are not on the PATH")
    script = "".join(blocks(DOCS / "http.md", "sh")).replace("http://127.0.0.1:50080", closed_server.url)
    variables = {"NEUROND_SERVER": closed_server.address, "NEUROND_HOME": str(closed_server.home)}
    output = run_shell(script, no_proxy="*", **variables)
    assert '{"version":1,"rows":[{"label":"Gentoo","probability":0.9' in output
    assert Path("answers.csv").read_text().startswith("island,label,probability,label_2,probability_2\n")
    assert re.findall(r'^{"network":.*"live":(\d)', output, re.MULTILINE) == ["2", "1"]
    assert '"network":"birds-copy","number":1' in output


def test_the_page_on_http_names_every_path():
    from neurond_server.transports.http.routes import ROUTES

    table = (DOCS / "http.md").read_text().partition("## All the paths")[2]
    names = {re.sub(r"/{\w+}", "", route.path).rpartition("/")[2] for route in ROUTES}
    assert [name for name in names if not re.search(f"/{name}[`/]", table)] == []


@pytest.mark.slow
def test_the_tutorials_cron_line_is_silent_unless_a_version_is_held_back(closed_server, name):
    command = blocks(DOCS / "tutorial.md", "crontab")[0].split(maxsplit=5)[5].replace("species", name)
    first = f"neurond train {name} examples/penguins.csv --target species --members 2 > first.log\n"
    exports = (
        "cp examples/penguins.csv export.csv\n",
        "awk 'NR % 3 == 1' examples/penguins.csv > export.csv\n",
    )
    script = first + "".join(export + command for export in exports)
    output = run_shell(script, NEUROND_SERVER=closed_server.address, NEUROND_HOME=str(closed_server.home))
    assert f"{name}@2 is" not in output and f"{name}@3 is kept but not live: most of the rows" in output


@pytest.mark.slow
def test_the_credit_month_goes_as_it_is_told(closed_server):
    page, address = DOCS / "credit.md", closed_server.address
    script = "exec 2>&1\n" + "echo ====\n".join(blocks(page, "sh"))
    output = run_shell(script, NEUROND_SERVER=address, NEUROND_HOME=str(closed_server.home))
    start, steady, broken, shifted, outcomes, again, retrain, served = output.split("====\n")
    assert "of 'default' never falls" in start and "For a margin, ask for" in start
    assert "No column has drifted" in steady and '"explained": "default"' in steady
    assert "'late_payments' had 500 values missing" in broken and "status 3" in broken
    refused = [Path(f"answers{week}.csv").read_text().count("default,") for week in (1, 2)]
    assert refused[1] / 500 < refused[0] / 1000
    assert "2 of 4 columns have drifted" in shifted and "debt_ratio" in shifted
    # If an hour began just before this week's rows, they are judged alone, and another bin moves most.
    assert re.search(r"of probabilities of 'paid' are (above \S+ down|below \S+ up) from", shifted)
    assert "Real accuracy" in outcomes
    before, after = map(float, re.search(r"recall of default +(\S+) +(\S+)", again).groups())
    assert before < 0.8 <= after
    assert "for a recall of 0.8" in retrain and "credit@4 is kept but not live" in retrain
    assert re.search(r"log loss -\S+ ± \S+ from version 3's", retrain)
    assert re.findall(r"credit@(\d) is live", served) == ["4", "3"]


@pytest.mark.slow
@pages_with("pycon")
def test_python_examples_print_what_they_show(page, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROND_HOME", str(tmp_path / "home"))
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks(page, "pycon")), {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


def code_in(*pages):
    """The text of each code span and each line of a code block. Prose does not document a name."""
    text = "\n".join(page.read_text() for page in pages)
    pieces = re.findall(r"^```\w*\n(.*?)^```|`([^`]+)`", text, re.MULTILINE | re.DOTALL)
    return [line for block, span in pieces for line in block.splitlines() or [span]]


def options_in(*pages):
    return {option for code in code_in(*pages) for option in re.findall(r"(?<![\w-])--[\w-]+", code)}


def setting_names():
    """The names that stand alone as code on the pages about training."""
    return set(code_in(DOCS / "training.md", DOCS / "backpropagation.md", DOCS / "python.md"))


def test_every_command_has_a_row_in_the_table_of_commands():
    cells = re.findall(r"^\| (`.*?) \|", (DOCS / "cli.md").read_text(), re.MULTILINE)
    listed = {name for cell in cells for name in re.findall(r"`([a-z]+)[ `]", cell)}
    assert listed == set(get_command(app).commands)


def test_every_client_method_is_documented():
    methods = {name for name in dir(Client) if not name.startswith("_")}
    assert methods - set(code_in(DOCS / "python.md")) == set()


def test_every_setting_is_documented_by_its_name_or_its_option():
    options = options_in(DOCS / "training.md", DOCS / "retraining.md", DOCS / "backpropagation.md")
    by_option = {option.removeprefix("--").removeprefix("no-").replace("-", "_") for option in options}
    assert set(TrainOptions.__annotations__) - setting_names() - by_option == set()


def test_every_option_is_documented():
    group = get_command(app)
    # The manual says once that each setting is also an option, spelled with dashes.
    settings = setting_names() & set(TrainOptions.__annotations__)
    documented = options_in(ROOT / "README.md", *DOCS.glob("*.md")) | {
        "--" + name.replace("_", "-") for name in settings
    }
    missing = [
        f"{command.name} {option.opts[0]}"
        for command in (group, *group.commands.values())
        for option in command.params
        if option.param_type_name == "option" and not documented & {*option.opts, *option.secondary_opts}
    ]
    assert missing == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
        ]
