"""Whatever has happened to the cache of machine code, a kernel runs and is right."""

import os
import resource
import tempfile

import numpy as np
import pytest

from nn_core.api import warm_up
from nn_core.kernels import cache
from nn_core.kernels.jit import entry_point, is_cached


def double(x):
    return 2 * x


def is_loaded():
    """Runs the kernel as a new process would, and says whether it was spared compiling."""
    cache._folder.cache_clear()
    kernel = entry_point(double)
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield tmp_path / "cache"
    cache._folder.cache_clear()


@pytest.fixture
def file(root):
    assert not is_loaded() and is_loaded()
    (file,) = root.glob("*/*")
    return file


def test_the_engine_is_cached():
    warm_up()
    assert is_cached()


def test_each_signature_has_its_own_code(file):
    assert entry_point(double)(0.25) == 0.5 and is_loaded()


def test_a_damaged_file_is_compiled_again_and_mended(file):
    whole = file.read_bytes()
    damaged = [b"", whole[:10], whole[:-1], bytes(len(whole))]
    for at in np.random.default_rng(0).integers(len(whole), size=4):
        damaged.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in damaged:
        file.write_bytes(content)
        assert not is_loaded() and is_loaded()


@pytest.mark.parametrize("part", ["file", "folder"])
@pytest.mark.parametrize("opening", ["group", "everyone", "owner"])
def test_what_another_account_can_write_is_not_loaded(file, part, opening):
    path = file if part == "file" else file.parent
    if opening != "owner":
        path.chmod(0o770 if opening == "group" else 0o707)
    elif os.geteuid() == 0:
        os.chown(path, 65534, -1)
    else:
        pytest.skip("only root can give a file away")
    assert not cache.holds(f"{__name__}.double")
    assert not is_loaded() and is_loaded()


def test_with_no_writable_home_the_temporary_folder_serves(root):
    root.touch()  # not even root can make a folder in a file
    assert not is_loaded() and is_loaded()


def test_with_nowhere_to_write_each_process_compiles(root, monkeypatch):
    root.touch()
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    assert not is_loaded() and not is_loaded() and not is_cached()


def test_a_write_that_finds_no_room_leaves_nothing_behind(root):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert not is_loaded()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(root.glob("*/*"))
