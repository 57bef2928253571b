"""SIMD for Numba: `WIDTH` float32 values that a kernel computes on at once.

Numba vectorises plain loops, but not ones that filter a list or keep a tile of pixels in registers. `Vector` is LLVM's
own vector type, which LLVM turns into whatever the processor has: one register of AVX-512 or AVX2, or two of NEON or
SSE. Inside a kernel, `+ - * abs() min() max()`, `math.floor` and `math.sqrt` work lane by lane, numbers mix in
freely, and comparisons give a `Mask`, which combines by `&` and `|`.

Loads and stores index a contiguous array as if it were flat and, like the rest of Numba, check no bounds.
Numba's cache watches only a kernel's own file: after changing this one, or any helper that a kernel imports, delete
the kernel's `__pycache__`.
"""

import math
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function, global_constant
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")

WIDTH = 16 if "+avx512f" in _FEATURES else 8
TILE = 4  # the lanes as pixels: rows of this length...
TILE_ROWS = WIDTH // TILE  # ...and this many of them

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)
_SUFFIX = f"v{WIDTH}f32"
_INDEX = ir.IntType(32)
_FUSE = ("contract",)  # allows fused multiply-add and nothing else, so that NaN still fails every comparison

Vector = Any  # for annotations


class _Vector(types.Type):
    pass


_vector, _mask = _Vector("Vector"), _Vector("Mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _vector else _FLAGS)


def _call(builder: Any, name: str, result: ir.Type, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    function = get_or_insert_function(builder.module, ir.FunctionType(result, [arg.type for arg in args]), name)
    return builder.call(function, args, fastmath=flags)


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))


def _joined(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def repeat(builder: Any, number: Any, count: int = WIDTH) -> Any:
    one = builder.insert_element(ir.VectorType(number.type, count)(ir.Undefined), number, _INDEX(0))
    return shuffle(builder, one, one, [0] * count)


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        arg if isinstance(kind, _Vector) else repeat(builder, context.cast(builder, arg, kind, types.float32))
        for kind, arg in zip(signature.args, args, strict=True)
    ]


def _define(function: Any, emit: Callable[..., Any], result: _Vector, *forms: tuple[Any, ...]) -> None:
    """Teach Numba `function` for these argument types, without the cost of compiling an overload."""

    def typer(a: Any, b: Any = None, c: Any = None) -> _Vector | None:
        given = [types.Number if isinstance(kind, types.Number) else kind for kind in (a, b, c) if kind is not None]
        return result if tuple(given) in forms else None

    typers = {1: lambda a: typer(a), 2: lambda a, b: typer(a, b), 3: lambda a, b, c: typer(a, b, c)}
    type_callable(function)(lambda context: typers[len(forms[0])])
    for form in forms:
        lower_builtin(function, *form)(
            lambda context, builder, signature, args: emit(builder, *_as_vectors(context, builder, signature, args))
        )


def where(condition: Any, a: Vector, b: Vector) -> Vector:
    """`a` in the lanes where `condition` holds, and `b` in the others."""
    return a if condition else b


def spread(number: float) -> Vector:
    """One number in every lane."""
    return number


def product(a: Vector, b: Vector) -> Vector:
    """`a * b`, rounded before it is used: never fused with an addition."""
    return a * b


def fused(a: Vector, b: Vector, c: Vector) -> Vector:
    """`a * b + c`, rounded once wherever the processor can."""
    return a * b + c


_PAIRS = (_vector, _vector), (_vector, types.Number), (types.Number, _vector)
_define(operator.add, lambda code, a, b: code.fadd(a, b, flags=_FUSE), _vector, *_PAIRS)
_define(operator.sub, lambda code, a, b: code.fsub(a, b, flags=_FUSE), _vector, *_PAIRS)
_define(operator.mul, lambda code, a, b: code.fmul(a, b, flags=_FUSE), _vector, *_PAIRS)
_define(product, lambda code, a, b: code.fmul(a, b), _vector, *_PAIRS)
_define(fused, lambda code, *abc: _call(code, f"llvm.fmuladd.{_SUFFIX}", _FLOATS, *abc), _vector, (*_PAIRS[1], _vector))
_define(max, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b), _vector, *_PAIRS)
_define(min, lambda code, a, b: code.select(code.fcmp_ordered("<", a, b), a, b), _vector, *_PAIRS)
_define(abs, lambda code, a: _call(code, f"llvm.fabs.{_SUFFIX}", _FLOATS, a), _vector, (_vector,))
_define(math.floor, lambda code, a: _call(code, f"llvm.floor.{_SUFFIX}", _FLOATS, a), _vector, (_vector,))
_define(math.sqrt, lambda code, a: _call(code, f"llvm.sqrt.{_SUFFIX}", _FLOATS, a), _vector, (_vector,))
_define(operator.lt, lambda code, a, b: code.fcmp_ordered("<", a, b), _mask, *_PAIRS)
_define(operator.gt, lambda code, a, b: code.fcmp_ordered(">", a, b), _mask, *_PAIRS)
_define(operator.ge, lambda code, a, b: code.fcmp_ordered(">=", a, b), _mask, *_PAIRS)
_define(operator.and_, lambda code, a, b: code.and_(a, b), _mask, (_mask, _mask))
_define(operator.or_, lambda code, a, b: code.or_(a, b), _mask, (_mask, _mask))
_define(where, lambda code, mask, a, b: code.select(mask, a, b), _vector, *[(_mask, *pair) for pair in _PAIRS])
_define(spread, lambda code, a: a, _vector, (types.Number,))


def _also_for_numbers(function: Callable[..., Any]) -> None:
    """Let a formula written for lanes run on one number at a time, as it does on a GPU."""

    @wraps(function)
    def choose(*kinds: Any) -> Any:
        return None if isinstance(kinds[0], _Vector) else function

    overload(function)(choose)


_also_for_numbers(where)
_also_for_numbers(product)
_also_for_numbers(fused)


def address(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int = WIDTH) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


def _load(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int = WIDTH) -> Any:
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.load(address(context, builder, kind, array, at, count), align=1, typ=vector)


def _holds_float32(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes from `at` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _load(context, builder, array, *args)

    return (_vector(array, types.intp), emit) if _holds_float32(array) else None


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """Write the lanes from `at` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, args[0], args[1]), align=1)

    return (types.none(array, types.intp, _vector), emit) if _holds_float32(array) else None


@intrinsic
def load_tile(_: Any, array: Any, at: Any, stride: Any) -> Any:
    """Rows of four values, `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        starts = [builder.add(args[1], builder.mul(args[2], args[2].type(row))) for row in range(TILE_ROWS)]
        rows = [_load(context, builder, array, args[0], start, TILE) for start in starts]
        return _joined(builder, rows)

    return (_vector(array, types.intp, types.intp), emit) if _holds_float32(array) else None


@intrinsic
def store_tile(_: Any, array: Any, at: Any, stride: Any, values: Any) -> Any:
    """Write rows of four values, `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for row in range(TILE_ROWS):
            start = builder.add(args[1], builder.mul(args[2], args[2].type(row)))
            part = shuffle(builder, args[3], args[3], range(TILE * row, TILE * (row + 1)))
            builder.store(part, address(context, builder, array, args[0], start, TILE), align=1)

    return (types.none(array, types.intp, types.intp, _vector), emit) if _holds_float32(array) else None


@intrinsic
def load_fours(_: Any, table: Any, at: Any, stride: Any, rows: Any, cols: Any) -> Any:
    """Four vectors: for each lane, the four values from `at + row * stride + col` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        row, col = (builder.fptosi(each, ir.VectorType(_INDEX, WIDTH)) for each in args[3:])
        places = builder.add(builder.mul(row, repeat(builder, builder.trunc(args[2], _INDEX))), col)
        starts = [builder.sext(builder.extract_element(places, _INDEX(lane)), args[1].type) for lane in range(WIDTH)]
        loaded = [_load(context, builder, table, args[0], builder.add(args[1], start), 4) for start in starts]
        columns = [_joined(builder, loaded[row::4]) for row in range(4)]
        # Transposed four by four: shuffles that stay within four lanes are the cheap ones.
        low = [four + lane for four in range(0, WIDTH, 4) for lane in (0, WIDTH, 1, WIDTH + 1)]
        for _ in range(2):
            pairs = (columns[0], columns[2]), (columns[1], columns[3])
            columns = [shuffle(builder, *pair, [lane + half for lane in low]) for pair in pairs for half in (0, 2)]
        return context.make_tuple(builder, signature.return_type, columns)

    signature = types.UniTuple(_vector, 4)(table, types.intp, types.intp, _vector, _vector)
    return (signature, emit) if _holds_float32(table) else None


@intrinsic
def load_axis(_: Any, array: Any, at: Any, axis: Any, origin: Any) -> Any:
    """One coordinate of the (x, y, z) points from `at` on, less `origin`, and only then rounded to float32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        points = _load(context, builder, array, args[0], args[1], 3 * WIDTH)
        chosen = shuffle(builder, points, points, range(axis.literal_value, 3 * WIDTH, 3))
        shifted = builder.fsub(chosen, repeat(builder, args[3]))
        return shifted if array.dtype == types.float32 else builder.fptrunc(shifted, _FLOATS)

    usable = isinstance(axis, types.IntegerLiteral) and isinstance(array.dtype, types.Float) and array.layout == "C"
    return (_vector(array, types.intp, axis, array.dtype), emit) if usable else None


def _packing_order(builder: Any, mask: Any) -> Any:
    """The numbers of the lanes where a mask of eight holds, looked up in a table of all 256 masks."""
    eight = ir.VectorType(ir.IntType(8), 8)
    if (table := builder.module.globals.get("packing_orders")) is None:
        orders = bytearray(lane for bits in range(256) for lane in sorted(range(8), key=lambda n: ~bits >> n & 1))
        table = global_constant(builder, "packing_orders", ir.ArrayType(ir.IntType(8), len(orders))(orders))
    row = builder.zext(builder.bitcast(mask, ir.IntType(8)), _INDEX)
    order = builder.load(builder.gep(builder.bitcast(table, eight.as_pointer()), [row]), align=1, typ=eight)
    return builder.zext(order, ir.VectorType(_INDEX, 8))


@intrinsic
def packed(_: Any, values: Any, mask: Any) -> Any:
    """The lanes where `mask` holds, moved to the front in order. The remaining lanes hold anything."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if WIDTH == 8 and "+avx2" in _FEATURES:  # no instruction packs, and LLVM would go lane by lane
            return _call(builder, "llvm.x86.avx2.permps", _FLOATS, args[0], _packing_order(builder, args[1]))
        return _call(builder, f"llvm.experimental.vector.compress.{_SUFFIX}", _FLOATS, *args, _FLOATS(ir.Undefined))

    return _vector(_vector, _mask), emit


@intrinsic
def count_true(_: Any, mask: Any) -> Any:
    """How many lanes of `mask` hold."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), context.get_value_type(types.intp))
        return builder.ctpop(bits)

    return types.intp(_mask), emit


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _vector(), lambda context, builder, signature, args: _FLOATS([float(lane) for lane in range(WIDTH)])


@intrinsic
def first(_: Any, values: Any) -> Any:
    """The first lane, as a number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(args[0], _INDEX(0))

    return types.float32(_vector), emit


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """The largest lane, as a number. No lane may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fmax.{_SUFFIX}", ir.FloatType(), args[0], flags=("nnan",))

    return types.float32(_vector), emit
