"""Text beyond ASCII, where the locale has no room for it."""

from pathlib import Path

import pytest

from support.samples import unique_name

ROWS = "größe,état\n" + "".join(f"{n % 2},{['café', '日本'][n % 2]}\n" for n in range(60))


@pytest.fixture
def finish(start, shared_server):
    def finish(command, text="", **variables):
        process = start(command, {"NEUROND_SERVER": shared_server.address} | variables, encoding="utf-8")
        out, err = process.communicate(text)
        assert process.returncode == 0, err
        return out

    return finish


def test_arguments_files_input_and_output(finish):
    name, ascii_only = unique_name(), {"LC_ALL": "C", "PYTHONUTF8": "0"}
    Path("données.csv").write_text(ROWS, "utf-8")
    finish(f"train {name} données.csv --target état --members 1 --hidden 4 --epochs 1", **ascii_only)
    out = finish(f"classify {name} - --keep état", ROWS, **ascii_only)
    assert "état" in out and "\ncafé," in out and "\n日本," in out
    assert r"\u65e5\u672c" in finish(f"classify {name} données.csv --keep état", PYTHONIOENCODING="ascii")
