"""Asking for memory before it is needed."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from askance.kernels.arrays import Bytes
from askance.kernels.compiled import step
from askance.kernels.simd import intrinsic

_LINE = 64


@step
def prefetch(memory: Bytes) -> None:
    for at in range(0, len(memory), _LINE):
        _prefetch_line(memory, at)


@intrinsic
def _prefetch_line(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        # To be written, into the second cache, as data.
        given = [builder.gep(data, [values[1]]), *map(ir.IntType(32), (1, 2, 1))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given
        )
        return context.get_dummy_value()

    return types.void(array, types.intp), build
