"""Prices one policy from its dict to the dict of its outputs, through CPython's own calls. The GIL must be held.

It decides nothing about a value. An exact float or int is its own number, and for any other it asks the input's slot.
A policy that is at all unusual is handed back for Python to read.
"""

import math

import numpy as np

from rating_engine.scoring.kernel import cpython as py
from rating_engine.scoring.kernel import instructions as at
from rating_engine.scoring.kernel.interpreter import PLAIN, TOO_LONG, execute_policy, register
from rating_engine.scoring.kernel.jit import U, entry, inline, inner
from rating_engine.scoring.kernel.machine import bytes_at, read_i64, reals_at, words_at
from rating_engine.scoring.kernel.trace import trace_notes
from rating_engine.scoring.numbers import Reals, Words

# A quote's memory is described by the address and length of each of these arrays. OBJECTS holds, for each kind of
# record, its number of rows, the rows that had no room, each row's dict and each row's id; then two rows of working.
PROGRAM, REGISTERS, NEEDED, MARKS, FORM, OBJECTS = range(0, 12, 2)

# A form describes the policy and its outputs. It starts with the addresses of some objects, then these numbers.
FLOAT, INT, STR, BOOL, NONE_TYPE, DATE, LIST, DICT, NONE, MULTIPLY, KINDS, OUTPUTS, END, FORM_HEADER = range(14)
# Each kind of record, the policy first and each list after its holder's: its slots, a function that says whether its
# undeclared names are harmless beside an absent input and one for when none is absent, the label of its id, whether
# that is text, the function that spells one if outputs need it, its holder's kind, and the register that counts
# each holder's items.
SLOTS, SLOTS_END, EXPECTED, HARMLESS, ID_LABEL, IS_TEXT, SPELL_ID, HOLDER, COUNTS, KIND_WIDTH = range(10)
# Each slot: its label, its dict of known values and its function for others, and for a list's count its items' kind.
LABEL, KNOWN, READ, FLAGS, REGISTER, ITEMS, MOST, SLOT_WIDTH = range(8)
NUMERIC, OPTIONAL, FIRST_VIEW, WHOLE, IS_LIST = 1, 2, 4, 8, 16
# Each output: its name, register and kind of record, how its value is made, and a unit or function to make it with.
NAME, SOURCE, EACH, MADE_AS, MAKER, OUTPUT_WIDTH = range(6)
AS_FLOAT, AS_INT, AS_AMOUNT, BY_CALL = range(4)

# What `quote` gives, beside the interpreter's own answers. With REMARKED the outputs are written and `marks` is set.
REMARKED, DECLINED, UNUSUAL = -5, -6, -7


@inline
def _records(stride: int, kind: int) -> int:
    return 2 + kind * (2 * stride + 2)


@inline
def _number(form: Words, slot: int, value: int) -> float:
    """Minus infinity if there is none, which Python then finds for itself."""
    flags, kind = form[U(slot + FLAGS)], py.type_of(value)
    if flags & NUMERIC and kind == form[FLOAT]:
        number = py.float_value(value)
        if not flags & WHOLE or number == np.rint(number):
            return float(number)
    elif flags & NUMERIC and kind == form[INT]:
        number = py.int_value(value)
        if number != -1 or not py.error_is_set():
            return float(number)
        py.clear_error()
    elif kind == form[STR] or kind == form[BOOL] or kind == form[NONE_TYPE] or kind == form[DATE]:
        known = py.dict_get(form[U(slot + KNOWN)], value)
        if known:
            return float(py.float_value(known))
    answer = py.call(form[U(slot + READ)], value)
    number = py.float_value(answer) if answer else -math.inf
    py.release(answer)
    return float(number)


@inline
def _keep_items(form: Words, objects: Words, stride: int, slot: int, items: int) -> bool:
    size, start = py.list_size(items), _records(stride, form[U(slot + ITEMS)])
    if size > form[U(slot + MOST)]:
        return False
    if objects[U(start - 2)] + size > stride:
        objects[U(start - 1)] += size
        return True
    for index in range(size):
        item = py.list_get(items, index)
        if py.type_of(item) != form[DICT]:
            return False
        py.keep(item)  # a slot's function may let another thread change the policy
        objects[U(start + objects[U(start - 2)])], objects[U(start + stride + objects[U(start - 2)])] = item, 0
        objects[U(start - 2)] += 1
    return True


@inner
def _load(form: Words, r: Reals, base: int, objects: Words) -> int:
    """Gives PLAIN, UNUSUAL, or TOO_LONG with the rows that are needed."""
    stride = int(r[at.STRIDE])
    for kind in range(form[KINDS]):
        about, start = FORM_HEADER + kind * KIND_WIDTH, _records(stride, kind)
        if objects[U(start - 1)]:
            r[at.WANTED] = objects[U(start - 2)] + objects[U(start - 1)]
            return TOO_LONG
        for row in range(objects[U(start - 2)]):
            record, found, test = objects[U(start + row)], 0, HARMLESS
            for slot in range(form[U(about + SLOTS)], form[U(about + SLOTS_END)], SLOT_WIDTH):
                value, flags = py.dict_get(record, form[U(slot + LABEL)]), form[U(slot + FLAGS)]
                found += value != 0 and flags & FIRST_VIEW != 0
                if not value:
                    if not flags & OPTIONAL:
                        return UNUSUAL
                    value, test = form[NONE], EXPECTED
                if flags & IS_LIST and value != form[NONE]:
                    if py.type_of(value) != form[LIST]:
                        return UNUSUAL
                    if not flags & FIRST_VIEW and not _keep_items(form, objects, stride, slot, value):
                        return UNUSUAL
                    number = float(py.list_size(value))
                else:
                    number = _number(form, slot, value)
                    if number == -math.inf:
                        return UNUSUAL
                r[U(base + form[U(slot + REGISTER)] * stride + row)] = number
            if found != py.dict_size(record) and not py.holds(form[U(about + test)], record):
                return UNUSUAL
    return PLAIN


@inner
def _spell_ids(form: Words, r: Reals, base: int, objects: Words) -> bool:
    stride = int(r[at.STRIDE])
    for kind in range(1, form[KINDS]):
        about, start, row = FORM_HEADER + kind * KIND_WIDTH, _records(stride, kind), 0
        holders = objects[U(_records(stride, form[U(about + HOLDER)]) - 2)] if form[U(about + SPELL_ID)] else 0
        for holder in range(holders):
            for place in range(int(r[U(base + form[U(about + COUNTS)] * stride + holder)])):
                label = form[U(about + ID_LABEL)]
                value = py.dict_get(objects[U(start + row)], label) if label else py.new_int(place + 1)
                if label and value and form[U(about + IS_TEXT)] and py.type_of(value) == form[STR]:
                    py.keep(value)
                    key = value
                else:
                    key = py.call(form[U(about + SPELL_ID)], value) if value else 0
                py.release(0 if label else value)
                if not key:
                    return False
                objects[U(start + stride + row)] = key
                row += 1
    return True


@inline
def _new_value(form: Words, output: int, number: float) -> int:
    made_as = form[U(output + MADE_AS)]
    plain = py.new_int(int(number)) if made_as in (AS_INT, AS_AMOUNT) else py.new_float(number)
    if made_as in (AS_FLOAT, AS_INT) or not plain:
        return int(plain)
    maker = form[U(output + MAKER)]
    made = py.call_with_two(form[MULTIPLY], plain, maker) if made_as == AS_AMOUNT else py.call(maker, plain)
    py.release(plain)
    return int(made)


@inner
def _write(form: Words, r: Reals, base: int, objects: Words, result: int) -> bool:
    """An output for each item is gathered into a dict for each holder, and so on up to the policy."""
    stride, is_whole = int(r[at.STRIDE]), True
    for output in range(form[OUTPUTS], form[END], OUTPUT_WIDTH):
        kind, held = form[U(output + EACH)], _records(stride, form[KINDS])
        source, spare = base + form[U(output + SOURCE)] * stride, held + stride
        for row in range(objects[U(_records(stride, kind) - 2)]):
            objects[U(held + row)] = _new_value(form, output, r[U(source + row)])
        while kind:
            about, keys, row = FORM_HEADER + kind * KIND_WIDTH, _records(stride, kind) + stride, 0
            kind = form[U(about + HOLDER)]
            for holder in range(objects[U(_records(stride, kind) - 2)]):
                objects[U(spare + holder)] = by_id = py.new_dict()
                for _ in range(int(r[U(base + form[U(about + COUNTS)] * stride + holder)])):
                    is_whole &= py.give(by_id, objects[U(keys + row)], objects[U(held + row)])
                    row += 1
            held, spare = spare, held
        is_whole &= py.give(result, form[U(output + NAME)], objects[U(held)])
    return is_whole


@entry()
def quote(memory: int, policy: int, result: int, resume: int) -> int:
    """Fills the dict `result` from the dict `policy`; or with `resume`, only runs a policy that is already loaded."""
    program = words_at(read_i64(memory, 8 * PROGRAM), read_i64(memory, 8 * PROGRAM + 8))
    r = reals_at(read_i64(memory, 8 * REGISTERS), read_i64(memory, 8 * REGISTERS + 8))
    if resume:
        return execute_policy(program, r, resume)
    form = words_at(read_i64(memory, 8 * FORM), read_i64(memory, 8 * FORM + 8))
    if py.type_of(policy) != form[DICT]:
        return UNUSUAL
    objects = words_at(read_i64(memory, 8 * OBJECTS), read_i64(memory, 8 * OBJECTS + 8))
    base, stride = program[at.REGISTERS], int(r[at.STRIDE])
    objects[0], objects[2] = 1, policy
    ended = _load(form, r, base, objects)
    ended = execute_policy(program, r, program[at.FIRST]) if ended == PLAIN else ended
    if ended not in (PLAIN, TOO_LONG, UNUSUAL):
        status = r[U(register(program, r, program[at.VERDICT]))]
        ended = UNUSUAL if ended > 0 or status != status else DECLINED if status == at.DECLINED else REMARKED
    if ended in (REMARKED, DECLINED):
        needed = bytes_at(read_i64(memory, 8 * NEEDED), read_i64(memory, 8 * NEEDED + 8))
        marks = words_at(read_i64(memory, 8 * MARKS), read_i64(memory, 8 * MARKS + 8))
        trace_notes(program, r, needed, marks, np.bool_(False))
    if ended in (PLAIN, REMARKED) and not (
        _spell_ids(form, r, base, objects) and _write(form, r, base, objects, result)
    ):
        ended = UNUSUAL
    for kind in range(1, form[KINDS]):
        start = _records(stride, kind)
        for row in range(objects[U(start - 2)]):
            py.release(objects[U(start + row)])
            py.release(objects[U(start + stride + row)])
        objects[U(start - 2)] = objects[U(start - 1)] = 0
    if ended == UNUSUAL and py.error_is_set():
        py.raise_error()
    return ended
