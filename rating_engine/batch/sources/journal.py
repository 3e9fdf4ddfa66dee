"""A quote journal as a book: one plan's policies, copied out as JSON Lines and then read like any others."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from rating_engine.batch.errors import BookError
from rating_engine.batch.fields import Field
from rating_engine.batch.locations import BookFile
from rating_engine.errors import RatingError
from rating_engine.journal import Entry, read_entries

_COLUMNS = ("quote_id", "time", "caller", "request_id", "version", "content_hash")
# Other rates may price a policy that was refused for its values, but not one refused for its form.
_MALFORMED = ("wrong_type", "not_finite", "unknown_field", "wrong_version")


def is_journal(file: BookFile) -> bool:
    return file.format == "jsonl" and holds_entries(file.path)


def holds_entries(path: Path) -> bool:
    with path.open("rb") as stream:
        if b'"content_hash"' not in stream.readline(4096):
            return False
    with closing(read_entries(path)) as entries:
        return isinstance(next(entries, (None, None))[1], dict)


def policies_of(
    files: Sequence[BookFile], place: str, plans: Collection[str], wanted: Mapping[Field, str]
) -> tuple[BookFile, list[str], Counter[str]]:
    """The book, remarks on what it leaves out, and the plans' malformed policies by the code of their refusal.

    `wanted` gives each field's column.
    """
    inputs = {column for field, column in wanted.items() if field.uses}
    expected = inputs | {name for field in wanted for plan, _, _ in field.uses for name in plan.ignores}
    absent = {column: None for field, column in wanted.items() if field.is_optional}
    columns = set(wanted.values()) - inputs
    path, left_out, quoted = files[0].scratch(), Counter[str](), Counter[str]()
    malformed = Counter[str]()
    with path.open("w", encoding="utf-8") as book:
        for entry in _entries(files):
            if "policy" not in entry["request"]:
                left_out["Score messages"] += 1
            elif codes := [one["code"] for one in entry.get("refusals", ()) if one["code"] in _MALFORMED]:
                left_out["malformed policies"] += 1
                malformed[codes[0]] += entry["plan"] in plans
            else:
                quoted[entry["plan"]] += 1
                if entry["plan"] in plans:
                    policy = entry["request"]["policy"]
                    if policy.keys() <= expected:  # otherwise the reader must judge whether an input is misspelt
                        policy = absent | policy
                    book.write(json.dumps(_recorded(entry, columns) | policy) + "\n")
                else:
                    left_out["quotes of other plans"] += 1
    if quoted.keys().isdisjoint(plans):
        if len(quoted) == 1:  # a plan may be tried under another name
            return policies_of(files, place, list(quoted), wanted)
        held = f"; it has quotes of {', '.join(sorted(quoted))}" if quoted else ""
        raise BookError(f"{place} is a journal with no quote of {' or '.join(sorted(plans))}{held}")
    remarks = [f"{place}: left out {what}: {count:,}" for what, count in left_out.items()]
    return BookFile(f"the policies in {place}", path, "jsonl", (), files[0].scratch), remarks, +malformed


def _entries(files: Sequence[BookFile]) -> Iterator[Entry]:
    for file in files:
        for place, entry in read_entries(file.path):
            if isinstance(entry, RatingError):
                raise BookError(f"{file.place}, line {place.line}: is damaged, or is not a journal entry")
            yield entry


def _recorded(entry: Entry, columns: Collection[str]) -> Entry:
    """An output goes by its own name, and also with `quoted_` before it, so that it can stand beside the new one."""
    outputs = entry.get("outputs", {})
    known = {name: entry.get(name) for name in _COLUMNS} | {"quoted_status": entry.get("status")} | outputs
    known |= {f"quoted_{name}": value for name, value in outputs.items()}
    return {name: known[name] for name in columns if name in known}
