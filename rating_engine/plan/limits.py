"""The stated limits on plans and policies. docs/plan-format.md lists them."""

MAX_FILE_BYTES = 256 * 2**20
MAX_LIST_DEPTH = 3
MAX_CASE_DEPTH = 2 * MAX_LIST_DEPTH + 2
MAX_EXPRESSION_LENGTH = 20_000
MAX_EXPRESSION_DEPTH = 120
MAX_OPERATIONS = 200_000
MAX_DEGREE = 10
MAX_HINGES = 1_000
MAX_AXES = 8
MAX_TERM_CELLS = 20_000_000  # once each curve is cut into polynomial pieces
MAX_PLAN_CELLS = 50_000_000
MAX_TENSOR_ORDER = 1_024  # the product of degree + 1 over a term's curves
MAX_TABLE_KEYS = 12
MAX_INTERPOLATED_KEYS = 3
MAX_LAYERS = 50
MAX_ITEMS = 10_000
MAX_INNER_ITEMS = 100_000  # of a list inside a list, over the whole policy
MAX_PAIRS = 40_000  # in a loop over one list that is run again for each item of a list
MAX_INTEGER = 2**53 - 1
MAX_PLACES = 9
MAX_AMOUNT_DIGITS = 15
