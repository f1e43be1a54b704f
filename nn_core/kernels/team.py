"""Threads that share one network's steps, meeting at barriers."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from nn_core.kernels.jit import inlined, intrinsic
from nn_core.kernels.layout import Indices

_SPINS = 20_000  # some microseconds, after which a waiting thread offers its core to others


class Team(NamedTuple):
    size: int
    rank: int  # thread 0 is the leader, and the only one that updates the run's state
    arrivals: Indices  # shared: a count of arrivals at barriers, from 0; and whether the leader has left


@intrinsic
def _atomic_increment(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "seq_cst")

    return types.int64(counter), emit


@intrinsic
def _read(_: Any, counter: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address = context.make_array(counter)(context, builder, arguments[0]).data
        return builder.load_atomic(address, "acquire", 8)

    return types.int64(counter), emit


@intrinsic
def yield_cpu(_: Any) -> Any:
    def emit(_: Any, builder: Any, *__: Any) -> None:
        signature = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "sched_yield"), [])

    return types.void(), emit


@inlined
def barrier(team: Team) -> bool:
    """Wait until every thread is here. Each then sees all that the others wrote before.

    Returns False if the leader will never come.
    """
    if team.size == 1:
        return True
    everyone = (_atomic_increment(team.arrivals) // team.size + 1) * team.size
    spins = 0
    while _read(team.arrivals) < everyone:
        spins += 1
        if spins > _SPINS:
            yield_cpu()
            if _read(team.arrivals[1:]):
                return False
    return True


@inlined
def share(team: Team, count: int, grain: int) -> tuple[int, int]:
    """This thread's range of `count` items, cut at multiples of `grain`."""
    if team.size == 1:
        return 0, count
    grains = -(-count // grain)
    start, stop = grains * team.rank // team.size, grains * (team.rank + 1) // team.size
    return min(start * grain, count), min(stop * grain, count)
