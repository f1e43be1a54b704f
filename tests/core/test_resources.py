"""Limits from control groups, with files laid out as Linux lays them out."""

import os

import pytest

from nn_core import resources as machine

MIB = 1 << 20
UNIT = "system.slice/neurond.service"


@pytest.fixture
def limits(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 1 << 18}.get)
    monkeypatch.delenv("NEUROND_THREADS", raising=False)

    def limits(membership, mounts, files):
        """Returns cores and MiB. A mount is its root, its folder, its type and its options."""
        table = [
            f"36 27 0:32 {root} {tmp_path}/{folder} rw shared:9 - {kind} {kind} {options}\n"
            for root, folder, kind, options in [("/", "", "ext4", "rw"), *mounts]
        ]
        for name, text in (files | {"cgroup": membership, "mountinfo": "".join(table)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}".rstrip() + "\n")
        return machine.available_cores(), machine.available_memory() // MIB

    return limits


def test_version_2_takes_the_tightest_of_a_unit_and_its_slices(limits):
    files = {
        f"fs/{UNIT}/cpu.max": "250000 100000",
        f"fs/{UNIT}/memory.max": 500 * MIB,
        "fs/system.slice/cpu.max": "max 100000",
        "fs/system.slice/memory.max": 300 * MIB,
        "fs/system.slice/other.service/cpu.max": "1000 100000",
    }
    assert limits(f"0::/{UNIT}", [("/", "fs", "cgroup2", "rw")], files) == (3, 300)


def test_version_1_follows_each_controllers_own_tree(limits):
    membership = f"5:cpuset:/\n4:memory:/{UNIT}\n3:cpu,cpuacct:/batch/job\n0::/{UNIT}"
    mounts = [
        ("/", "cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
        ("/", "memory", "cgroup", "rw,memory"),
        ("/", "unified", "cgroup2", "rw"),
    ]
    files = {
        "cpu,cpuacct/batch/job/cpu.cfs_quota_us": -1,
        "cpu,cpuacct/batch/job/cpu.cfs_period_us": 100_000,
        "cpu,cpuacct/batch/cpu.cfs_quota_us": 100_000,
        "cpu,cpuacct/batch/cpu.cfs_period_us": 50_000,
        f"memory/{UNIT}/memory.limit_in_bytes": 200 * MIB,
        "memory/memory.limit_in_bytes": 2**63 - 4096,
    }
    assert limits(membership, mounts, files) == (2, 200)


@pytest.mark.parametrize(
    ("own", "root", "mib"),
    [("/", "/", 400), ("/a\\x2db/inner", "/a\\134x2db", 100), ("/elsewhere", "/docker/1", 400)],
)
def test_a_container_sees_only_its_part_of_the_tree(limits, own, root, mib):
    files = {"fs/cpu.max": "50000 100000", "fs/memory.max": 400 * MIB, "fs/inner/memory.max": 100 * MIB}
    assert limits(f"0::{own}", [(root, "fs", "cgroup2", "rw")], files) == (1, mib)


def test_with_no_control_groups_the_whole_machine_is_available(limits):
    assert (machine.available_cores(), machine.available_memory()) == (64, 1024 * MIB)
    assert limits("0::/", [("/", "fs", "cgroup2", "rw")], {"fs/memory.max": "max"}) == (64, 1024)
