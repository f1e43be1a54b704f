"""The few operations that Numba cannot express, written as portable LLVM vector code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from nn_core.kernels.bins import BINS
from nn_core.kernels.jit import intrinsic

Pointer: TypeAlias = Any  # float*, which only compiled code ever holds

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
HAS_AVX512 = "+avx512f" in _FEATURES
LANES = 16 if HAS_AVX512 else 8
HAS_BFLOAT16 = "+avx512bf16" in _FEATURES
QUAD = 4
KNOT_SLOTS = 64

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS = types.CPointer(types.float32)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _powers_of_two(largest: int) -> list[int]:
    return [1 << bit for bit in range(largest.bit_length())]


class _Vectors:
    """Emits instructions on vectors of floats."""

    def __init__(self, builder: Any, lanes: int, element: Any = _FLOAT) -> None:
        self.builder, self.lanes = builder, lanes
        self.type = ir.VectorType(element, lanes)

    def _address(self, pointer: Any) -> Any:
        return self.builder.bitcast(pointer, self.type.as_pointer())

    def row(self, pointer: Any, stride: Any, row: int, column: int = 0) -> Any:
        offset = self.builder.add(self.builder.mul(stride, _INT64(row)), _INT64(column))
        return self.builder.gep(pointer, [offset])

    def load(self, pointer: Any, mask: Any = None) -> Any:
        if mask is None:
            return self.builder.load(self._address(pointer), align=4, typ=self.type)
        name = f"llvm.masked.load.v{self.lanes}f32.p0"
        return _call(self.builder, name, self.type, self._address(pointer), _INT32(4), mask, self.type(None))

    def store(self, vector: Any, pointer: Any, mask: Any = None) -> None:
        if mask is None:
            self.builder.store(vector, self._address(pointer), align=4)
        else:
            name = f"llvm.masked.store.v{self.lanes}f32.p0"
            _call(self.builder, name, ir.VoidType(), vector, self._address(pointer), _INT32(4), mask)

    def store_first(self, vectors: dict[Any, Any], count: Any) -> None:
        """Store the first `count` lanes of each vector at its address, in pieces of 1, 2, 4 or more lanes.

        That is quicker than AVX2's masked store on AMD's CPUs.
        """
        builder = self.builder
        whole = cgutils.alloca_once(builder, self.type, size=len(vectors))
        for index, vector in enumerate(vectors.values()):
            builder.store(vector, builder.gep(whole, [_INT64(index)]))
        floats = builder.bitcast(whole, _FLOAT.as_pointer())
        for size in _powers_of_two(self.lanes):
            piece, start = _Vectors(builder, size), builder.and_(count, _INT64(-2 * size))
            with builder.if_then(cgutils.is_true(builder, builder.and_(count, _INT64(size)))):
                for index, pointer in enumerate(vectors):
                    lanes = piece.load(self.row(builder.gep(floats, [start]), _INT64(self.lanes), index))
                    piece.store(lanes, builder.gep(pointer, [start]))

    def shuffle(self, left: Any, right: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_INT32, self.lanes)(picks))

    def splat(self, scalar: Any) -> Any:
        vector = self.builder.insert_element(ir.VectorType(scalar.type, self.lanes)(None), scalar, _INT32(0))
        return self.shuffle(vector, vector, [0] * self.lanes)

    def first(self, count: Any) -> Any:
        """A mask that selects the first `count` lanes."""
        limit = self.splat(self.builder.trunc(count, _INT32))
        return self.builder.icmp_signed("<", limit.type(list(range(self.lanes))), limit)

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        return _call(self.builder, f"llvm.fmuladd.v{self.lanes}f32", self.type, left, right, addend)

    def multiply_add_pairs(self, left: Any, right: Any, addend: Any) -> Any:
        """Each lane of `left` and `right` holds two bfloat16s, whose two products are added."""
        # llvmlite has no bfloat type. LLVM takes this older form with integers, and upgrades it.
        pairs = (self.builder.bitcast(each, ir.VectorType(_INT32, self.lanes)) for each in (left, right))
        return _call(self.builder, "llvm.x86.avx512bf16.dpbf16ps.512", self.type, addend, *pairs)


def _address(context: Any, builder: Any, kind: Any, base: Any, offset: Any) -> Any:
    start = context.make_array(kind)(context, builder, base).data if isinstance(kind, types.Array) else base
    return builder.gep(start, [offset])


def _opaque(builder: Any, value: Any) -> Any:
    """Hide where an integer came from, so that LLVM keeps it in a register and does not derive it anew."""
    return builder.asm(ir.FunctionType(_INT64, [_INT64]), "", "=r,0", [value], side_effect=False)


@contextmanager
def _rolled_loop(builder: Any, count: Any) -> Iterator[Any]:
    """A loop that LLVM must not unroll, which would leave too few registers. Yields its index."""
    with cgutils.for_range(builder, count) as loop:
        yield loop.index
        last_block = builder.block
    hint = builder.module.add_metadata(["llvm.loop.unroll.disable"])
    hints = builder.module.add_metadata([last_block.name, hint])
    hints.operands = (hints, hint)  # a loop's hints must begin with themselves
    last_block.terminator.set_metadata("llvm.loop", hints)


def _prefetch(builder: Any, pointer: Any, bytes_on: Any, *, writing: bool) -> None:
    address = builder.gep(builder.bitcast(pointer, ir.IntType(8).as_pointer()), [bytes_on])
    soon, as_data = _INT32(3), _INT32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(int(writing)), soon, as_data)


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """The address `offset` floats into an array, or past a pointer."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _address(context, builder, base, *arguments)

    return _FLOATS(base, types.int64), emit


@intrinsic
def at_address(_: Any, address: Any) -> Any:
    """The floats at an address in memory."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _FLOAT.as_pointer())

    return _FLOATS(types.int64), emit


@intrinsic
def prefetch(_: Any, base: Any, offset: Any) -> Any:
    """Start fetching an array's element, or the float `offset` past a pointer, into the cache."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _prefetch(builder, _address(context, builder, base, *arguments), _INT64(0), writing=False)

    return types.void(base, types.int64), emit


def _multiply_add(lanes: int) -> Callable[..., None]:
    """Build out = addend + scale * values, on `lanes` floats."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        out, addend, scale, values = arguments
        simd = _Vectors(builder, lanes)
        simd.store(simd.multiply_add(simd.splat(scale), simd.load(values), simd.load(addend)), out)

    def multiply_add(_: Any, out: Any, addend: Any, scale: Any, values: Any) -> Any:
        return types.void(_FLOATS, _FLOATS, types.float32, _FLOATS), emit

    return intrinsic(multiply_add)


quad_multiply_add, line_multiply_add = _multiply_add(QUAD), _multiply_add(4 * QUAD)


@intrinsic
def copy_vector(_: Any, out: Any, source: Any) -> Any:
    """Copy LANES floats."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        vectors = _Vectors(builder, LANES)
        vectors.store(vectors.load(arguments[1]), arguments[0])

    return types.void(_FLOATS, _FLOATS), emit


@intrinsic
def count_at_most(_: Any, knots: Any, value: Any) -> Any:
    """How many of KNOT_SLOTS floats are at most `value`: a search without branches."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        slots = _Vectors(builder, KNOT_SLOTS)
        passed = builder.fcmp_ordered("<=", slots.load(arguments[0]), slots.splat(arguments[1]))
        return builder.ctpop(builder.bitcast(passed, _INT64))

    return types.int64(_FLOATS, types.float32), emit


@intrinsic
def count_edges_at_most(_: Any, edges: Any, offset: Any, value: Any) -> Any:
    """The same, for the BINS doubles that start `offset` into an array."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        slots = _Vectors(builder, BINS, ir.DoubleType())
        own = slots.load(_address(context, builder, edges, *arguments[:2]))
        passed = builder.fcmp_ordered("<=", own, slots.splat(arguments[2]))
        return builder.zext(builder.ctpop(builder.bitcast(passed, ir.IntType(BINS))), _INT64)

    return types.int64(edges, types.int64, types.float64), emit


@intrinsic
def transpose_block(_: Any, out: Any, out_stride: Any, source: Any, source_stride: Any) -> Any:
    """Transpose a (LANES, LANES) block, by swapping the corners of its squares of 2, then of 4, and so on."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        out, out_stride, source, source_stride = arguments
        vectors = _Vectors(builder, LANES)
        rows = [vectors.load(vectors.row(source, source_stride, row)) for row in range(LANES)]
        for size in _powers_of_two(LANES // 2):
            upper = [lane - size + LANES if lane & size else lane for lane in range(LANES)]
            lower = [pick + size for pick in upper]
            rows = [
                vectors.shuffle(rows[i & ~size], rows[i | size], lower if i & size else upper)
                for i in range(LANES)
            ]
        for row, vector in enumerate(rows):
            vectors.store(vector, vectors.row(out, out_stride, row))

    return types.void(_FLOATS, types.int64, _FLOATS, types.int64), emit


def register_tile(
    rows: int,
    vectors: int,
    *,
    masked: bool = False,
    paired: bool = False,
    fetches: bool = False,
    lanes: int = LANES,
) -> Callable[..., None]:
    """Build out = start + left @ right for one (rows, vectors * lanes) tile, summed in registers.

    Each of the four is a `Matrix`, and only `left` may be transposed. A masked tile is one vector wide and
    touches only `columns` of its lanes. A paired one reads two bfloat16s in each float of its operands.
    One that `fetches` also readies memory for writing: from `ahead` on, `pace` bytes for each step in depth.
    """

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        out, start, left, right = (cgutils.unpack_tuple(builder, matrix) for matrix in arguments[:4])
        depth, columns, *fetching = arguments[4:]
        simd = _Vectors(builder, lanes)
        multiply_add = simd.multiply_add_pairs if paired else simd.multiply_add
        mask = simd.first(columns) if masked else None
        offsets = range(0, vectors * lanes, lanes)
        sums = {cell: cgutils.alloca_once(builder, simd.type) for cell in product(range(rows), offsets)}
        for total in sums.values():
            builder.store(simd.type(None), total)
        with builder.if_then(builder.icmp_signed(">=", start[1], _INT64(0))):
            for cell, total in sums.items():
                builder.store(simd.load(simd.row(start[0], start[1], *cell), mask), total)
        starts = [_INT64(0), *(_opaque(builder, builder.mul(left[1], _INT64(row))) for row in range(1, rows))]
        with _rolled_loop(builder, depth) as step:
            lefts = builder.gep(left[0], [builder.mul(step, left[2])])
            rights = builder.gep(right[0], [builder.mul(step, right[1])])
            if fetching:
                ahead, pace = fetching
                _prefetch(builder, ahead, builder.mul(step, pace), writing=True)
            others = {column: simd.load(builder.gep(rights, [_INT64(column)]), mask) for column in offsets}
            for (row, column), total in sums.items():  # LLVM merges the repeated loads
                factor = simd.splat(builder.load(builder.gep(lefts, [starts[row]])))
                builder.store(multiply_add(factor, others[column], builder.load(total)), total)
        places = {simd.row(out[0], out[1], *cell): builder.load(total) for cell, total in sums.items()}
        if masked and not HAS_AVX512:
            simd.store_first(places, columns)
        else:
            for place, total in places.items():
                simd.store(total, place, mask)

    def tile(_: Any, out: Any, start: Any, left: Any, right: Any, depth: Any, columns: Any) -> Any:
        return types.void(out, start, left, right, types.int64, types.int64), emit

    def fetching_tile(
        _: Any, out: Any, start: Any, left: Any, right: Any, depth: Any, columns: Any, ahead: Any, pace: Any
    ) -> Any:
        return types.void(out, start, left, right, types.int64, types.int64, _FLOATS, types.int64), emit

    return intrinsic(fetching_tile if fetches else tile)
