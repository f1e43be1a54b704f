"""The image: build it, run it, train, replace the container, and predict."""

import contextlib
import io
import json
import os
import subprocess
import tarfile
import tomllib
import uuid
from itertools import chain
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement

import docker
from neurond import AccessError, Client
from support.operations import PENGUINS, ROOT
from support.servers import wait_for

SERVE = ["serve", "--self-signed", "localhost"]


def survives_replacement(container):
    """`container` opens a new one on the same volume, and gives its port, its CA and a way to run in it."""
    with container() as (port, ca, execute):
        assert execute("id", "-u") == "10001"
        assert execute("sh", "-c", "command -v cc gcc || true") == ""
        assert execute("find", "/data/kernels", "-name", "*.nbc"), "healthy before its kernels were compiled"
        token = execute("neurond", "token")
        with Client(f"localhost:{port}", ca=ca) as stranger, pytest.raises(AccessError):
            stranger.list_networks()
        with Client(f"localhost:{port}", token=token, ca=ca) as client:
            assert client.train("penguins", PENGUINS, target="species").scores.accuracy > 0.9
            answers = client.predict("penguins", PENGUINS)
    with container() as (port, _, _), Client(f"localhost:{port}", token=token, ca=ca) as client:
        assert (client.predict("penguins", PENGUINS) == answers).all()


def test_the_image_pins_all_that_the_server_requires():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][extra] for extra in ("core", "report", "server"))
    lines = (ROOT / "docker/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for required in map(Requirement, chain(project["dependencies"], *extras)):
        assert required.name == "neurond" or pins[required.name] in required.specifier


def test_under_docker(tmp_path, request):
    try:
        engine = docker.from_env(timeout=600)
        engine.ping()
    except (docker.errors.DockerException, OSError) as error:
        pytest.skip(f"no Docker engine answers: {error}")
    image, _ = engine.images.build(path=str(ROOT), tag=f"neurond-test:{uuid.uuid4().hex}", forcerm=True)
    request.addfinalizer(lambda: engine.images.remove(image.tags[0]))
    volume = engine.volumes.create()
    request.addfinalizer(volume.remove)

    @contextlib.contextmanager
    def container():
        places = {"ports": {"50051/tcp": ("127.0.0.1", None)}, "volumes": [f"{volume.name}:/data"]}
        running = engine.containers.run(image.id, SERVE, detach=True, **places)
        try:
            wait_for(lambda: running.reload() or running.health != "starting", 300)
            assert running.health == "healthy", running.logs()
            with tarfile.open(
                fileobj=io.BytesIO(b"".join(running.get_archive("/data/certificate.pem")[0]))
            ) as tar:
                (tmp_path / "ca.pem").write_bytes(tar.extractfile("certificate.pem").read())
            port = running.ports["50051/tcp"][0]["HostPort"]
            yield (
                port,
                tmp_path / "ca.pem",
                lambda *words: running.exec_run(list(words)).output.decode().strip(),
            )
            running.stop()
            assert running.wait()["StatusCode"] == 0
        finally:
            running.remove(force=True)

    survives_replacement(container)


@pytest.mark.skipif("BASE_FOLDER" not in os.environ, reason="slow, so on request: see docs/deployment.md")
def test_under_buildah(tmp_path):
    """Needs no engine. Containers share this machine's network, and BASE_FOLDER is the base's files."""
    command = [
        "buildah",
        "--storage-driver",
        "vfs",
        "--root",
        tmp_path / "root",
        "--runroot",
        tmp_path / "run",
    ]

    def buildah(*words):
        return subprocess.check_output([*command, *words], text=True).strip()

    base = buildah("from", "scratch")
    buildah("add", base, os.environ["BASE_FOLDER"], "/")
    buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    buildah("commit", "--rm", base, "base")
    trust = [Path("/etc/ssl/certs/ca-certificates.crt"), Path("/etc/pip.conf")]  # pip may sit behind a proxy
    mounts = [f"--volume={path}:{path}:ro" for path in trust if path.exists()]
    options = ["--isolation=chroot", "--format=docker", "--pull-never", "--build-arg=BASE=localhost/base"]
    buildah("build", *options, *mounts, "--tag=neurond", ROOT)
    config = json.loads(buildah("inspect", "--type=image", "neurond"))["Docker"]["config"]
    volume, log = tmp_path / "volume", tmp_path / "log"
    volume.mkdir(0o700)
    os.chown(volume, 10001, 10001)

    @contextlib.contextmanager
    def container():
        name = buildah("from", "--pull-never", "neurond")
        buildah("config", "--volume=/data-", name)  # or an empty one would hide ours
        run = ["run", "--isolation=chroot", f"--volume={volume}:/data", name, "--"]
        serve = [*config["Entrypoint"], *SERVE, "--listen", "0.0.0.0:0"]
        with log.open("w") as file:
            running = psutil.Popen([*command, *run, *serve], stderr=file)
        try:
            probe = [*command, *run, *config["Healthcheck"]["Test"][1:]]
            wait_for(
                lambda: (
                    running.poll() is not None or not subprocess.run(probe, capture_output=True).returncode
                ),
                600,
            )
            serving = wait_for(
                lambda: [line for line in log.read_text().split("\n") if '"serving"' in line], 5
            )
            port = json.loads(serving[0])["address"].rpartition(":")[2]
            yield port, volume / "certificate.pem", lambda *words: buildah(*run, *words)
        finally:
            for process in running.children(recursive=True):
                if process.name() == "neurond":
                    process.terminate()
            assert running.wait(60) == 0, log.read_text()
            buildah("rm", name)

    survives_replacement(container)
    buildah("rmi", "--all")
