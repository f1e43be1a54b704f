"""What training shows, in a real IPython kernel and outside one."""

import nbclient
import nbformat
import pytest

from support.samples import BITS, XOR


@pytest.mark.slow
def test_a_notebook_gets_one_bar_for_each_training(shared_server, name, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    arguments = f"{name!r}, {BITS}, {XOR}, epochs=300, report_epochs=1"
    cells = [
        f"from neurond import AsyncClient, Client\nclient = Client({shared_server.address!r})\n"
        f"_ = client.create_network({name!r}, '2,8:tanh,1:sigmoid')",
        f"result = client.train({arguments})",
        f"result = await AsyncClient({shared_server.address!r}).train({arguments})",
        "_ = client.watch(result.job_id).result(show_progress=False)",
        "_ = client.watch(result.job_id).result(on_progress=lambda _: None)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    outputs = [cell.outputs for cell in nbclient.execute(notebook, timeout=120).cells]
    assert list(map(len, outputs)) == [0, 1, 1, 0, 0]
    for (output,) in outputs[1:3]:
        assert output.data["text/plain"].startswith("█" * 20 + " 100%  loss ")
        assert "\nepoch 300, loss 0." in output.data["text/plain"]


def test_a_script_is_silent_unless_it_asks(remote, name, capfd):
    remote.create_network(name, "2,1")
    result = remote.train(name, BITS, XOR, epochs=3)
    assert capfd.readouterr() == ("", "")
    remote.watch(result.job_id).result(show_progress=True)
    assert "100%" in capfd.readouterr().err
