"""The settings of each entry in a manual, and the wording of mistakes in them."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from exporter.authoring.document import EACH, Node
from exporter.authoring.mistakes import Mistakes
from exporter.shaping.rounding import Rounding
from exporter.tables.layout import Formula, KeyLayout, Number, Settings, Size, TableLayout, ValueLayout, Words, by_name
from rating_engine.plan.expressions.namespace import suggestion
from rating_engine.plan.limits import MAX_EXPRESSION_LENGTH
from rating_engine.plan.schema import ScalarType
from rating_engine.plan.wording import shown
from rating_engine.results import Status

S = TypeVar("S", bound=BaseModel)


def _short_for(setting: str) -> Any:
    """Lets an entry that is only text stand for one setting."""
    return model_validator(mode="before")(lambda value: {setting: value} if isinstance(value, str) else value)


class Dates(Settings):
    new_business: str
    renewal: str = ""

    _shorthand = _short_for("new_business")


def _not_a_change(text: Any) -> Any:
    if isinstance(text, str) and ("%" in text or text.strip().startswith("+")):
        raise ValueError(f"is a factor, not a change such as {shown(text)}: for 3% more, write 1.03")
    return text


class Level(Settings):
    """A factor for a base rate, or an amount to add to one."""

    factor: Annotated[Size | None, BeforeValidator(_not_a_change)] = None
    add: Number | None = None

    _shorthand = _short_for("factor")


class Heading(Settings):
    """The top level. Its sections are read entry by entry, so that one mistake hides no other."""

    name: str
    extends: str = ""
    remove: Any = None
    version: str = ""
    description: str = ""
    effective: Dates | None = None
    term_start: str = ""
    ignores: Words = ()
    rounding: Rounding | None = None
    rate_level: dict[str, Level] = Field(default_factory=dict)
    sets: Any = None
    inputs: Any = None
    tables: Any = None
    models: Any = None
    plans: Any = None
    steps: Any = None
    rules: Any = None
    outputs: Words = ()
    tests: Any = None


class Sets(Settings):
    sets: dict[str, Annotated[dict[str, dict[str, str]], BeforeValidator(by_name), Field(min_length=1)]] = Field(
        default_factory=dict
    )


class InputSettings(Settings):
    type: Literal[ScalarType, "list"] | None = None
    column: str = ""
    description: str = ""
    min: str | None = None
    max: str | None = None
    min_items: str | None = None
    max_items: str | None = None
    values: Words = ()
    length: Annotated[int, Field(gt=0, le=1000)] = 0
    optional: bool = False
    default: str | None = None
    reference: str | None = None
    fields: Any = None
    id: str = ""
    id_of: str = ""
    ignores: Words = ()

    _shorthand = _short_for("type")

    @model_validator(mode="after")
    def _has_type(self) -> Self:
        if self.type is None and self.fields is None and not self.id_of:
            raise ValueError(f"needs a type ({', '.join(get_args(ScalarType))}), or fields if it is a list")
        return self


class ModelSettings(Settings):
    file: str
    output: str = ""
    inputs: dict[str, Formula] = Field(default_factory=dict)
    each: str = ""

    _shorthand = _short_for("file")


class PlanSettings(Settings):
    file: str
    inputs: dict[str, Formula] = Field(default_factory=dict)
    when: Formula = ""
    rules: bool = True
    each: str = ""

    _shorthand = _short_for("file")


class StepSettings(Settings):
    formula: Formula
    description: str = ""
    each: str = ""

    _shorthand = _short_for("formula")


class RuleSettings(Settings):
    decline_if: Formula = ""
    refer_if: Formula = ""
    message: str
    each: str = ""

    @model_validator(mode="after")
    def _has_condition(self) -> Self:
        if bool(self.decline_if) == bool(self.refer_if):
            raise ValueError("needs either decline_if or refer_if")
        return self


class QuoteSettings(Settings):
    policy: Any
    status: Status = "priced"
    expect: dict[str, Any] = Field(default_factory=dict)
    within: Annotated[Number, Field(ge=0)] | None = None
    reasons: Words | None = None
    refused: str = ""


class Entry(NamedTuple):
    """A named entry of a section."""

    name: str
    node: Node
    each: str = (
        ""  # the lists that its headings name, with spaces between, until `Manual.scoped` makes one path of them
    )
    exceptions: tuple[Node, ...] = ()  # a table's changes to its rows, from each manual in turn


def entries(section: Node | None, title: str, mistakes: Mistakes, each: str = "") -> Iterator[Entry]:
    if section is None or section.value is None:
        return
    if not isinstance(section.value, dict):
        mistakes.add(section.line, f"{title} must be `name: ...` entries, without dashes")
        return
    takes_each = title in ("models", "plans", "steps", "rules")
    for name, node in section.value.items():
        if not (heading := EACH.fullmatch(name)) or title == "tests":
            own = node.settings["each"].value if takes_each and "each" in node.settings else ""
            yield Entry(name, node, f"{each} {own}".strip() if isinstance(own, str) else each)
        elif takes_each:
            yield from entries(node, title, mistakes, f"{each} {heading[1]}".strip())
        else:
            mistakes.add(node.line, "each heads only models, plans, steps and rules")


def is_formula(path: tuple[str, ...]) -> bool:
    """`path` holds the names on the way to a setting, without the headings."""
    match path:
        case ("steps", _) | ("steps", _, "formula") | ("rules", _, "decline_if" | "refer_if"):
            return True
        case ("tables", _, "keys", _, "of") | ("models" | "plans", _, "inputs", _) | ("plans", _, "when"):
            return True
        case ("tables", _, "percent_of" | "share_of") | ("tables", _, "values", _, "percent_of" | "share_of"):
            return True
    return False


def is_message(path: tuple[str, ...]) -> bool:
    return len(path) == 3 and (path[0], path[2]) == ("rules", "message")


def declared(kind: type[S], entry: Entry, mistakes: Mistakes) -> S | None:
    """An entry's settings, or None if they hold a mistake."""
    try:
        settings = kind.model_validate(entry.node.plain())
    except ValidationError as error:
        for detail in error.errors(include_url=False):
            line = entry.node.at(*detail["loc"]).line
            mistakes.add(line, _wording(kind, entry.name, detail))
        return None
    return settings.model_copy(update={"each": entry.each}) if entry.each else settings


_EXPECTED = {
    "string_type": "text",
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "float_parsing": "a number, such as 0.01",
    "decimal_type": "a number",
    "tuple_type": "a list",
    "dict_type": "`name: ...` entries",
    "model_type": "`setting: ...` entries",
}
_NESTED: Mapping[tuple[type[BaseModel], str], type[BaseModel]] = {
    (TableLayout, "keys"): KeyLayout,
    (TableLayout, "values"): ValueLayout,
    (Heading, "effective"): Dates,
    (Heading, "rounding"): Rounding,
}


def _wording(kind: type[BaseModel], name: str, detail: ErrorDetails) -> str:
    location = [str(step) for step in detail["loc"] if isinstance(step, str)]
    if detail["type"] in ("extra_forbidden", "missing"):
        owner = ".".join(filter(None, (name, *location[:-1]))) or "the manual"
        if detail["type"] == "missing":
            return f"{owner} needs {location[-1]}"
        known = (_NESTED.get((kind, location[0]), kind) if location[:-1] else kind).model_fields
        hint = suggestion(location[-1][:100], known) or f"; it takes {', '.join(known)}"
        return f"{owner} has no setting {shown(location[-1])}{hint}"
    subject = ".".join(filter(None, (name, *location))) or "the manual"
    if detail["type"] == "value_error":
        return f"{subject} {detail['ctx']['error']}"
    if detail["input"] is None:
        return f"{subject} has no value"
    if detail["type"] == "string_too_long":
        return f"{subject} is longer than {MAX_EXPRESSION_LENGTH:,} characters; split it into steps"
    if detail["type"] in ("too_short", "too_long"):
        return f"{subject} {'is empty' if detail['type'] == 'too_short' else 'takes only one entry'}"
    expected = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Input should be ")
    return f"{subject} must be {expected}, not {shown(detail['input'])}"
