"""The layout of a program and of its registers, shared by the assembler and the kernel."""

# A program is one array of 64-bit words: this header, the instructions, then the tables that they read.
FIRST, COUNT, VERDICT, REGISTERS, BRANCHES, SLOTS, NONE, TYPES = range(8)
HEADER = 16

# Instruction i writes register i. A to D are registers; AT and SIZE describe its table.
# SHOWN and ITEM are the registers that word its refusal, and POLICY holds each row's policy in a list's scope.
OP, SCOPE, A, B, C, D, AT, SIZE, NEED, SHOWN, ITEM, POLICY, WIDTH = range(13)

# The register array starts with the rows that a register holds and the rows in use in each scope.
STRIDE, ROWS = range(2)
REDO = 0  # this register is set for a policy that must be redone in fractions

# NEED: whether a policy's result depends on the instruction.
NEVER, SOMETIMES, ALWAYS = range(3)

CONSTANT, SLOT, COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, ABSOLUTE, FLOOR, NEAREST = range(12)
LESS, AT_MOST, EQUAL, SELECT, AFTER, IS_MISSING, IS_TRUE, CHECK, EXP, LOG, LIBRARY = range(12, 23)
COUNT_EDGES, SEARCH, FIND, PICK, CURVE, ROUND, SNAP, DENOMINATOR, COMMON, NOTE = range(23, 33)
EXPAND, POSITION, STARTS, TAKE, GATHER, REPEATED, ADD_FOUR, CUBIC = range(33, 41)

# GATHER's kinds.
SUM, LEAST, MOST, COMMON_OF_ALL = range(4)

LIBRARY_FUNCTIONS = (
    *("sqrt", "exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tanh"),
    *("erfc", "atan2", "**", "//", "%", "civil"),
)

# NaNs with a meaning, found only in the slots that inputs are loaded into.
MARKS = tuple(0x7FFC_5EED_0000_0000 + index for index in range(1, 7))
MISSING = MARKS[0]

# A policy's outcome in a book: its index in results.STATUSES, or UNDECIDED.
PRICED, REFERRED, DECLINED, INVALID, UNDECIDED = range(5)
NOTE_BITS = 63
