"""The layout of --help."""

import re
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from neurond.cli import app
from neurond.cli.help import COMMANDS_BY_HEADING

COMMANDS = get_command(app).commands


def help_of(*words):
    return CliRunner().invoke(app, [*words, "--help"], prog_name="neurond").output


def test_every_command_is_under_one_heading():
    assert sorted(name for names in COMMANDS_BY_HEADING.values() for name in names) == sorted(COMMANDS)
    assert re.search(r"^Train and predict:\n  train ", help_of(), re.MULTILINE)


@pytest.mark.parametrize("command", ["train", "tune"])
def test_everyday_options_come_first_and_none_is_left_out(command):
    text = help_of(command)
    assert re.findall(r"^(\w.*):$", text, re.MULTILINE)[:2] == ["Arguments", "Everyday options"]
    assert "Everyday options:\n  --target COLUMN" in text
    options = [each.opts[0] for each in COMMANDS[command].params if each.param_type_name == "option"]
    assert set(options) <= set(re.findall(r"--[\w-]+", text))


def test_help_fits_80_columns():
    pages = [help_of(), *map(help_of, COMMANDS)]
    assert [line for page in pages for line in page.splitlines() if len(line) > 80] == []


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "neurond", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"grpc", "numpy", "rich", "google.protobuf"}
