"""What it means for the engine to agree with the reference evaluator on one policy."""

from rating_engine.errors import PolicyError
from rating_engine.parity.cases import expectation
from rating_engine.scoring.cases import mismatches


def answer(evaluator, *request):
    try:
        return evaluator.quote(*request)
    except PolicyError as error:
        return error


def breaks_a_declaration(reference, policy):
    try:
        reference.work(policy)
    except PolicyError:
        return True
    return False


def disagreements(engine, reference, policy):
    case = expectation(reference, policy, portable=False)
    if case is None:
        return []
    ours, theirs = answer(engine, policy), answer(reference, policy)
    if found := mismatches(case, ours):
        cause = f" ({theirs})" if isinstance(theirs, PolicyError) else ""
        return [f"{one.output}: engine {one.actual!r}, reference {one.expected!r}{cause}" for one in found]
    if isinstance(ours, PolicyError):
        our_causes, their_causes = ({one[:2] for one in error.refusals} for error in (ours, theirs))
        # The reference stops at values that break their declarations. Past those, it lists every cause.
        if breaks_a_declaration(reference, policy):
            agree = their_causes <= our_causes
        else:  # the engine also sees that one key has no row when another has no value
            agree = our_causes & their_causes and {code for code, _ in our_causes - their_causes} <= {"no_row"}
        return [] if agree else [f"refusals: engine {our_causes} ({ours}), reference {their_causes} ({theirs})"]
    found = []
    # A note on an expression without inputs may name any of the steps that share it.
    steps = reference.outline.definitions
    our_notes, their_notes = (
        {(kind, "" if field in steps else field) for kind, field, _ in quote.notes} for quote in (ours, theirs)
    )
    if our_notes != their_notes:
        found.append(f"notes: only the engine has {our_notes - their_notes}, the reference {their_notes - our_notes}")
    if ours.reasons != theirs.reasons:
        found.append(f"reasons: engine {ours.reasons}, reference {theirs.reasons}")
    if list(map(shape, ours.items())) != list(map(shape, theirs.items())):
        found.append(f"types: engine {ours!r}, reference {theirs!r}")
    return found


def shape(output):
    """An output's name, Python type and decimal places."""
    name, value = output
    if isinstance(value, dict):
        return name, list(map(shape, value.items()))
    return name, type(value), value.as_tuple().exponent if hasattr(value, "as_tuple") else None
