"""A numba type for WIDTH doubles that one instruction treats side by side.

numba's own vectoriser needs long inner loops; ours run over two random effects or four columns. So kernels keep
such loops outside, and hold one value of WIDTH blocks in a vector. LLVM maps it to whatever the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_FLAGS = ("contract",)
_intrinsic: Callable[..., Callable[..., Any]] = intrinsic  # kernels call these without the first argument


def lane_zeros(rows: int, columns: int) -> np.ndarray:
    """Rows × columns × WIDTH, starting on a cache line."""
    size = rows * columns * WIDTH
    memory = np.zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(rows, columns, WIDTH)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def _vector(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _indices([0] * WIDTH))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    slot = builder.add(builder.mul(arguments[1], builder.extract_value(array.shape, 1)), arguments[2])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [slot], inbounds=True)


@_intrinsic
def at(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column, :]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(array, types.intp, types.intp), build


@_intrinsic
def put(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column, :] = value"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, _LANES), build


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    return _LANES(types.float64), lambda context, builder, signature, arguments: _vector(builder, arguments[0])


@_intrinsic
def sqrt(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), arguments)

    return _LANES(_LANES), build


@_intrinsic
def total(_: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            halves = (builder.shuffle_vector(vector, vector, _indices(range(i, i + half))) for i in (0, half))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(_LANES), build


def _define(operators: tuple[Any, Any], instruction: str) -> None:
    pairs = ((_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_vector(builder, value) for value in arguments), flags=_FLAGS)

    for symbol in operators:
        type_callable(symbol)(lambda _: lambda left, right: _LANES if (left, right) in pairs else None)
        for pair in pairs:
            lower_builtin(symbol, *pair)(build)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")
