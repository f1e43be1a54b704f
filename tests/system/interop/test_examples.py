"""The Go and Node.js examples, built from the protos and run against a real server."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.interop import ADMIN, PREDICT
from support.operations import PENGUINS, ROOT
from support.servers import clean_environment

DEBIAN_GO = Path("/usr/share/gocode")  # with these libraries, building needs no network
DEBIAN_LIBRARIES = {
    "golang-google-grpc-dev": "google.golang.org/grpc",
    "golang-github-golang-protobuf-1-5-dev": "github.com/golang/protobuf/proto/registry.go",
}


def need(*programs):
    if absent := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on the PATH: {', '.join(absent)}")


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    need("go", "protoc", "protoc-gen-go", "protoc-gen-go-grpc")
    # Left to choose, apt gives gRPC protobuf 1.3, which builds but cannot read newer stubs' messages.
    if not all((DEBIAN_GO / "src" / path).exists() for path in DEBIAN_LIBRARIES.values()):
        pytest.skip(f"needs Debian's {' and '.join(DEBIAN_LIBRARIES)}")
    top = tmp_path_factory.mktemp("go")
    (top / "proto").symlink_to(ROOT / "proto")
    (folder := top / "src/example").mkdir(parents=True)
    shutil.copy(ROOT / "examples/go/main.go", folder)
    environment = clean_environment(GO111MODULE="off", GOPATH=f"{top}:{DEBIAN_GO}", CGO_ENABLED="0")
    for step in ("generate", "build"):
        subprocess.run(["go", step], cwd=folder, env=environment, check=True)
    return [folder / "example"]


@pytest.fixture(scope="module")
def node():
    need("node")
    if not (ROOT / "examples/node/node_modules").exists():
        pytest.skip("`npm install` has not been run in examples/node")
    return ["node", ROOT / "examples/node/main.js"]


@pytest.fixture(params=["go", "node"])
def example(request, guarded):
    command = request.getfixturevalue(request.param)

    def run(path, token=ADMIN):
        environment = clean_environment(NEUROND_SERVER=guarded.address, NEUROND_TOKEN=token)
        return subprocess.run([*command, path], env=environment, capture_output=True, text=True, timeout=300)

    return run


@pytest.mark.slow
def test_it_uploads_follows_and_classifies(example):
    done = example(PENGUINS)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^epoch \d+: loss \d\.\d{4}$", done.stderr, re.MULTILINE)
    assert re.fullmatch(r"penguins-\w+@1 says Gentoo, with probability (0\.9\d\d|1\.000)\n", done.stdout)


@pytest.mark.slow
def test_it_says_what_went_wrong_in_one_line(example, tmp_path):
    large = tmp_path / "large.csv"
    large.write_bytes(PENGUINS.read_bytes() * 500)  # still being sent when refused
    for path, token, complaint in [
        (large, "", "this server needs a token"),
        (PENGUINS, PREDICT, "has the role predict"),
        (tmp_path / "absent.csv", ADMIN, "no such file"),
        (ROOT / "examples/xor.csv", ADMIN, "there is no column 'species'"),
    ]:
        done = example(path, token)
        assert done.returncode == 1 and not done.stdout
        assert complaint in done.stderr and done.stderr.count("\n") == 1, done.stderr
