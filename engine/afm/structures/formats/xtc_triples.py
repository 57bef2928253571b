"""An XTC atom's x, y and z as one SIMD value of whole numbers in float64, for kernels."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

from engine.running.simd import address, repeat, shuffle

MOST_EXACT_BITS = 48  # of a packed number, in floating point, where multiplying is several times quicker than dividing

_DOUBLES, _FLOATS, _INDEX = ir.VectorType(ir.DoubleType(), 4), ir.VectorType(ir.FloatType(), 4), ir.IntType(32)


class _Triple(types.Type):
    pass


_triple = _Triple("Triple")


@register_model(_Triple)
class _TripleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Triple) -> None:
        super().__init__(manager, kind, _DOUBLES)


def packings(range_y: np.ndarray, range_z: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """A table for `digits`, of numbers that were packed as (x * range_y + y) * range_z + z, less `lows`."""
    table = np.zeros((len(range_y), 3, 4))
    table[:, 0, 0], table[:, 0, 1], table[:, 0, 2] = 1 / range_y * (1 / range_z), 1 / range_z, 1
    table[:, 1, 1], table[:, 1, 2], table[:, 2, :3] = range_y, range_z, lows
    return table


@intrinsic
def digits(_: Any, packed: Any, table: Any, row: Any) -> Any:
    """The three numbers in `packed`, by a row of `packings`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [builder.add(builder.mul(args[2], args[2].type(12)), args[2].type(at)) for at in (0, 4, 8)]
        places = [address(context, builder, table, args[1], start, 4) for start in starts]
        reciprocals, ranges, lows = (builder.load(place, align=1, typ=_DOUBLES) for place in places)
        number = builder.fadd(builder.sitofp(args[0], ir.DoubleType()), ir.DoubleType()(0.5))
        floor = get_or_insert_function(builder.module, ir.FunctionType(_DOUBLES, [_DOUBLES]), "llvm.floor.v4f64")
        quotients = builder.call(floor, [builder.fmul(repeat(builder, number, 4), reciprocals)])
        carried = builder.fmul(shuffle(builder, quotients, quotients, [0, 0, 1, 1]), ranges, flags=("contract",))
        return builder.fadd(builder.fsub(quotients, carried, flags=("contract",)), lows)

    return _triple(types.int64, table, types.intp), emit


@intrinsic
def triple(_: Any, x: Any, y: Any, z: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _DOUBLES(None)
        for lane, number in enumerate(args):
            vector = builder.insert_element(vector, number, _INDEX(lane))
        return vector

    return _triple(types.float64, types.float64, types.float64), emit


@intrinsic
def added(_: Any, first: Any, second: Any) -> Any:
    return _triple(_triple, _triple), lambda context, builder, signature, args: builder.fadd(*args)


@intrinsic
def put(_: Any, out: Any, at: Any, values: Any, unit: Any) -> Any:
    """Write them times `unit` to a contiguous float32 array, as if it were flat."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        scaled = builder.fmul(builder.fptrunc(args[2], _FLOATS), repeat(builder, args[3], 4))
        xyz = shuffle(builder, scaled, scaled, range(3))
        builder.store(xyz, address(context, builder, out, args[0], args[1], 3), align=1)

    return types.none(out, types.intp, _triple, types.float32), emit
