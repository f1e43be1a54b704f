"""Shares `job_memory_mib` among the jobs that run from one home folder, whichever processes run them.

Each job has an empty file named TICKET-HELD-WANTED, the last two in MiB, and keeps it locked. The system
drops a dead process's locks, so a file that can be locked is stale. Names need no room on a full disk.

A job may have what fits beside all that is held, and all that jobs with earlier tickets want, so none
starves. Only the first in line may wait while it holds memory, so none deadlocks.
"""

import fcntl
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from neurond_server.common.limits import LIMITS, MIB
from neurond_server.common.memory import release_unused

_POLL_SECONDS = 0.1
_SMALL_JOB_MIB = 16  # giving back no more than this would take a good part of its job's time


class CrowdedOutError(MemoryError):
    """An earlier job needs the memory. This one must free its data, call `await_turn`, and begin again."""


class _Entry(NamedTuple):
    ticket: int
    held: int
    wanted: int

    @property
    def name(self) -> str:
        return "-".join(map(str, self))


class Reservation:
    """One job's share of the memory.

    `waiting` makes a context manager from a remark for the user. It is entered for each wait.
    """

    def __init__(self, home: Path, waiting: Callable[[str], AbstractContextManager[None]]) -> None:
        self._folder, self._waiting = home / "reservations", waiting
        self.peak_mib = 0

    def __enter__(self) -> Self:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        with self._locked_entries() as entries:
            self._entry = _Entry(max((each.ticket for each in entries), default=0) + 1, 0, 0)
            self._file = os.open(self._folder / self._entry.name, os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._file, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            with self._locked_entries():
                (self._folder / self._entry.name).unlink()
        finally:
            os.close(self._file)

    def grow_to(self, size: int) -> None:
        """Hold at least `size` bytes."""
        if size > self._entry.held * MIB:
            self.resize(size)

    def resize(self, size: int) -> None:
        """Hold `size` bytes. The caller has checked that they are within the limit."""
        self.peak_mib = max(self.peak_mib, wanted := math.ceil(size / MIB))
        if others := self._ask(self._entry.held, wanted):
            if min(others).ticket < self._entry.ticket:
                raise CrowdedOutError
            self._wait(self._entry.held)

    def try_grow_to(self, size: int) -> bool:
        """Hold at least `size` bytes if they are free now, and return whether it does."""
        held, wanted = self._entry.held, math.ceil(size / MIB)
        if wanted <= held:
            return True
        if wanted > LIMITS.job_memory_mib or self._ask(held, wanted):
            self._ask(held, held)  # withdraws the request, which later jobs would leave room for
            return False
        self.peak_mib = max(self.peak_mib, wanted)
        return True

    def give_back(self) -> None:
        """Return to the system the memory that the job has freed."""
        if self.peak_mib > _SMALL_JOB_MIB:
            release_unused()

    def await_turn(self) -> None:
        """Give up what is held, keep the place in line, and wait for what was last asked."""
        self._wait(0)

    def _wait(self, held: int) -> None:
        if not self._ask(held, wanted := self._entry.wanted):
            return
        with self._waiting(
            f"Waiting for other jobs to free memory: this one needs {wanted:,} MiB or more, "
            f"and together they may use job_memory_mib={LIMITS.job_memory_mib}."
        ):
            while self._ask(held, wanted):
                time.sleep(_POLL_SECONDS)

    def _ask(self, held: int, wanted: int) -> list[_Entry]:
        """Take `wanted` if it fits. If not, record the wish and return the other jobs."""
        ticket = self._entry.ticket
        with self._locked_entries() as entries:
            others = [each for each in entries if each.ticket != ticket]
            taken = sum(each.wanted if each.ticket < ticket else each.held for each in others)
            fits = wanted <= held or not taken or taken + wanted <= LIMITS.job_memory_mib
            entry = _Entry(ticket, wanted if fits else held, wanted)
            (self._folder / self._entry.name).rename(self._folder / entry.name)
            self._entry = entry
        return [] if fits else others

    @contextmanager
    def _locked_entries(self) -> Iterator[list[_Entry]]:
        """The entries of the running jobs, locked against change until the block ends."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            paths = [path for path in self._folder.glob("[0-9]*-*-*[0-9]") if not _remove_if_stale(path)]
            yield [_Entry(*map(int, path.name.split("-"))) for path in paths]
        finally:
            os.close(folder)


def _remove_if_stale(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        path.unlink()
        return True
