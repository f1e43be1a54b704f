"""The client in a process of its own. THIN_CLIENT_PYTHON may name a Python that has none of the extras."""

import os
import subprocess
import sys

from support.samples import as_csv, customers
from support.servers import clean_environment

PROGRAM = """
import sys
sys.modules["fcntl"] = None  # as on Windows
import numpy as np
from neurond import Client, NotFoundError

with Client() as client:
    client.save(sys.argv[1], "saved.safetensors")
    print(*client.classify(sys.argv[1], [{"plan": "free", "age": 20}]).labels)
    client.create_network(sys.argv[1] + "-sum", "2,1", weights=[([[1, 1]], [0])])
    print(client.predict(sys.argv[1] + "-sum", np.array([[1, 2]])).item())
    try:
        client.predict("absent", [[1]])
    except NotFoundError as error:
        print(error.reason)
"""


def test_it_trains_and_predicts_on_a_server(shared_server, name, tmp_path):
    def python(*words):
        command = [os.environ.get("THIN_CLIENT_PYTHON", sys.executable), *words]
        environment = clean_environment(NEUROND_SERVER=shared_server.address)
        return subprocess.check_output(command, env=environment, cwd=tmp_path, text=True)

    (tmp_path / "rows.csv").write_bytes(as_csv(customers()))
    settings = "--target churned --members 1 --hidden 32 --epochs 60"
    assert "accuracy" in python("-m", "neurond", "train", name, "rows.csv", *settings.split()).lower()
    assert python("-c", PROGRAM, name).split() == ["yes", "3.0", "NOT_FOUND"]
