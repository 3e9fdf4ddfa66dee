"""Lowers what works across the items of lists: loops, links, ranks and shares."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from rating_engine.plan.expressions.formula import Formula, Item, lists_to
from rating_engine.plan.limits import MAX_PAIRS
from rating_engine.scoring.compiler import operations as op
from rating_engine.scoring.compiler.context import Context, LoopScope
from rating_engine.scoring.compiler.graph import LARGEST, Node, Scope
from rating_engine.scoring.compiler.inputs import Inputs
from rating_engine.scoring.refusals import Site, Wording


class _Run(NamedTuple):
    """Where a loop is worked out."""

    scope: Scope
    into: Scope  # the scope of its results
    first: tuple[Node, ...] = ()  # each of these, in that scope, refuses the result if it is refused itself


def _conditions(test: Formula) -> list[Formula]:
    """Those that are joined by `and`, in the order in which they are tried."""
    return [part for arg in test.args for part in _conditions(arg)] if test.op == "and" else [test]


class Lists:
    def __init__(self, context: Context, inputs: Inputs, lower: Callable[[Formula], Node]) -> None:
        self.context, self.graph, self.inputs, self.lower = context, context.graph, inputs, lower

    def row(self, item: Item) -> Node | None:
        """The item's row in its list's scope; None where that is simply the row being worked out, or its owner."""
        if (chooser := item.chosen_by) and chooser.op == "over":
            self.context.rows[item] = self.lower(chooser)
        elif chooser:
            self.context.rows[item] = self.read(self.inputs.links[chooser.value], chooser.item)
        return self.context.rows.get(item)

    def read(self, value: Node, item: Item) -> Node:
        """From a value for each item of a list to that of one item."""
        if (row := self.row(item)) is None:
            return value
        taken = self.graph.take(value, lists_to(item.items), row)
        return self.graph.add(op.AFTER, row, taken) if item.chosen_by else taken

    def over(self, formula: Formula) -> Node:
        assert formula.loop
        graph, function, run = self.graph, formula.value[0], self._open(formula)
        is_own_scope = run.scope == lists_to(formula.loop.item.items)
        passes, body = self.lower(formula.args[1]), self.lower(formula.args[0])

        def gather(kind: op.GatherKind, value: Node, among: Node = passes) -> Node:
            return graph.gather(op.Gather(kind), value, among, run.scope, run.into)

        def after_first(value: Node) -> Node:
            return reduce(lambda later, needed: graph.add(op.AFTER, needed, later), run.first, value)

        is_whole_list = is_own_scope and passes.constant == 1
        count = graph.whole(graph.count(run.scope, run.into)) if is_whole_list else gather("sum", graph.constant(1))
        if function in ("count", "any", "all"):
            hits = count if function == "count" else gather("sum", body)
            test = (op.LESS, graph.constant(0), hits) if function == "any" else (op.EQUAL, hits, count)
            result = count if function == "count" else graph.whole(graph.add(*test))
        elif function in ("sum", "product"):
            result = graph.check(gather(function, body), self.context.undefined(formula))
        else:
            verb = f"to take the {function} of" if function in ("min", "max", "mean") else "to choose"
            site = self.context.no_items(formula, f"has no item {verb}", is_own_scope)
            count = after_first(count)  # a loop that was refused is not also empty
            if function == "mean":
                total = graph.check(gather("sum", body), self.context.undefined(formula))
                result = graph.add(op.Exactly("/"), total, graph.check(count, site, low=1))
            else:
                result = (
                    gather(function, body) if function in ("min", "max") else self._choose(formula, run, passes, body)
                )
                result = graph.add(op.AFTER, graph.check(count, site, low=1), result)
        result = after_first(result)
        return self.read(result, formula.loop.holder) if is_own_scope else result

    def _choose(self, formula: Formula, run: _Run, passes: Node, key: Node) -> Node:
        """The row of the item with the highest or lowest key, or of the first."""
        assert formula.loop
        graph, function = self.graph, formula.value[0]
        row = self.context.rows.get(formula.loop.item) or graph.row_numbers(run.scope)
        if function != "first":
            key = graph.add(op.Exactly("negative"), key) if function == "lowest" else key
            rank = self._ranks(key, passes, run.scope, run.into)
            passes = graph.select(passes, graph.add(op.EQUAL, rank, graph.constant(1)), graph.constant(0))
        return graph.gather(op.Gather("min"), row, passes, run.scope, run.into)

    def _open(self, formula: Formula) -> _Run:
        """A loop that reads nothing from outside its item's own line runs once, in its list's scope.

        Any other runs again for each row outside it, in a scope of pairs.
        """
        assert formula.loop
        graph, rows, (item, holder) = self.graph, self.context.rows, formula.loop
        items, above, holder_row = lists_to(item.items), lists_to(holder.items), self.row(holder)
        outside = (formula.args[0].free | formula.args[1].free) - {item}
        if all(holder_row is None and one not in rows and one.items in above for one in outside):
            rows.pop(item, None)
            return _Run(items, above)
        into = max((rows[one].scope if one in rows else lists_to(one.items) for one in formula.free), key=len)
        count = graph.count(items, above)
        start = graph.add(op.STARTS, count)
        count, start = (graph.lift(self.read(one, holder), into) for one in (count, start))
        if join := self._join(formula, into):
            order, start, count, first = join
        else:
            order, (count, within_limit) = None, self._limited(formula, count)
            first = (within_limit, *filter(None, [holder_row]))
        scope = self.context.loop_scopes.setdefault((into, count, start), (*into, f"loop {len(graph.owners)}"))
        graph.open_scope(scope, count)
        row = graph.add(op.ADD, start, graph.position(scope))
        rows[item] = row = graph.take(order, items, row) if order else row
        self.context.loops[scope] = LoopScope(item.items, bool(order), graph.take(graph.ordinal(items), items, row))
        return _Run(scope, into, first)

    def _limited(self, formula: Formula, count: Node) -> tuple[Node, Node]:
        """No pairs are made for a policy that would have too many, and it is refused."""
        graph, zero, at = self.graph, self.graph.constant(0), self.context.analysis.space.inputs[formula.value[1]]
        count = graph.select(graph.add(op.IS_TRUE, graph.add(op.LESS, zero, count)), count, zero)
        pairs = graph.gather(op.Gather("sum"), count, graph.constant(1), count.scope, ())
        cause = f" pairs in {self.context.subject}, and the limit is {MAX_PAIRS:,}; a loop that matches ids has none"
        site = Site(at, at.label, (Wording("out_of_range", "makes ", cause),))
        allowed = graph.select(graph.add(op.AT_MOST, pairs, graph.constant(MAX_PAIRS)), count, zero)
        return allowed, graph.check(pairs, site, high=MAX_PAIRS)

    def _join(self, formula: Formula, into: Scope) -> tuple[Node, Node, Node, tuple[Node, ...]] | None:
        """Where the filter starts by matching an id or a rank, only the pairs that match are made, by sorting."""
        assert formula.loop
        graph, (item, holder), (test, *later) = self.graph, formula.loop, _conditions(formula.args[1])
        # An optional link is matched as `not missing(v.driver) and v.driver == id`.
        optional = test.args[0].args[0] if later and test.op == "not" and test.args[0].op == "missing" else None
        test = later[0] if optional else test
        inner, outer = sorted((test.args * 2)[:2] or (test, test), key=lambda side: side.item != item)
        if (
            test.op not in ("==", "same_text")
            or inner.item != item
            or item in outer.free
            or holder in self.context.rows
            or (optional and (optional.item, optional.value) != (item, inner.value))
        ):
            return None
        if test.op == "==" and not all(side.type in ("integer", "date") for side in test.args):
            return None
        items, above = lists_to(item.items), lists_to(holder.items)
        has_one_item = self._is_unique(inner) and items[:-1] == above
        has_one_owner = self._is_unique(outer) and outer.item == Item("".join(into[-1:])) and into[:-1] == above
        if not (has_one_item or has_one_owner):
            return None
        if inner.type == "text":
            keys, key = self.inputs.identity(inner.value), self.read(self.inputs.identity(outer.value), outer.item)
        else:
            known = self.inputs.values if inner.op == "input" else self.context.results
            keys, key = (graph.add(op.AsDouble(), side) for side in (known[inner.value], self.lower(outer)))
        key = graph.lift(key, into)
        # Ids that repeat refuse the policy, but must not make more pairs than there are items.
        wanted = key if has_one_item else graph.add(op.REPEATED, key, graph.owners[into])
        order, start, count = graph.match(wanted, keys, above)
        count = graph.add(op.MINIMUM, count, graph.constant(1)) if has_one_item else count
        # As in the whole loop, any item's key can refuse the policy, and so can the other key if there are items.
        zero, one = graph.constant(0), graph.constant(1)
        compared = graph.add(op.EQUAL, self.inputs.absent[optional.value], zero) if optional else one
        every_key = graph.gather(op.Gather("refusal"), keys, compared, items, above)
        some = graph.add(op.LESS, zero, graph.gather(op.Gather("sum"), one, compared, items, above))
        return order, start, count, (every_key, graph.select(some, key, zero))

    def _is_unique(self, value: Formula) -> bool:
        """Whether no two siblings have the same value."""
        space = self.context.analysis.space
        if value.op == "input":
            return bool(value.item.items) and space.id_of(value.item.items) is space.inputs[value.value]
        source = space.results[value.value] if value.op == "named" else value
        return bool(source and source.op in ("rank", "position"))

    def _ranks(self, key: Node, passes: Node, scope: Scope, into: Scope) -> Node:
        """Among the rows that pass. One of them that is refused refuses them all."""
        graph = self.graph
        every_key = graph.gather(op.Gather("refusal"), key, passes, scope, into)
        ranked = key if passes.constant == 1 else graph.select(passes, key, graph.constant(math.nan))
        return graph.add(
            op.AFTER, every_key, graph.add(op.Rank(), graph.lift(ranked, scope), graph.rows_in(into, scope))
        )

    def of_own_item(self, formula: Formula) -> Node:
        graph, scope = self.graph, lists_to(formula.item.items)
        if formula.op == "position":
            return graph.whole(graph.add(op.ADD, graph.position(scope), graph.constant(1)))
        if formula.op == "rank":
            return self._ranks(self.lower(formula.args[0]), graph.constant(1), scope, scope[:-1])
        return self._share(formula, scope)

    def _share(self, formula: Formula, scope: Scope) -> Node:
        """Counted in the total's last place. A negative total is shared as the positive one is, so that they cancel."""
        graph, context, places = self.graph, self.context, formula.value
        site, zero, one = context.undefined(formula), graph.constant(0), graph.constant(1)

        def exactly(sign: op.Sign, *args: Node) -> Node:
            return graph.add(op.Exactly(sign), *args, site=site)

        def total_of(value: Node) -> Node:
            return graph.check(graph.gather(op.Gather("sum"), value, one, scope, scope[:-1]), site)

        total, weight = map(self.lower, formula.args)
        signed = graph.add(op.Round(places, "half_up", in_units=True), total, site=context.too_large(formula.args[0]))
        units = graph.whole(graph.add(op.ABSOLUTE, signed))
        negative = context.site(formula.args[1], "out_of_range", "is negative, so it cannot be a weight")
        weight = graph.add(
            op.AFTER, graph.check(graph.add(op.Beside(np.zeros(1)), weight), negative, 0, LARGEST), weight
        )
        weights = graph.select(graph.add(op.EQUAL, units, zero), one, total_of(weight))
        earned = exactly("*", units, weight)
        no_weights = context.undefined(formula, "has weights that add to zero", shared=False)
        least = exactly("floor", graph.add(op.Exactly("/"), earned, weights, site=no_weights))
        remainder = exactly("-", earned, exactly("*", least, weights))  # times the weights, so that nothing is divided
        left = graph.add(op.SUBTRACT, units, total_of(least))
        share = graph.add(op.ADD, least, graph.add(op.AT_MOST, self._ranks(remainder, one, scope, scope[:-1]), left))
        share = graph.select(graph.add(op.LESS, signed, zero), graph.add(op.SUBTRACT, zero, share), share)
        return graph.add(op.Written(places), graph.add(op.DIVIDE, share, graph.constant(10**places)))
