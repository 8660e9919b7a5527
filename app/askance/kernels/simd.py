"""Vectors of 64 bytes as values inside kernels.

They are LLVM's portable vectors: one register with AVX-512, two with AVX2, four with NEON.
Arrays must be C-contiguous and are indexed flat. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

VECTOR_BYTES = 64

intrinsic: Callable[[Any], Any] = numba.extending.intrinsic


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [values[1]]), pointer)


def _call(builder: Any, name: str, returns: Any, *values: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values)


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _splat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, ir.IntType(32)(0)), [0] * lanes)


def _first_lanes(builder: Any, vector: Vector, count: Any) -> Any:
    numbers = ir.Constant(ir.VectorType(count.type, vector.lanes), list(range(vector.lanes)))
    return builder.icmp_signed("<", numbers, _splat(builder, count, vector.lanes))


def _shuffle(builder: Any, value: Any, lanes: list[int]) -> Any:
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(value, value, indices)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def load_some(_: Any, array: Any, index: Any, count: Any) -> Any:
    """The first `count` lanes, or all if it is more, and zeros. Nothing beyond them is read."""
    vector = Vector(array.dtype)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, mask = context.get_value_type(vector), _first_lanes(builder, vector, values[2])
        address = _address(context, builder, signature, values)
        name = f"masked.load.{_suffix(kind)}.p0"
        return _call(builder, name, kind, address, ir.IntType(32)(1), mask, kind(None))

    return vector(array, types.intp, types.intp), build


@intrinsic
def many_registers(_: Any) -> Any:
    """Whether the processor holds 32 vectors at once, and not 8. It is a constant."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.bool_t("+avx512f" in context.codegen().magic_tuple()[2])

    return types.boolean(), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, Vector(array.dtype)), build


@intrinsic
def store_some(_: Any, array: Any, index: Any, count: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        name = f"masked.store.{_suffix(values[3].type)}.p0"
        mask = _first_lanes(builder, vector, values[2])
        _call(builder, name, ir.VoidType(), values[3], address, ir.IntType(32)(1), mask)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.intp, Vector(array.dtype)), build


@intrinsic
def stack_array(_: Any, item: Any, count: Any) -> Any:
    """Room for a constant `count` of values like `item`, until the caller returns."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind, length = types.Array(item, 1, "C"), count.literal_value

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, context.get_data_type(item), length)
        # Once LLVM knows that nothing overlaps this, it turns loops over it into slow gathers.
        data = builder.asm(ir.FunctionType(data.type, [data.type]), "", "=r,0", [data], True)
        size = context.get_constant(types.intp, item.bitwidth // 8)
        context.populate_array(
            array, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None
        )
        return array._getvalue()

    return kind(item, count), build


@intrinsic
def splat(_: Any, scalar: Any) -> Any:
    """Every lane holds `scalar`."""
    vector = Vector(scalar)
    return vector(scalar), lambda _, builder, __, values: _splat(builder, values[0], vector.lanes)


@intrinsic
def as_bytes(_: Any, vector: Any) -> Any:
    """The same bits, as signed bytes."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return Vector(types.int8)(vector), build


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"fmuladd.{_suffix(values[0].type)}", values[0].type, *values)

    return left(left, left, left), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), build


@intrinsic
def choose(_: Any, condition: Any, if_so: Any, if_not: Any) -> Any:
    """A choice that no processor could guess. LLVM would turn a plain one into a branch."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.unliteral(if_so)
    return kind(types.boolean, kind, kind), build


@intrinsic
def replace_where_above(_: Any, current: Any, old: Any, new: Any, values: Any, limit: Any) -> Any:
    """Signed integer lanes: `new` where `current == old` and `values > limit`, else `current`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        here = builder.icmp_signed("==", given[0], given[1])
        above = builder.icmp_signed(">", given[3], given[4])
        return builder.select(builder.and_(here, above), given[2], given[0])

    return current(*[current] * 5), build


@intrinsic
def power_of_two(_: Any, biased: Any) -> Any:
    """Move each float64 lane's low mantissa bits into its exponent."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), biased.lanes)
        shift = ir.Constant(integers, [52] * biased.lanes)
        shifted = builder.shl(builder.bitcast(values[0], integers), shift)
        return builder.bitcast(shifted, values[0].type)

    return biased(biased), build


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda context, builder, _, values: operation(builder, *values)

    return intrinsic(typed)


def _overload(symbol: Any, operation: Callable[[Any, Any, Any], Any]) -> None:
    implementation = _lanewise(operation)

    def pick(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if isinstance(left, Vector):
            return lambda left, right: implementation(left, right)
        return None

    overload(symbol)(pick)


def _folding(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """Reduce the lanes to a scalar, half onto half."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, list(range(half)))
            value = operation(builder, low, _shuffle(builder, value, list(range(half, 2 * half))))
        return builder.extract_element(value, ir.IntType(32)(0))

    def typed(_: Any, vector: Any) -> Any:
        return vector.dtype(vector), build

    return intrinsic(typed)


def _choosing(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _comparing(comparison: Callable[[Any, Any, Any], Any]) -> Any:
    """Compare two vectors, giving one bit per lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(comparison(builder, *values), ir.IntType(values[0].type.count))
        return builder.zext(mask, ir.IntType(64))

    def typed(_: Any, left: Any, right: Any) -> Any:
        return types.int64(left, left), build

    return intrinsic(typed)


# For floats, where a NaN counts as not above; and for integers.
bits_not_above = _comparing(lambda builder, a, b: builder.fcmp_unordered("<=", a, b))
bits_equal = _comparing(lambda builder, a, b: builder.icmp_unsigned("==", a, b))
minimum, lowest = _lanewise(_choosing("<")), _folding(_choosing("<"))
maximum, highest = _lanewise(_choosing(">")), _folding(_choosing(">"))
total = _folding(ir.IRBuilder.fadd)
_overload(operator.add, ir.IRBuilder.fadd)
_overload(operator.sub, ir.IRBuilder.fsub)
_overload(operator.mul, ir.IRBuilder.fmul)
