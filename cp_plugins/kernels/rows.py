"""The inner loop that all kernels share: a weighted sum of rows, held in vector registers."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_LINE = 64  # bytes in a cache line
_AHEAD = 8  # entries between a row's prefetch and its use
_SPANS = (128, 16, 4, 1)  # columns summed at once, widest first


def _prefetch(builder: Any, address: Any, size: int) -> None:
    byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    start = builder.bitcast(address, byte)
    for offset in range(0, size, _LINE):
        builder.call(function, [builder.gep(start, [word(offset)]), word(0), word(3), word(1)])


@intrinsic
def gather(typing: Any, start: Any, stop: Any, indices: Any, values: Any, h: Any, out: Any) -> Any:
    """``out[:] = Σ values[p] · h[indices[p]]`` over ``start <= p < stop``.

    Written in LLVM IR because Numba would keep the running sum in memory, and cannot prefetch
    the scattered rows of ``h``. All arrays are contiguous, and the three float ones share a type.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kinds = signature.args
        first, last = (context.cast(builder, args[i], kinds[i], types.intp) for i in (0, 1))
        index, value, rows, total = (
            context.make_array(kinds[i])(context, builder, args[i]) for i in (2, 3, 4, 5)
        )
        whole, scalar = first.type, context.get_data_type(kinds[4].dtype)
        size = context.get_abi_sizeof(scalar)
        width = builder.extract_value(rows.shape, 1)
        final = builder.sub(index.nitems, whole(1))

        def row(entry: Any, column: Any) -> Any:
            node = builder.load(builder.gep(index.data, [entry]))
            node = context.cast(builder, node, kinds[2].dtype, types.intp)
            return builder.gep(rows.data, [builder.add(builder.mul(node, width), column)])

        done = whole(0)
        for span in _SPANS:
            vector = ir.VectorType(scalar, span)
            end = builder.sub(width, builder.urem(width, whole(span)))
            running = cgutils.alloca_once(builder, vector)
            with cgutils.for_range_slice(builder, done, end, whole(span)) as (column, _):
                builder.store(vector(None), running)
                with cgutils.for_range_slice(builder, first, last, whole(1)) as (entry, _):
                    if span * size >= _LINE:
                        later = builder.add(entry, whole(_AHEAD))
                        later = builder.select(builder.icmp_signed("<", later, final), later, final)
                        _prefetch(builder, row(later, column), span * size)
                    weight = builder.load(builder.gep(value.data, [entry]))
                    weight = builder.insert_element(vector(None), weight, ir.IntType(32)(0))
                    spread = ir.VectorType(ir.IntType(32), span)([0] * span)
                    weight = builder.shuffle_vector(weight, weight, spread)
                    source = builder.bitcast(row(entry, column), vector.as_pointer())
                    term = builder.fmul(builder.load(source, align=size), weight, flags=["contract"])
                    term = builder.fadd(builder.load(running), term, flags=["contract"])
                    builder.store(term, running)
                target = builder.bitcast(builder.gep(total.data, [column]), vector.as_pointer())
                builder.store(builder.load(running), target, align=size)
            done = end
        return context.get_dummy_value()

    if values.dtype == h.dtype == out.dtype and h.layout == out.layout == "C":
        return numba.void(start, stop, indices, values, h, out), generate
    return None
