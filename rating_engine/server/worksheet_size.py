"""Refuses a worksheet that would be too large, before any of it is made.

Each item has lines of its own, and each line repeats the ids of the items that hold it, so a small request can ask for
a very large reply.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from rating_engine.client.errors import ReplyTooLargeError
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.plans import Plan
from rating_engine.plan.values import is_records
from rating_engine.server.settings import MAX_REPLY_BYTES

_LINE_BYTES = 150  # about the least that a line takes in JSON


class WorksheetSize:
    def __init__(self, plan: Plan) -> None:
        self._lists = [at for at in inputs_at(plan.inputs) if at.input.type == "list"]
        self._lines = Counter(step.each for step in plan.steps)  # for each item, by list
        for model in plan.models:
            self._lines[model.each] += 2 + len(model.term_names)

    def check(self, policy: Mapping[str, Any]) -> None:
        # By list: each item, with the length of the ids that lead to it.
        records: dict[str, list[tuple[Mapping[str, Any], int]]] = {"": [(policy, 0)]}
        size = 0
        for at in self._lists:
            key = next((field.label for field in at.input.fields if field.name == at.input.id), "")
            records[at.path] = [
                (item, length + len(str(item.get(key, ""))))
                for holder, length in records[at.holder]
                if is_records(items := holder.get(at.input.label, ()))
                for item in items
            ]
            size += (1 + self._lines[at.path]) * sum(_LINE_BYTES + length for _, length in records[at.path])
        if size > MAX_REPLY_BYTES:
            raise ReplyTooLargeError(
                f"the worksheet would be larger than the limit of {MAX_REPLY_BYTES // 2**20} MiB; "
                "price this policy without explain"
            )
