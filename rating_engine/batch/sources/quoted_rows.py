"""Two stray quotation marks, such as ditto or inch marks, make one cell of all the rows between them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rating_engine.batch.fields import Field


def may_hide_rows(block: bytes, delimiter: str, width: int) -> bool:
    """Whether a quoted cell has a line break and a row's worth of delimiters. The block's marks must pair up."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    marks_before = np.searchsorted(quotes, np.flatnonzero(codes == ord("\n")))
    if not len(broken := marks_before[marks_before % 2 == 1] // 2):
        return False
    is_doubled = quotes[2::2] == quotes[1:-1:2] + 1
    starts, ends = quotes[::2][np.append(True, ~is_doubled)], quotes[1::2][np.append(~is_doubled, True)]
    cells = np.searchsorted(starts, quotes[2 * broken], "right") - 1
    delimiters = np.flatnonzero(codes == ord(delimiter))
    return bool(
        (np.searchsorted(delimiters, ends[cells]) - np.searchsorted(delimiters, starts[cells]) >= width - 1).any()
    )


def hides_rows(cells: Sequence[str], delimiter: str, width: int, inputs: Mapping[Field, int]) -> bool:
    """Whether a record would be several policies, but for the marks around one of its cells."""
    for at, cell in enumerate(cells):
        lines = [line.split(delimiter) for line in cell.replace("\r", "\n").split("\n")]
        if len(lines) > 1 and at + len(lines[0]) == width:
            lines[-1] += cells[at + 1 :]
            later = (line for line in lines[1:] if len(line) == width)
            if any(all(signs) or 2 * sum(signs) > len(signs) for signs in (list(_signs(one, inputs)) for one in later)):
                return True
    return False


def _signs(line: Sequence[str], inputs: Mapping[Field, int]) -> Iterator[bool]:
    """Whether each cell suits its input, which tells a row from a line of an address. Levels are the weaker sign."""
    if typed := [field for field in inputs if field.kind != "text"]:
        filled = [field for field in typed if line[inputs[field]].strip()]
        yield from (field.is_spelled(line[inputs[field]]) for field in filled or typed)
    elif listed := [field for field in inputs if field.has_levels]:
        yield any(field.is_value(line[inputs[field]]) for field in listed)
