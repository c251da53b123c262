"""The inner loops that all kernels share: weighted sums of rows, held in vector registers.

They are written in LLVM IR because Numba would keep the running sum in memory, and cannot
prefetch. All arrays are contiguous, and the float ones share a type. Nothing checks bounds.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic  # callers do not pass the typing context, which its stub expects

LANES = 16
"""Columns in a tile."""
_LINE = 64  # bytes in a cache line
_AHEAD = 48  # entries between a row's prefetch and its use
_SPANS = (128, 16, 4, 1)  # columns that ``gather`` sums at once, widest first
_WORD = ir.IntType(32)


class _Emitter:
    """Writes the body of an intrinsic. ``args`` holds its arrays, numbers and indices."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.args = context, builder, []
        for kind, arg in zip(signature.args, args, strict=True):
            if isinstance(kind, types.Array):
                arg = context.make_array(kind)(context, builder, arg)
            elif isinstance(kind, types.Integer):
                arg = context.cast(builder, arg, kind, types.intp)
            self.args.append(arg)
        self.whole = context.get_value_type(types.intp)

    def loop(self, start: Any, stop: Any, stride: int = 1) -> Any:
        return cgutils.for_range_slice(self.builder, start, stop, self.whole(stride))

    def at(self, array: Any, *offsets: Any) -> Any:
        address = array.data
        for offset in offsets:
            address = self.builder.gep(address, [offset])
        return address

    def row_start(self, indices: Any, entry: Any, width: Any) -> Any:
        node = self.builder.load(self.at(indices, entry))
        return self.builder.mul(self.builder.zext(node, self.whole), width)

    def load(self, address: Any, vector: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, vector.as_pointer()), align=4)

    def store(self, value: Any, address: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=4)

    def times(self, scalar: Any, value: Any) -> Any:
        first = self.builder.insert_element(value.type(None), scalar, _WORD(0))
        count = value.type.count
        spread = self.builder.shuffle_vector(first, first, ir.VectorType(_WORD, count)([0] * count))
        return self.builder.fmul(spread, value, flags=["contract"])

    def accumulate(self, running: Any, term: Any) -> None:
        total = self.builder.fadd(self.builder.load(running), term, flags=["contract"])
        self.builder.store(total, running)

    def prefetch(self, address: Any, size: int, level: int) -> None:
        """Load into the cache of this level. The second can wait for more lines at once."""
        builder, byte = self.builder, ir.IntType(8).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [byte, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for offset in range(0, size, _LINE):
            line = builder.gep(builder.bitcast(address, byte), [_WORD(offset)])
            builder.call(function, [line, _WORD(0), _WORD(4 - level), _WORD(1)])


def _alike(*arrays: Any) -> bool:
    return all(array.dtype == arrays[0].dtype and array.layout == "C" for array in arrays)


@intrinsic
def gather(typing: Any, start: Any, stop: Any, indices: Any, values: Any, h: Any, out: Any) -> Any:
    """``out[:] = Σ values[p] · h[indices[p]]`` over ``start <= p < stop``, for any width."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = _Emitter(context, builder, signature, args)
        first, last, index, value, rows, total = emit.args
        scalar = context.get_data_type(h.dtype)
        width, done = builder.extract_value(rows.shape, 1), emit.whole(0)
        final = builder.sub(index.nitems, emit.whole(1))
        for span in _SPANS:
            vector, size = ir.VectorType(scalar, span), span * context.get_abi_sizeof(scalar)
            end = builder.sub(width, builder.urem(width, emit.whole(span)))
            running = cgutils.alloca_once(builder, vector)
            with emit.loop(done, end, span) as (column, _):
                builder.store(vector(None), running)
                with emit.loop(first, last) as (entry, _):
                    if size >= _LINE:
                        later = builder.add(entry, emit.whole(_AHEAD))
                        later = builder.select(builder.icmp_signed("<", later, final), later, final)
                        coming = emit.at(rows, emit.row_start(index, later, width), column)
                        emit.prefetch(coming, size, level=2)
                    row = emit.at(rows, emit.row_start(index, entry, width), column)
                    weight = builder.load(emit.at(value, entry))
                    emit.accumulate(running, emit.times(weight, emit.load(row, vector)))
                emit.store(builder.load(running), emit.at(total, column))
            done = end
        return context.get_dummy_value()

    matches = _alike(values, h, out)
    return (numba.void(start, stop, indices, values, h, out), generate) if matches else None


@intrinsic
def gather_tile(
    typing: Any,
    start: Any,
    stop: Any,
    indices: Any,
    values: Any,
    h: Any,
    weight: Any,
    x: Any,
    j: Any,
    out: Any,
    i: Any,
) -> Any:
    """``out[i] = weight · x[j] + Σ values[p] · h[indices[p]]``, on tiles of ``LANES`` columns."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = _Emitter(context, builder, signature, args)
        first, last, index, value, rows, factor, base, base_row, total, row = emit.args
        vector, width = ir.VectorType(context.get_data_type(h.dtype), LANES), emit.whole(LANES)
        own = emit.load(emit.at(base, builder.mul(base_row, width)), vector)
        running = cgutils.alloca_once_value(builder, emit.times(factor, own))
        with emit.loop(first, last) as (entry, _):
            other = emit.load(emit.at(rows, emit.row_start(index, entry, width)), vector)
            emit.accumulate(running, emit.times(builder.load(emit.at(value, entry)), other))
        emit.store(builder.load(running), emit.at(total, builder.mul(row, width)))
        return context.get_dummy_value()

    signature = numba.void(start, stop, indices, values, h, h.dtype, x, j, out, i)
    return (signature, generate) if _alike(values, h, x, out) else None


@intrinsic
def expect(typing: Any, matrix: Any, row: Any) -> Any:
    """Start loading the row that a sweep will reach soon. A row past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = _Emitter(context, builder, signature, args)
        array, index = emit.args
        offset = builder.mul(
            builder.add(index, emit.whole(4)), builder.extract_value(array.shape, 1)
        )
        emit.prefetch(emit.at(array, offset), 8 * _LINE, level=1)
        return context.get_dummy_value()

    return numba.void(matrix, row), generate


@intrinsic
def expect_tile(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The same for one tile's part of a row. The hardware does not foresee so wide a stride."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = _Emitter(context, builder, signature, args)
        array, index, first = emit.args
        later = builder.add(index, emit.whole(_AHEAD))
        offset = builder.mul(later, builder.extract_value(array.shape, 1))
        emit.prefetch(emit.at(array, offset, first), _LINE, level=1)
        return context.get_dummy_value()

    return numba.void(matrix, row, column), generate
