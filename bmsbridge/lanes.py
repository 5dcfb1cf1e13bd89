"""A number that holds `WIDTH` values at once, for kernels that follow many models in step.

Numba vectorises only long, plain loops, and has no vector logarithm or exponential. `LANES` is
LLVM's own vector type, which maps to whatever registers the processor has. In a kernel it behaves
like a float, so a formula written for floats, such as a g-prior's, also compiles for lanes.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    register_model,
    type_callable,
)

WIDTH = 16
# Annotations only: one value in each lane, and a pointer to a run of such values.
Lanes = Any
LaneArray = Any

_primitive: Any = intrinsic  # its typing-context argument is invisible to callers
_DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)
_WORDS = ir.VectorType(ir.IntType(64), WIDTH)
FUSE = ("contract",)
# Results below this are flushed to zero, which keeps slow subnormal numbers out of the sums.
_LEAST_EXPONENT = -500.0


class _Lanes(types.Type):
    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


class _Mask(types.Type):
    def can_convert_from(self, typing: Any, other: Any) -> Any:
        # A sum that starts as 0.0 is at first typed as a number, and so are its comparisons.
        return Conversion.safe if isinstance(other, types.Boolean) else None


class _LaneArray(types.Type):
    pass


LANES, MASK, LANE_ARRAY = _Lanes("lanes"), _Mask("lane_mask"), _LaneArray("lane_array")
# A view and the length of its rows, which is indexed as a matrix is.
_GRID, _CELL = types.Tuple((LANE_ARRAY, types.intp)), types.UniTuple(types.intp, 2)

for _class, _held_as in [
    (_Lanes, _DOUBLES),
    (_Mask, ir.VectorType(ir.IntType(1), WIDTH)),
    (_LaneArray, _DOUBLES.as_pointer()),
]:
    register_model(_class)(functools.partial(models.PrimitiveModel, be_type=_held_as))


@lower_cast(types.Number, _Lanes)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_DOUBLES(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(function: Any, arguments: tuple, result: Any, emit: Callable[..., Any]) -> None:
    """Teach numba ``function`` for these argument types. A number may stand in for lanes."""

    def fits(given: Any, wanted: Any) -> bool:
        if isinstance(given, types.Number):
            return wanted == LANES or (wanted == types.intp and isinstance(given, types.Integer))
        return given == wanted

    def infer(*given: Any) -> Any:
        ours = not all(isinstance(each, types.Number) for each in given)
        return (
            result(*arguments) if ours and all(map(fits, given, arguments, strict=False)) else None
        )

    # Numba reads the number of arguments from the function's own signature.
    typers: list[Any] = [
        lambda a: infer(a),
        lambda a, b: infer(a, b),
        lambda a, b, c: infer(a, b, c),
    ]
    type_callable(function)(lambda typing: typers[len(arguments) - 1])
    lower_builtin(function, *arguments)(lambda context, builder, _, values: emit(builder, *values))


def _filled(value: float, vector: Any = _DOUBLES) -> Any:
    return vector([value] * WIDTH)


def _polynomial(builder: Any, x: Any, terms: list[Any]) -> Any:
    """Estrin's scheme, whose steps do not wait on each other as Horner's do."""
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        joined = [builder.fadd(a, builder.fmul(b, x, flags=FUSE), flags=FUSE) for a, b in pairs]
        terms = joined + terms[2 * len(joined) :]
        x = builder.fmul(x, x)
    return terms[0]


def _log(builder: Any, x: Any) -> Any:
    """For positive, normal x = m·2^e with m near one, by the series of artanh (m − 1)/(m + 1)."""
    bits, shift = builder.bitcast(x, _WORDS), _filled(52, _WORDS)
    least_mantissa = _filled(int(np.float64(0.5**0.5).view(np.int64)), _WORDS)
    exponent = builder.ashr(builder.sub(bits, least_mantissa), shift)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _DOUBLES)
    ratio = builder.fdiv(builder.fsub(mantissa, _filled(1.0)), builder.fadd(mantissa, _filled(1.0)))
    series = _polynomial(
        builder, builder.fmul(ratio, ratio), [_filled(2 / n) for n in range(1, 20, 2)]
    )
    whole = builder.sitofp(builder.trunc(exponent, ir.VectorType(ir.IntType(32), WIDTH)), _DOUBLES)
    octaves = builder.fmul(whole, _filled(math.log(2)))
    return builder.fadd(builder.fmul(ratio, series, flags=FUSE), octaves, flags=FUSE)


def _exp(builder: Any, x: Any) -> Any:
    """For x below 700, as 2^n·exp(x − n ln 2)."""
    rounder = _filled(1.5 * 2**52)  # adding this leaves the nearest whole number in the low bits
    scaled = builder.fmul(x, _filled(1 / math.log(2)), flags=FUSE)
    rounded = builder.fadd(scaled, rounder, flags=FUSE)
    whole = builder.fmul(builder.fsub(rounded, rounder), _filled(math.log(2)), flags=FUSE)
    taylor = [_filled(1 / math.factorial(n)) for n in range(13)]
    series = _polynomial(builder, builder.fsub(x, whole, flags=FUSE), taylor)
    exponent = builder.shl(builder.bitcast(rounded, _WORDS), _filled(52, _WORDS))
    power = builder.bitcast(builder.add(builder.bitcast(series, _WORDS), exponent), _DOUBLES)
    in_range = builder.fcmp_ordered(">", x, _filled(_LEAST_EXPONENT))
    return builder.select(in_range, power, _filled(0.0))


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b, flags=FUSE)


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(sign, a, b)


def _extreme(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _any(builder: Any, mask: Any) -> Any:
    word = ir.IntType(WIDTH)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, word), word(0))


def _all(builder: Any, mask: Any) -> Any:
    return builder.not_(_any(builder, builder.not_(mask)))


def _builtin(name: str, builder: Any, *values: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values)


def _in_grid(access: Any, builder: Any, grid: Any, cell: Any, *value: Any) -> Any:
    (start, length), (row, column) = (cgutils.unpack_tuple(builder, one) for one in (grid, cell))
    return access(builder, start, builder.add(builder.mul(row, length), column), *value)


def _sum(builder: Any, x: Any) -> Any:
    index = ir.IntType(32)
    while (half := x.type.count // 2) > 0:
        orders = (ir.VectorType(index, half)([*range(at, at + half)]) for at in (0, half))
        x = builder.fadd(*(builder.shuffle_vector(x, x, order) for order in orders))
    return builder.extract_element(x, index(0))


def _load(builder: Any, start: Any, index: Any) -> Any:
    return builder.load(builder.gep(start, [index]), align=8)


def _store(builder: Any, start: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.gep(start, [index]), align=8)


_PAIR = (LANES, LANES)
for _name, _operators in {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv,),
}.items():
    for _operator in _operators:
        _define(_operator, _PAIR, LANES, functools.partial(_arithmetic, _name))
for _sign, _comparison, _choice in [("<", operator.lt, min), (">", operator.gt, max)]:
    _define(_comparison, _PAIR, MASK, functools.partial(_compare, _sign))
    _define(_choice, _PAIR, LANES, functools.partial(_extreme, _sign))
_define(operator.neg, (LANES,), LANES, ir.IRBuilder.fneg)
_define(operator.and_, (MASK, MASK), MASK, ir.IRBuilder.and_)
_define(operator.or_, (MASK, MASK), MASK, ir.IRBuilder.or_)
_define(np.any, (MASK,), types.boolean, _any)
_define(bool, (MASK,), types.boolean, _all)  # a branch is taken if every lane would take it
_define(np.sum, (LANES,), types.float64, _sum)
_define(np.where, (MASK, *_PAIR), LANES, ir.IRBuilder.select)
_define(operator.pow, _PAIR, LANES, functools.partial(_builtin, "pow"))  # LLVM folds a square
_define(math.copysign, _PAIR, LANES, functools.partial(_builtin, "copysign"))
_define(math.sqrt, (LANES,), LANES, functools.partial(_builtin, "sqrt"))
_define(math.exp, (LANES,), LANES, _exp)
_define(math.log, (LANES,), LANES, _log)
# Exact to rounding in absolute terms, which is all that a log weight needs.
_define(math.log1p, (LANES,), LANES, lambda build, x: _log(build, build.fadd(x, _filled(1.0))))
_define(operator.getitem, (LANE_ARRAY, types.intp), LANES, _load)
_define(operator.setitem, (LANE_ARRAY, types.intp, LANES), types.none, _store)
_define(operator.getitem, (_GRID, _CELL), LANES, functools.partial(_in_grid, _load))
_define(operator.setitem, (_GRID, _CELL, LANES), types.none, functools.partial(_in_grid, _store))
_define(operator.add, (LANE_ARRAY, types.intp), LANE_ARRAY, lambda build, at, i: build.gep(at, [i]))


def aligned(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    size, line = math.prod(shape), 64
    memory = np.zeros(size + line)
    return memory[-memory.ctypes.data % line // memory.itemsize :][:size].reshape(shape)


@_primitive
def lanes_of(typing: Any, array: Any) -> Any:
    """View a C-ordered (rows, WIDTH) array, which must outlive the view, as lanes.

    ``view[i]`` is row i, and ``view + i`` is the view that starts there.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, _DOUBLES.as_pointer())

    return LANE_ARRAY(array), emit


@_primitive
def polynomials_at(typing: Any, table: Any, starts: Any, x: Any) -> Any:
    """In each lane, the polynomial in x whose eight coefficients start at that entry of ``table``.

    Loading each lane's eight together and transposing is several times faster than gathering.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(table)(context, builder, values[0]).data
        index, run = ir.IntType(32), ir.VectorType(ir.DoubleType(), 8)
        offsets = builder.fptosi(values[1], ir.VectorType(index, WIDTH))
        places = [
            builder.gep(data, [builder.extract_element(offsets, index(i))]) for i in range(WIDTH)
        ]
        runs = [builder.load(builder.bitcast(at, run.as_pointer()), align=8) for at in places]

        def shuffled(a: Any, b: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(index, len(order))(order))

        for bit in (1, 2, 4):
            low = [i - bit + 8 if i & bit else i for i in range(8)]
            high = [i + bit for i in low]
            runs = [
                shuffled(runs[i & ~bit], runs[i | bit], high if i & bit else low)
                for i in range(WIDTH)
            ]
        while len(runs) > 8:
            pairs = [(runs[i], runs[i + 8]) for i in range(len(runs)) if not i & 8]
            runs = [shuffled(a, b, list(range(2 * a.type.count))) for a, b in pairs]
        return _polynomial(builder, values[2], runs)

    return LANES(table, LANES, LANES), emit


@_primitive
def zeros(typing: Any) -> Any:
    """Zero in every lane."""
    return LANES(), lambda *_: _filled(0.0)
