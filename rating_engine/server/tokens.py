"""Bearer tokens, and the names of the callers who hold them."""

import hashlib
import re
from collections.abc import Iterator

MIN_TOKEN_LENGTH = 8
UNNAMED = "(unnamed)"
_COMMENT = re.compile(r"(^|\s)#.*")
_NAMED = re.compile(r"([^:]{1,100}):(?:\s+|$)(.*)")


def read_tokens(text: str, source: str) -> tuple[dict[bytes, str], list[str]]:
    """The callers' names by their tokens' digests, and what is wrong with any line that was left out."""
    callers, faults = dict[bytes, str](), []
    for number, name, token in listed_tokens(text):
        if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
            faults.append(f"{source}, line {number}: a token must be at least {MIN_TOKEN_LENGTH} ASCII characters")
        elif callers.setdefault(digest(token), name) != name:
            faults.append(f"{source}, line {number}: this token has another name above")
    return callers, faults


def listed_tokens(text: str) -> Iterator[tuple[int, str, str]]:
    """Each token, after its line's number and its name."""
    for number, line in enumerate(text.splitlines(), 1):
        if line := _COMMENT.sub("", line).strip():
            named = _NAMED.fullmatch(line)
            yield (number, named[1].strip(), named[2]) if named else (number, UNNAMED, line)


def digest(token: str) -> bytes:
    """Comparing digests tells a caller nothing about a token by how long it takes."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
