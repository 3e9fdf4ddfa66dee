"""The stated limits on plans and policies. docs/plan-format.md lists them."""

MAX_FILE_BYTES = 256 * 2**20
MAX_CASE_DEPTH = 4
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
MAX_ITEMS = 1_000
MAX_PAIRED_ITEMS = 200  # in a list that is searched once per item of a list
MAX_INTEGER = 2**53 - 1
MAX_PLACES = 9
MAX_AMOUNT_DIGITS = 15
