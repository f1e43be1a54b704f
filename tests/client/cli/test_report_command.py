"""`neurond report`, and what it leaves out of the other commands."""

from pathlib import Path


def test_it_writes_a_file_or_to_stdout(run, regressor):
    assert run(f"report {regressor}").out == f"Wrote a report on {regressor}@1 to report.html.\n"
    for stdout in ("-", "/dev/stdout"):
        assert run(f"report {regressor} -o {stdout}").out == Path("report.html").read_text()
    written = run(f"report {regressor} line.csv -o line.html --json").json
    assert written == {"network": regressor, "version": 1, "file": "line.html"}
    assert 'id="importance"' in Path("line.html").read_text()


def test_a_failure_harms_no_file(run, regressor):
    rows = Path("line.csv").read_bytes()
    assert "holds the rows" in run(f"report {regressor} line.csv -o ./line.csv", code=1).err
    assert "--output: cannot write" in run(f"report {regressor} -o nowhere/page.html", code=1).err
    assert "no file" in run(f"report {regressor} absent.csv -o line.csv", code=1).err
    assert Path("line.csv").read_bytes() == rows


def test_json_leaves_out_what_only_a_report_needs(run, regressor):
    for command in (
        f"show {regressor}",
        f"ls {regressor}",
        f"evaluate {regressor} line.csv",
        f"jobs {regressor}",
    ):
        output = run(f"{command} --json").out
        assert "rmse" in output and "diagnostics" not in output
