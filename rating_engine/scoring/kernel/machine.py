"""Single machine instructions that Numba does not offer by name."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _instruction(result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, *args)

    typed = (result(*operands), build)
    # Numba reads the number of operands from the typing function's own parameters.
    typers = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
    return cast(Callable[..., Any], intrinsic(typers[len(operands) - 1]))


def _reader(kind: Any, stored: Any) -> Callable[..., Any]:
    def emit(builder: Any, base: Any, offset: Any) -> Any:
        byte = builder.gep(builder.inttoptr(base, ir.IntType(8).as_pointer()), [offset])
        return builder.load(builder.bitcast(byte, stored.as_pointer()), align=1)

    return _instruction(kind, (_WORD, _WORD), emit)


def _write_byte(builder: Any, base: Any, offset: Any, word: Any) -> Any:
    byte = ir.IntType(8)
    builder.store(builder.trunc(word, byte), builder.gep(builder.inttoptr(base, byte.as_pointer()), [offset]))
    return word


def _wide_product(builder: Any, a: Any, b: Any) -> Any:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))


def _fused(builder: Any, *args: Any) -> Any:
    double = ir.DoubleType()
    return builder.call(
        builder.module.declare_intrinsic("llvm.fma", [double], ir.FunctionType(double, [double] * 3)), args
    )


def _prefetch(builder: Any, address: Any) -> Any:
    pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
    to_read_data_into_level_2 = [flag(0), flag(2), flag(1)]
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind),
        [builder.inttoptr(address, pointer), *to_read_data_into_level_2],
    )
    return address


def _four_cubics(builder: Any, results: Any, xs: Any, table: Any) -> Any:
    """Replaces the four places at `results` with their pieces' values at `xs`.

    LLVM will not vectorize a table lookup by itself. This loads each row's coefficients whole, and transposes them.
    """
    double, word, lane = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
    four = ir.VectorType(double, 4)

    def at(address: Any, offset: Any, unit: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(builder.inttoptr(address, unit.as_pointer()), [offset]), kind.as_pointer())

    def shuffled(a: Any, b: Any, *order: int) -> Any:
        return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(lane, 4), list(order)))

    origins, rows = ir.Constant(four, ir.Undefined), []
    for row in range(4):
        place = builder.load(at(results, word(row), word, word))
        origins = builder.insert_element(origins, builder.load(at(table, place, double, double)), lane(row))
        rows.append(builder.load(at(table, builder.add(place, word(1)), double, four), align=8))
    t, value = builder.fsub(builder.load(at(xs, word(0), double, four), align=8), origins), None
    fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(four, [four] * 3), "llvm.fma.v4f64")
    for half in (0, 2):
        even, odd = (shuffled(rows[row], rows[row + 2], half, half + 1, half + 4, half + 5) for row in (0, 1))
        for power in (0, 1):
            coefficients = shuffled(even, odd, power, power + 4, power + 2, power + 6)
            value = coefficients if value is None else builder.call(fused, [value, t, coefficients])
    builder.store(value, at(results, word(0), double, four), align=8)
    return results


def _count_below(builder: Any, address: Any, key: Any, count: Any) -> Any:
    """How many of the first `count` of four doubles are below the key."""
    four, word = ir.VectorType(ir.DoubleType(), 4), ir.IntType(64)
    keys = builder.insert_element(ir.Constant(four, ir.Undefined), key, word(0))
    keys = builder.shuffle_vector(keys, keys, ir.Constant(ir.VectorType(ir.IntType(32), 4), None))
    below = builder.fcmp_ordered("<", builder.load(builder.inttoptr(address, four.as_pointer()), align=8), keys)
    firsts = builder.sub(builder.shl(word(1), count), word(1))
    return builder.ctpop(builder.and_(builder.zext(builder.bitcast(below, ir.IntType(4)), word), firsts))


def _either(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    """A choice that cannot be predicted. LLVM would turn any plain way of writing it into a branch."""
    chosen = builder.select(condition, yes, no)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


def _pair_on_stack(builder: Any, first: Any, second: Any) -> Any:
    pair = cgutils.alloca_once(builder, first.type, size=2)
    builder.store(first, pair)
    builder.store(second, builder.gep(pair, [first.type(1)]))
    return builder.ptrtoint(pair, first.type)


def _array_at(kind: Any) -> Callable[..., Any]:
    array = types.Array(kind, 1, "C")

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        made, size = context.make_array(array)(context, builder), args[1].type(kind.bitwidth // 8)
        data = builder.inttoptr(args[0], made.data.type)
        context.populate_array(made, data=data, shape=[args[1]], strides=[size], itemsize=size, meminfo=None)
        return made._getvalue()

    return cast(Callable[..., Any], intrinsic(lambda _, address, length: (array(_WORD, _WORD), build)))


_WORD, _REAL = types.int64, types.float64

as_real = _instruction(_REAL, (_WORD,), lambda builder, word: builder.bitcast(word, ir.DoubleType()))
as_word = _instruction(_WORD, (_REAL,), lambda builder, real: builder.bitcast(real, ir.IntType(64)))
fma = _instruction(_REAL, (_REAL,) * 3, _fused)
prefetch = _instruction(_WORD, (_WORD,), _prefetch)  # only a hint, so any address is safe
four_cubics = _instruction(_WORD, (_WORD,) * 3, _four_cubics)
count_below = _instruction(_WORD, (_WORD, _REAL, _WORD), _count_below)
either = _instruction(_WORD, (types.boolean, _WORD, _WORD), _either)
high_product = _instruction(_WORD, (_WORD, _WORD), _wide_product)
# Numba's own product is undefined on overflow, and a hash relies on it wrapping.
low_product = _instruction(_WORD, (_WORD, _WORD), lambda builder, a, b: builder.mul(a, b))

# Reads at an address plus a number of bytes, for Arrow's buffers. These escape Numba's bounds checks.
read_f64 = _reader(types.float64, ir.DoubleType())
read_f32 = _reader(types.float32, ir.FloatType())
read_i64 = _reader(types.int64, ir.IntType(64))
read_i32 = _reader(types.int32, ir.IntType(32))
read_u8 = _reader(types.uint8, ir.IntType(8))
write_u8 = _instruction(_WORD, (_WORD,) * 3, _write_byte)
pair_at = _instruction(_WORD, (_WORD, _WORD), _pair_on_stack)  # the address of two words, for a call's arguments
words_at, reals_at, bytes_at = _array_at(_WORD), _array_at(_REAL), _array_at(types.uint8)
