"""Puts a manual's sections together, checks the plan and runs its test quotes."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from exporter.authoring.declarations import Entry, Heading, RuleSettings, Sets, StepSettings, declared, entries
from exporter.authoring.document import Node, read_document
from exporter.authoring.inputs import read_input
from exporter.authoring.loops import write_out
from exporter.authoring.manual import Files, Manual
from exporter.authoring.mistakes import ManualWarning, Mistakes
from exporter.authoring.models import Models
from exporter.authoring.quotes import QuoteTest
from exporter.authoring.tables import add_table
from rating_engine import load
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.strict.checks import strict_findings
from rating_engine.plan.checks.table_gaps import table_gaps
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Effective, Rule, Step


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
    manual = Manual(Node(1, sections), files, mistakes)
    heading = declared(Heading, Entry("", manual.root), mistakes)

    def section(title: str) -> Iterator[Entry]:
        return entries(sections.get(title), title, mistakes)

    for entry in section("inputs"):
        if item := read_input(entry, manual):
            manual.add(item, entry)
    repeated_rows = {entry.name: add_table(entry, manual) for entry in section("tables")}
    models = Models(manual)
    for entry in section("models"):
        models.add(entry)
    for entry in section("steps"):
        _add_step(entry, manual)
    for entry in section("rules"):
        _add_rule(entry, manual)
    tests = [QuoteTest(entry, mistakes) for entry in section("tests")]
    if heading is None and sections.keys() - Heading.model_fields.keys():
        raise mistakes.error()  # a misspelt section would make every use of its names look wrong

    plan = _assembled(heading or Heading(name="manual"), manual, models)
    analysis = _checked(plan, manual, models)
    plan = models.with_text_rules(plan, analysis)
    findings = strict_findings(plan)
    for finding in findings:
        if finding.code != "doubt":
            mistakes.add(*manual.located(finding))
    if mistakes:
        raise mistakes.error()
    try:
        engine = load(plan)
    except PlanError as error:
        for fault in error.faults:
            manual.report(fault)
        raise mistakes.error() from None
    cases = tuple(test.run(engine, files) for test in tests)
    if mistakes:
        raise mistakes.error()
    unused = (*findings, *_unused(plan, analysis))
    doubts = sorted(map(manual.located, (*table_gaps(plan, with_declared=False), *unused)), key=lambda doubt: doubt[0])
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


def _add_step(entry: Entry, manual: Manual) -> None:
    if step := declared(StepSettings, entry, manual.mistakes):
        part = Step(name=entry.name, formula=step.formula, each=step.each, description=step.description.strip())
        manual.add(part, entry)
    else:
        manual.unusable.add(entry.name)


def _add_rule(entry: Entry, manual: Manual) -> None:
    if rule := declared(RuleSettings, entry, manual.mistakes):
        part = Rule(
            name=entry.name,
            when=rule.decline_if or rule.refer_if,
            action="decline" if rule.decline_if else "refer",
            message=rule.message.strip(),
            each=rule.each,
        )
        manual.add(part, entry)


def _assembled(heading: Heading, manual: Manual, models: Models) -> Plan:
    named = (part.name for part in (*manual.parts("models"), *manual.parts("steps")) if part.name not in models.helpers)
    return Plan(
        format_version=1,
        name=heading.name,
        version=heading.version,
        description=heading.description.strip(),
        effective=heading.effective and Effective(**dict(heading.effective)),
        term_start=heading.term_start,
        ignores=heading.ignores,
        outputs=heading.outputs or (tuple(named) if models.helpers else ()),
        history=tuple(manual.history),
        inputs=tuple(map(models.with_fitted_range, manual.parts("inputs"))),
        **{section: manual.parts(section) for section in manual.sections if section != "inputs"},
    )


def _checked(plan: Plan, manual: Manual, models: Models) -> Analysis:
    faults: tuple[Fault, ...] = ()
    try:
        analysis = check_plan(plan)
    except PlanError as error:
        faults, analysis = error.faults, Analysis(plan)
    # A badly bound input is one mistake, however many terms read it.
    faulty = models.check_bindings(analysis)
    for fault in faults:
        if (placed := manual.placed(fault.path)) is None or placed.entry.name not in faulty:
            manual.report(fault)
    if faults or manual.mistakes:
        raise manual.mistakes.error()
    return analysis


def _unused(plan: Plan, analysis: Analysis) -> Iterator[Fault]:
    """A factor that no formula applies is most likely one that was forgotten."""
    used = set(plan.output_names).union(*analysis.reads.values())
    for section in ("tables", "models", "steps"):
        for index, part in enumerate(getattr(plan, section)):
            if part.name not in used:
                yield Fault(f"{section}[{index}]", "is never used")
