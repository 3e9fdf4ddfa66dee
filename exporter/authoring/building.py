"""Puts a manual's sections together, checks the plan and runs its test quotes."""

import os
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from exporter.authoring.declarations import Entry, Heading, RuleSettings, StepSettings, declared
from exporter.authoring.doubts import unused_parts, warnings_of
from exporter.authoring.embedding import Calls, embed_plans
from exporter.authoring.extending import Written, read_manual
from exporter.authoring.inputs import read_input
from exporter.authoring.manual import Files, Manual
from exporter.authoring.messages import read_message
from exporter.authoring.mistakes import Line, ManualWarning, Mistakes
from exporter.authoring.models import Models
from exporter.authoring.quotes import NEW_PRICES, QuoteTest
from exporter.authoring.references import with_inherited_references
from exporter.authoring.rows import add_rows, as_stored
from exporter.authoring.setting import with_rates_set
from rating_engine import load
from rating_engine.errors import Fault, PlanError
from rating_engine.plan.checks.plans import check_plan
from rating_engine.plan.checks.strict.checks import strict_findings
from rating_engine.plan.checks.strict.spelling import Spellings
from rating_engine.plan.expressions.analysis import Analysis
from rating_engine.plan.expressions.formula import inputs_at
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.plans import Plan
from rating_engine.plan.schema import Effective, Rule, Step


@dataclass(frozen=True)
class Built:
    plan: Plan
    warnings: tuple[Fault, ...]  # gaps in tables, and parts that are never used
    repeated_rows: dict[str, int]  # by table, the rows left out for repeating another exactly
    files: frozenset[Path]
    folder: Path
    written: Written
    heading: Heading
    unset: Plan  # before its rounding and rate level


def build(folder: str | os.PathLike[str]) -> Plan:
    """The self-contained plan of the rate manual in a folder, with its test quotes run and embedded as cases.

    A BuildError, which is an ExportError, lists every mistake. A gap in a table is a ManualWarning.
    """
    built = build_manual(folder)
    for warning in built.warnings:
        warnings.warn(str(warning), ManualWarning, stacklevel=2)
    return built.plan


def build_manual(
    folder: str | os.PathLike[str],
    *,
    text: bytes | None = None,
    stale_tests: bool = False,
    fits: Mapping[str, Plan] | None = None,
) -> Built:
    """`text` stands in for the YAML file. `fits` stand in for exported models, and the rates are then not set."""
    files = Files(folder)
    mistakes = Mistakes(files.manual.name)
    written = read_manual(files, mistakes, text)
    manual = Manual(written.heading, files, mistakes)
    heading = declared(Heading, Entry("", manual.root), mistakes)
    calls = Calls(written.sections["plans"])
    sections = {title: [calls.renamed(title, entry) for entry in own] for title, own in written.sections.items()}
    outputs = {name: calls.formula(name, manual.root.at("outputs").line) for name in heading.outputs} if heading else {}
    models = Models(manual, fits or {})

    inputs = {entry.name: entry.node for entry in sections["inputs"]}
    for entry in sections["inputs"]:
        if item := read_input(entry, inputs, manual):
            manual.add(item, entry)
    named = [*sections["tables"], *sections["models"], *sections["steps"]]
    models.bindings += embed_plans(sections["plans"], named, calls, manual)
    _check_names(written, manual)
    repeated_rows = {entry.name: add_rows(entry, manual) for entry in sections["tables"]}
    for title, add in (
        ("models", models.add),
        ("steps", partial(_add_step, manual)),
        ("rules", partial(_add_rule, manual)),
    ):
        for entry in filter(None, map(manual.scoped, sections[title])):
            add(entry)
    tests = [QuoteTest(entry, mistakes) for entry in sections["tests"]]
    if heading is None and manual.root.settings.keys() - Heading.model_fields.keys():
        raise mistakes.error()  # a misspelt section would make every use of its names look wrong

    plan = _assembled(heading or Heading(name="manual"), tuple(_outputs(outputs, manual)), manual, models)
    analysis = _checked(plan, manual, models)
    plan = models.with_text_rules(plan, analysis)
    findings = [finding for finding in strict_findings(plan) if _is_the_authors(finding, manual)]
    for finding in findings:
        if finding.code != "doubt":
            mistakes.add(*manual.located(finding))
    unused = [*unused_parts(analysis, manual), *_unread_plans(sections["plans"], calls)]
    _check_additions(written, analysis, {name for _, name in unused}, mistakes)
    if (tables := tuple(map(as_stored, plan.tables))) != plan.tables:
        plan = plan.model_copy(update={"tables": tables})
    if mistakes:
        raise mistakes.error()
    assert heading
    unset, plan = plan, plan if fits else with_rates_set(plan, heading, manual, models.typical)
    try:
        engine = load(plan)
    except PlanError as error:
        for fault in error.faults:
            manual.report(fault)
        raise mistakes.error() from None
    cases = () if fits else tuple(test.run(engine, files, stale_tests) for test in tests)
    if mistakes:
        raise mistakes.error(NEW_PRICES * any(test.has_other_prices for test in tests))
    return Built(
        with_inherited_references(plan.model_copy(update={"cases": cases}), models.bindings, analysis, engine),
        warnings_of(analysis, findings, unused, manual),
        {name: count for name, count in repeated_rows.items() if count},
        frozenset(files.read),
        files.folder,
        written,
        heading,
        unset,
    )


def _check_names(written: Written, manual: Manual) -> None:
    """Sets and embedded plans are not names of the finished plan, so its own checks do not see them."""
    for part, entry in manual.sections["inputs"]:
        for at in inputs_at([part]):
            if at.input.name in written.sets and (at.input.type == "list" or not at.parent):
                manual.mistakes.add(entry.node.line, f"{at.input.name} is also the name of a set")
    others = (entry for title in ("inputs", "tables", "models", "steps") for entry in written.sections[title])
    taken = {*(entry.name for entry in others), *(at.input.name for at in manual.inputs.values())}
    for entry in written.sections["plans"]:
        if entry.name in taken:
            manual.mistakes.add(entry.node.line, f"{entry.name} names both a plan and something else; rename one")
        taken.add(entry.name)


def _add_step(manual: Manual, entry: Entry) -> None:
    if step := declared(StepSettings, entry, manual.mistakes):
        part = Step(name=entry.name, formula=step.formula, each=step.each, description=step.description.strip())
        manual.add(part, entry)
    else:
        manual.unusable.add(entry.name)


def _add_rule(manual: Manual, entry: Entry) -> None:
    if rule := declared(RuleSettings, entry, manual.mistakes):
        message, values = read_message(rule.message)
        part = Rule(
            name=entry.name,
            when=rule.decline_if or rule.refer_if,
            action="decline" if rule.decline_if else "refer",
            message=message,
            values=values,
            each=rule.each,
        )
        manual.add(part, entry)


def _outputs(outputs: Mapping[str, str], manual: Manual) -> Iterator[str]:
    """The output `last_year.premium` leaves as `last_year_premium`. `outputs` gives each one's name in the plan."""
    parts = {part.name: part for part in (*manual.parts("models"), *manual.parts("steps"))}
    for written, name in outputs.items():
        if written != name and name in parts:
            step = Step(name=written.replace(".", "_"), formula=name, each=parts[name].each)
            manual.add(step, Entry(written, manual.root.at("outputs")))
            name = step.name
        yield name


def _assembled(heading: Heading, outputs: tuple[str, ...], manual: Manual, models: Models) -> Plan:
    named = (part.name for part in (*manual.parts("models"), *manual.parts("steps")) if part.name not in manual.helpers)
    return Plan(
        format_version=1,
        name=heading.name,
        version=heading.version,
        description=heading.description.strip(),
        effective=heading.effective and Effective(**dict(heading.effective)),
        term_start=heading.term_start,
        ignores=heading.ignores,
        outputs=outputs or (tuple(named) if manual.helpers else ()),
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


def _is_the_authors(finding: Fault, manual: Manual) -> bool:
    """A manual need not use all that it takes from elsewhere, but it must spell what it does use alike."""
    if (placed := manual.placed(finding.path)) is None:
        return True
    if finding.code == "never_true":
        limited = next(entry for part, entry in manual.sections["inputs"] if part.name == finding.subject.split(".")[0])
        is_narrowed_by_exception = limited.node.line.file == manual.mistakes.file != placed.entry.node.line.file
        return placed.part.name not in manual.imported and not is_narrowed_by_exception
    is_embedded = placed.part.name in manual.imported and placed.entry.name in manual.embedded
    return not is_embedded or finding.code == "length" or bool(finding.related and finding.code != "doubt")


def _unread_plans(plans: list[Entry], calls: Calls) -> Iterator[tuple[Line, str]]:
    for entry in plans:
        if not calls.read[entry.name] and "rules" not in entry.node.settings:
            yield entry.node.line, entry.name


def _check_additions(written: Written, analysis: Analysis, unused: set[str], mistakes: Mistakes) -> None:
    """An exception whose name is misspelt would replace nothing, and leave the old rate in force."""
    read = set[str]().union(*analysis.reads.values())
    listed = written.heading.settings.get("outputs")
    read |= set(analysis.plan.outputs if listed else ())
    spellings = Spellings(written.inherited & {*analysis.space.definitions, *analysis.space.tables})
    for name, node, *_ in written.added:
        is_idle = name in analysis.space.definitions and name not in read
        if name in unused or (is_idle and set(spellings.misspelt(name)) - {name}):
            hint = suggestion(name, written.inherited - {name})
            mistakes.add(node.line, f"{name} replaces nothing in the manual that this extends, and is not read{hint}")
