"""/openapi.json, and the server's conformance to it as schemathesis finds it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.samples import unique_name
from support.servers import Daemon
from support.web import client_of, ok

CONFIGURATION = """
[parameters]
wait = false  # the server has no workers
"path.network" = {{ dictionary = "networks", probability = 0.8 }}

[dictionaries.networks]
values = {networks}
"""


def test_the_document_carries_the_protos_comments(web):
    document = ok(web.get("/openapi.json"))
    operations = [each for path in document["paths"].values() for each in path.values()]
    assert all(each["summary"] for each in operations)
    assert all(parameter["description"] for each in operations for parameter in each["parameters"])
    assert document["components"]["schemas"]["Version"]["properties"]["number"]["description"].startswith(
        "Numbers"
    )


@pytest.mark.slow
def test_schemathesis_finds_nothing(tmp_path, web, classifier, regressor):
    """SCHEMATHESIS_OPTIONS makes a longer run, as with `--max-examples 100 --phases coverage,fuzzing`."""
    import schemathesis  # slow to import

    schemathesis.openapi.from_dict(ok(web.get("/openapi.json"))).validate()
    with Daemon(tmp_path / "home", "--workers", "0", closed=True) as daemon:
        token, names = (daemon.home / "admin.token").read_text(), [unique_name(), unique_name()]
        with client_of(daemon, token) as own:
            for name, source in zip(names, (classifier, regressor), strict=True):
                ok(
                    own.post(
                        f"/v1/networks/{name}/load", content=web.get(f"/v1/networks/{source}/save").content
                    )
                )
        (tmp_path / "schemathesis.toml").write_text(CONFIGURATION.format(networks=names))
        checks = (
            "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        )
        options = "--seed 0 --max-examples 5 --phases fuzzing " + os.environ.get("SCHEMATHESIS_OPTIONS", "")
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{daemon.url}/openapi.json",
            *options.split(),
        ]
        command += ["--checks", checks + ",unsupported_method", "--header", f"Authorization: Bearer {token}"]
        command += ["--exclude-operation-id", "DeleteNetwork", "--exclude-operation-id", "WatchJob"]
        command += ["--suppress-health-check", "all"]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}
        )
        print(done.stdout, done.stderr)
        assert done.returncode == 0
    assert '"level": "error"' not in daemon.log
