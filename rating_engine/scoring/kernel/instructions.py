"""Where things are in a program and in its registers."""

# A program is one array of 64-bit words: this header, the instructions, then the tables that they read.
# The instructions from FIRST up to COUNT are run. Those from REMARKS on make notes and give reasons.
FIRST, REMARKS, COUNT, VERDICT, REGISTERS, MARK_WORDS, EDGES, EDGES_END, SCHEDULES = range(9)
HEADER = SCHEDULES + 4

# Instruction i writes register i, in its SCOPE. A to D are its operands' registers, and the last of them is in the
# scope FROM. AT and SIZE describe its table. SHOWN and ITEM are the registers that word its refusal, and POLICY
# holds each row's policy. Its rows are needed just when those of the register NEEDED_AS are.
OP, SCOPE, FROM, A, B, C, D, AT, SIZE, NEEDED_AS, NEED, SHOWN, ITEM, POLICY, WIDTH = range(15)

# The interpreter follows one of four schedules: the QUICKEST, or one that also works out the denominators FOR_TIES, or
# is TRACEABLE, as it leaves each instruction's result in its own register. EVERY_STEP is both, and runs them in turn.
QUICKEST, FOR_TIES, TRACEABLE, EVERY_STEP = range(4)
# A schedule is runs of steps that share a routine, and ends with a run of none. A run starts with these fields, of 32
# bits. Each step is as wide, and holds the register to write, A to D, AT, SIZE and IS_LAST.
RUN_OP, RUN_SCOPE, RUN_FROM, RUN_STEPS = range(4)
IS_LAST, STEP_WIDTH = 7, 8

# An edge marks the rows of a register that the instruction READER needs, by the register's role among its operands.
ROLE, MARKED, READER, EDGE_WIDTH = range(4)
# The compiler's `Role` says what each role means. NONE clears the marks.
NONE, SAME, IF_TRUE, IF_FALSE, INDEXED, ITEMS, PASSING = range(7)
# NEED: whether a policy's result depends on the instruction. A remark is ALWAYS if no branch can make it moot.
NEVER, SOMETIMES, ALWAYS = range(3)

# The register array starts with the rows that a register holds, the rows that were wanted if those were too few,
# a NaN, and the rows in use in each scope.
STRIDE, WANTED, REFUSED, ROWS = range(4)
REDO = 0  # this register is set for a policy that must be redone in fractions

# A policy's outcome in a book: its index in results.STATUSES, or UNDECIDED.
PRICED, REFERRED, DECLINED, INVALID, UNDECIDED = range(5)
NOTE_BITS = 63
