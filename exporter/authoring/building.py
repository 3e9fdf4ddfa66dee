"""Puts a manual's sections together, checks the plan and runs its test quotes."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from exporter.authoring.commas import comma_in_number
from exporter.authoring.declarations import Entry, Heading, RuleSettings, Sets, StepSettings, declared, entries
from exporter.authoring.document import Node, read_document
from exporter.authoring.draft import Draft, expressions_of, words_in
from exporter.authoring.files import Files
from exporter.authoring.inputs import read_input
from exporter.authoring.loops import write_out
from exporter.authoring.mistakes import ManualWarning, Mistakes
from exporter.authoring.models import Models
from exporter.authoring.quotes import QuoteTest
from exporter.authoring.tables import add_table
from rating_engine import load
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.analysis import analyse
from rating_engine.plan.checks import check_plan
from rating_engine.plan.schema import Effective, Plan, Rule, Step
from rating_engine.plan.strict.checks import strict_findings
from rating_engine.plan.table_checks import table_gaps


@dataclass(frozen=True)
class Built:
    plan: Plan
    warnings: tuple[Fault, ...]  # gaps in tables, and parts that are never used
    repeated_rows: dict[str, int]  # by table, the rows left out for repeating another exactly
    files: frozenset[Path]
    folder: Path


def build(folder: str | os.PathLike[str]) -> Plan:
    """The self-contained plan of the rate manual in a folder, with its test quotes run and embedded as cases.

    A BuildError, which is an ExportError, lists every mistake. A gap in a table is a ManualWarning.
    """
    built = build_manual(folder)
    for warning in built.warnings:
        warnings.warn(str(warning), ManualWarning, stacklevel=2)
    return built.plan


def build_manual(folder: str | os.PathLike[str]) -> Built:
    files = Files(folder)
    mistakes = Mistakes(files.manual.name)
    sections = _sections(read_document(files.manual, mistakes), mistakes)
    draft = Draft(Node(1, sections), mistakes)
    heading = declared(Heading, Entry("", draft.root), mistakes)

    def section(title: str) -> Iterator[Entry]:
        return entries(sections.get(title), title, mistakes)

    for entry in section("inputs"):
        if item := read_input(entry, draft):
            draft.add(item, entry)
    repeated_rows = {entry.name: add_table(entry, draft, files) for entry in section("tables")}
    models = Models(draft, files)
    for entry in section("models"):
        models.add(entry)
    for entry in section("steps"):
        _add_step(entry, draft)
    for entry in section("rules"):
        _add_rule(entry, draft)
    tests = [QuoteTest(entry, mistakes) for entry in section("tests")]
    if heading is None and sections.keys() - Heading.model_fields.keys():
        raise mistakes.error()  # a misspelt section would make every use of its names look wrong

    plan = _checked(_assembled(heading or Heading(name="manual"), draft, models), draft, models)
    findings = strict_findings(plan)
    for finding in findings:
        if finding.is_mistake:
            mistakes.add(*draft.located(finding.fault))
    if mistakes:
        raise mistakes.error()
    try:
        engine = load(plan)
    except PlanError as error:
        for fault in error.faults:
            draft.report(fault)
        raise mistakes.error() from None
    cases = tuple(test.run(engine, files) for test in tests)
    if mistakes:
        raise mistakes.error()
    unused = (*(finding.fault for finding in findings), *_unused(plan, draft))
    doubts = sorted(map(draft.located, (*table_gaps(plan), *unused)), key=lambda doubt: doubt[0])
    return Built(
        plan.model_copy(update={"cases": cases}),
        tuple(Fault(mistakes.place(line), message) for line, message in doubts),
        {name: count for name, count in repeated_rows.items() if count},
        frozenset(files.read),
        files.folder,
    )


def _sections(root: Node, mistakes: Mistakes) -> dict[str, Node]:
    """The manual's top level, with its loops written out."""
    if not isinstance(root.value, dict):
        mistakes.add(root.line, "a manual is made of `name: ...` entries, such as name, inputs and steps")
        raise mistakes.error()
    declaration = Node(root.line, {title: node for title, node in root.value.items() if title == "sets"})
    if (sets := declared(Sets, Entry("", declaration), mistakes)) is None:
        raise mistakes.error()
    sections = write_out(root, sets.sets, mistakes).value
    assert isinstance(sections, dict)
    for entry in entries(sections.get("inputs"), "inputs", mistakes):
        if entry.name in sets.sets:
            mistakes.add(entry.node.line, f"{entry.name} is also the name of a set")
    return sections


def _add_step(entry: Entry, draft: Draft) -> None:
    if step := declared(StepSettings, entry, draft.mistakes):
        part = Step(name=entry.name, formula=step.formula, each=step.each, description=step.description.strip())
        draft.add(part, entry)
    else:
        draft.unusable.add(entry.name)


def _add_rule(entry: Entry, draft: Draft) -> None:
    if rule := declared(RuleSettings, entry, draft.mistakes):
        part = Rule(
            name=entry.name,
            when=rule.decline_if or rule.refer_if,
            action="decline" if rule.decline_if else "refer",
            message=rule.message.strip(),
            each=rule.each,
        )
        draft.add(part, entry)


def _assembled(heading: Heading, draft: Draft, models: Models) -> Plan:
    named = (part.name for part in (*draft.parts("models"), *draft.parts("steps")) if part.name not in models.helpers)
    return Plan(
        format_version=1,
        name=heading.name,
        version=heading.version,
        description=heading.description.strip(),
        effective=heading.effective and Effective(**dict(heading.effective)),
        term_start=heading.term_start,
        ignores=heading.ignores,
        outputs=heading.outputs or (tuple(named) if models.helpers else ()),
        history=tuple(draft.history),
        inputs=tuple(map(models.with_fitted_range, draft.parts("inputs"))),
        **{section: draft.parts(section) for section in draft.sections if section != "inputs"},
    )


def _checked(plan: Plan, draft: Draft, models: Models) -> Plan:
    faults: tuple[Fault, ...] = ()
    try:
        analysis = check_plan(plan)
    except PlanError as error:
        faults, analysis = error.faults, analyse(plan)
    # A badly bound input is one mistake, however many terms read it.
    faulty = models.check_bindings(analysis)
    for part, entry in (placed for section in draft.sections.values() for placed in section):
        for problem in filter(None, map(comma_in_number, dict.fromkeys(expressions_of(part)))):
            draft.mistakes.add(entry.node.line, f"{entry.name}: {problem}")
    for fault in faults:
        if (placed := draft.placed(fault.path)) is None or placed.entry.name not in faulty:
            draft.report(fault)
    if faults or draft.mistakes:
        raise draft.mistakes.error()
    return plan


def _unused(plan: Plan, draft: Draft) -> Iterator[Fault]:
    """A factor that no formula applies is most likely one that was forgotten."""
    used = {*plan.output_names}
    for placed in (placed for section in draft.sections.values() for placed in section):
        used.update(word for word in words_in(placed.part) if word != placed.part.name)
    for section in ("tables", "models", "steps"):
        for index, part in enumerate(draft.parts(section)):
            if part.name not in used:
                yield Fault(f"{section}[{index}]", "is never used")
