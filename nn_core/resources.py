"""How much of the machine this process may use, which a container or a systemd unit may limit."""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")

PROCESS = Path("/proc/self")

_MOST_UNITS = 32  # in a part, so that a thread that loses its core holds the others up only briefly

_most_cores: ContextVar[int | None] = ContextVar("most_cores", default=None)


@contextmanager
def using_cores(most: int | None) -> Iterator[None]:
    """Hold the work that this thread starts to so many cores. None sets no limit."""
    token = _most_cores.set(most)
    try:
        yield
    finally:
        _most_cores.reset(token)


def available_cores() -> int:
    """The process's cores, within any limit from `using_cores`."""
    cores = _process_cores()
    return min(cores, _most_cores.get() or cores)


def _process_cores() -> int:
    """NEUROND_THREADS if set; otherwise the cores that affinity and the CPU quota allow."""
    if asked := os.environ.get("NEUROND_THREADS"):
        return max(1, int(asked))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = _limits("cpu", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas)])


def available_memory() -> int:
    limits = _limits("memory", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *(limit for (limit,) in limits)])


def run_in_parallel(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Each part's result, in order. The caller is helped by whichever cores no other caller uses."""
    waiting = iter(range(len(parts)))  # taking from a range's iterator is atomic

    def take_turns() -> dict[int, Result]:
        return {index: work(parts[index]) for index in waiting}

    pool, size = _helpers(os.getpid())
    threads = min(len(parts), _most_cores.get() or len(parts))
    helpers = [pool.submit(copy_context().run, take_turns) for _ in range(min(size, threads - 1))]
    results = take_turns()
    for helper in helpers:
        if not helper.cancel():
            results |= helper.result()
    return [results[index] for index in range(len(parts))]


def shrinking_parts(count: int, unit: int) -> list[slice]:
    """Cut `count` items into whole units for `run_in_parallel`: few parts, of which the last are short."""
    parts, start, threads = [], 0, 1 + _helpers(os.getpid())[1]
    while start < count:
        units = min(max((count - start) // (2 * threads * unit), 1), _MOST_UNITS)
        parts.append(slice(start, start := start + units * unit))
    return parts


@cache
def _helpers(process: int) -> tuple[ThreadPoolExecutor, int]:
    """One pool for each process, since a forked child has none of its parent's threads."""
    size = _process_cores() - 1
    return ThreadPoolExecutor(max(size, 1), "helper"), size


def _limits(controller: str, *names: str) -> list[list[int]]:
    """The numbers in these files, for each control group that has them and does not say "no limit"."""
    found = (
        [word for name in names for word in _text(group / name).split()] for group in _groups(controller)
    )
    return [list(map(int, words)) for words in found if words and all(map(str.isdecimal, words))]


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits bind it too."""
    own = {}  # by the type of file system. Version 1 has a tree for each controller, and version 2 names none
    for _, controllers, path in (line.split(":", 2) for line in _text(PROCESS / "cgroup").splitlines()):
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for mount in _text(PROCESS / "mountinfo").split("\n"):
        where, _, what = mount.partition(" - ")
        kind, options = what.split(" ")[0], what.split(" ")[-1].split(",")
        if kind in own and (kind == "cgroup2" or controller in options):
            root, mount_point = map(_unescaped, where.split(" ")[3:5])
            # A container is often shown only its own part of the tree.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (Path(mount_point, each) for each in (inner, *inner.parents))


def _unescaped(path: str) -> str:
    """The table of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), path)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
