"""A listing laid out so that no column falls off a printed page."""

from itertools import takewhile
from typing import NamedTuple

from exporter.review.listings import Listing

PAGE_LETTERS = 125  # that fit across a printed page
GAP_LETTERS = 2
LONGEST_WORD = 24  # a longer one may be broken
SHORT_CELL = 20  # a band such as "16.8 to 21.2" reads badly on several lines
MOST_REPEATED = 3
FORMULAS = ("Formula", "When")


class Column(NamedTuple):
    heading: str
    cells: list[str]
    style: str  # its CSS classes
    letters: int  # the narrowest that it can be


def column_blocks(listing: Listing) -> list[list[Column]]:
    """The columns in one block or, if they are too many, in several that each start with those that name the row."""
    texts = listing.texts()
    columns = [_column(listing, heading, [row[at] for row in texts]) for at, heading in enumerate(listing.headings)]
    names = list(takewhile(lambda column: "number" not in column.style, columns[:MOST_REPEATED])) or columns[:1]
    blocks = [list(names)]
    for column in columns[len(names) :]:
        if sum(each.letters + GAP_LETTERS for each in (*blocks[-1], column)) > PAGE_LETTERS:
            blocks.append(list(names))
        blocks[-1].append(column)
    return blocks


def _column(listing: Listing, heading: str, cells: list[str]) -> Column:
    longest = max((len(word) for text in (heading, *cells) for word in text.split()), default=0)
    applies = {"number": heading in listing.formats, "formula": heading in FORMULAS, "long": longest > LONGEST_WORD}
    applies["short"] = any(" " in cell for cell in cells) and max(map(len, cells)) <= SHORT_CELL
    letters = max([min(longest, LONGEST_WORD), *(map(len, cells) if applies["number"] else ())])
    return Column(heading, cells, " ".join(style for style in applies if applies[style]), letters)
