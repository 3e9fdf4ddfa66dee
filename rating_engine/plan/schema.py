"""The typed plan. It mirrors proto/rating/v1/plan.proto, whose comments say what each field means."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, FailFast, Field, StrictBool, StrictStr

from rating_engine.plan.limits import MAX_CASE_DEPTH, MAX_INTEGER
from rating_engine.plan.packed import share_repeats

FORMAT_VERSION = 2  # the newest that this release reads
NO_TERM_START = "none"
REFERENCE_CASE = "reference"  # the name of the case whose policy holds the typical values of an export
NO_ITEMS = "none"  # a list's reference value
SINCE_2 = "since format version 2"  # marks a field that the first release does not know


def _as_struct(value: Any, depth: int = 0) -> Any:
    """A protobuf Struct has only doubles, so the JSON form takes them too and both files hash alike."""
    if depth > MAX_CASE_DEPTH:
        raise ValueError(f"is nested more than {MAX_CASE_DEPTH} deep")
    if value is None or isinstance(value, bool | str):
        return value
    if (isinstance(value, float) and value - value == 0) or (isinstance(value, int) and abs(value) <= MAX_INTEGER):
        return float(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _as_struct(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_struct(item, depth + 1) for item in value]
    raise ValueError(f"{value!r} is not a finite number, text, boolean, list or object")


Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
# Files leave out a field that equals its default, which would lose the sign of -0.0.
NumberOrZero = Annotated[Number, AfterValidator(lambda value: value + 0.0)]
Count = Annotated[int, Field(strict=True, ge=0, lt=2**31)]
# One fault is enough for a long array: millions would fill the memory.
Numbers = Annotated[tuple[Number, ...], FailFast()]
Texts = Annotated[tuple[StrictStr, ...], FailFast()]
Counts = Annotated[tuple[Count, ...], FailFast()]
_SHARED = AfterValidator(share_repeats)
Struct = Annotated[dict[str, Any], AfterValidator(_as_struct)]

ScalarType = Literal["number", "integer", "text", "boolean", "date"]
Link = Literal["log", "identity", "logit", "probit", "cloglog", "loglog", "cauchit", "power"]
BinTail = Literal["error", "constant", "open", "zero"]
SplineTail = Literal["linear", "constant", "polynomial", "periodic", "zero", "error"]
TableTail = Literal["error", "constant", "linear"]
AbsentRule = Literal["error", "coefficient"]


class Part(BaseModel):
    """An immutable part of a plan."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, and their types checked."""
        return type(self)(**{**vars(self), **changes})


class Input(Part):
    name: StrictStr
    type: Literal[ScalarType, "list"]
    column: StrictStr = ""
    description: StrictStr = ""
    min: Number | None = None
    max: Number | None = None
    values: Texts = ()
    optional: StrictBool = False
    default: StrictStr | None = None
    fields: tuple["Input", ...] = ()
    id: StrictStr = ""
    fitted_min: Number | None = None
    fitted_max: Number | None = None
    length: Annotated[Count, SINCE_2] = 0
    verbatim: Annotated[StrictBool, SINCE_2] = False
    id_of: Annotated[StrictStr, SINCE_2] = ""
    min_items: Annotated[Count, SINCE_2] = 0
    max_items: Annotated[Count, SINCE_2] = 0
    reference: Annotated[StrictStr | None, SINCE_2] = None
    ignores: Annotated[Texts, SINCE_2] = ()

    @property
    def label(self) -> str:
        """The name that callers use."""
        return self.column or self.name

    @property
    def required(self) -> bool:
        return not self.optional and self.default is None


class Levels(Part):
    values: Texts
    unseen: AbsentRule = "error"

    @property
    def size(self) -> int:
        return len(self.values) + (self.unseen == "coefficient")


class Bins(Part):
    edges: Numbers
    closed: Literal["left", "right"]
    exclude_lowest: StrictBool = False
    exclude_highest: StrictBool = False
    below: BinTail = "error"
    above: BinTail = "error"

    @property
    def size(self) -> int:
        return len(self.edges) - 1


class Polynomial(Part):
    degree: Count
    center: NumberOrZero = 0.0

    @property
    def size(self) -> int:
        return self.degree + 1


class Hinges(Part):
    knots: Numbers = ()

    @property
    def size(self) -> int:
        return len(self.knots) + 1


class BSpline(Part):
    degree: Count
    knots: Numbers
    below: SplineTail = "linear"
    above: SplineTail = "linear"

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    @property
    def domain(self) -> tuple[float, float]:
        return self.knots[self.degree], self.knots[-self.degree - 1]


Basis = Levels | Bins | Polynomial | Hinges | BSpline


class Axis(Part):
    of: StrictStr
    levels: Levels | None = None
    bins: Bins | None = None
    polynomial: Polynomial | None = None
    hinges: Hinges | None = None
    bspline: BSpline | None = None
    missing: AbsentRule = "error"

    @property
    def bases(self) -> list[Basis]:
        """A checked axis has exactly one."""
        return [basis for basis in (self.levels, self.bins, self.polynomial, self.hinges, self.bspline) if basis]

    @property
    def basis(self) -> Basis:
        return self.bases[0]

    @property
    def size(self) -> int:
        return self.basis.size + (self.missing == "coefficient")


class Term(Part):
    name: StrictStr
    axes: tuple[Axis, ...]
    coefficients: Numbers
    standard_errors: Numbers = ()
    covariance: Numbers = ()
    credibility: Numbers = ()
    direction: Literal["", "increasing", "decreasing"] = ""
    blanks: Annotated[Counts, SINCE_2] = ()
    without_data: Annotated[Counts, SINCE_2] = ()
    without_claims: Annotated[Counts, SINCE_2] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)


class Source(Part):
    library: StrictStr = ""
    version: StrictStr = ""
    formula: StrictStr = ""
    family: StrictStr = ""
    variance_power: Number | None = None
    response: StrictStr = ""
    deviance: Number | None = None
    aic: Number | None = None
    intercept_standard_error: Number | None = None
    details: dict[StrictStr, StrictStr] = {}


class Check(Part):
    name: StrictStr
    of: StrictStr
    min: Number | None = None
    max: Number | None = None
    values: Texts = ()
    optional: StrictBool = False

    @property
    def ends(self) -> list[float]:
        """The bounds that are given."""
        return [end for end in (self.min, self.max) if end is not None]


class Feature(Part):
    of: StrictStr
    levels: Texts = ()
    optional: StrictBool = False

    @property
    def size(self) -> int:
        """The inputs that it gives a network."""
        return (len(self.levels) or 1) + self.optional


class Tree(Part):
    features: Counts = ()
    thresholds: Numbers = ()
    left: Counts = ()
    right: Counts = ()
    missing_left: Counts = ()
    level_counts: Counts = ()
    levels: Counts = ()
    leaves: Numbers


class Forest(Part):
    name: StrictStr
    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]
    tolerance: NumberOrZero = 0.0


class Layer(Part):
    weights: Numbers
    biases: Numbers
    activation: Literal["identity", "relu", "tanh", "logistic", "x_log_x"] = "identity"


class Network(Part):
    name: StrictStr
    features: tuple[Feature, ...]
    layers: tuple[Layer, ...]


class Model(Part):
    name: StrictStr
    link: Link
    power: Number | None = None
    intercept: NumberOrZero = 0.0
    offset: StrictStr = ""
    terms: tuple[Term, ...] = ()
    each: StrictStr = ""
    source: Source | None = None
    checks: Annotated[tuple[Check, ...], SINCE_2] = ()
    forests: Annotated[tuple[Forest, ...], SINCE_2] = ()
    networks: Annotated[tuple[Network, ...], SINCE_2] = ()

    @property
    def feature_terms(self) -> dict[str, Forest | Network]:
        """The terms that have features in place of axes and coefficients, by their path within the model."""
        forests = {f"forests[{index}]": forest for index, forest in enumerate(self.forests)}
        return {**forests, **{f"networks[{index}]": network for index, network in enumerate(self.networks)}}

    @property
    def term_names(self) -> list[str]:
        """Of every kind of term, in the order in which they are added."""
        return [*(term.name for term in self.terms), *(term.name for term in self.feature_terms.values())]

    @property
    def features(self) -> list[tuple[str, str, Feature]]:
        """Each feature, after its path within the model and its term's name."""
        return [
            (f"{path}.features[{index}]", term.name, feature)
            for path, term in self.feature_terms.items()
            for index, feature in enumerate(term.features)
        ]


class Key(Part):
    name: StrictStr
    type: ScalarType
    match: Literal["exact", "range", "prefix", "interpolate"] = "exact"
    of: StrictStr = ""
    cells: Annotated[Texts, _SHARED]
    below: TableTail = "error"
    above: TableTail = "error"
    layered: Annotated[StrictBool, SINCE_2] = False
    fitted_min: Annotated[Number | None, SINCE_2] = None
    fitted_max: Annotated[Number | None, SINCE_2] = None

    @property
    def fitted_ends(self) -> list[float]:
        """Those that are given."""
        return [end for end in (self.fitted_min, self.fitted_max) if end is not None]


class Column(Part):
    name: StrictStr
    numbers: Annotated[Numbers, _SHARED] = ()
    texts: Annotated[Texts, _SHARED] = ()
    blanks: Counts = ()
    fallback: StrictStr | None = None
    shares: Annotated[Counts, SINCE_2] = ()
    share_of: Annotated[StrictStr, SINCE_2] = ""

    @property
    def size(self) -> int:
        return len(self.numbers or self.texts)


class RowNote(Part):
    kind: Literal["default", "fallback", "extrapolation"]
    message: StrictStr
    rows: Counts = ()


class Table(Part):
    name: StrictStr
    description: StrictStr = ""
    keys: tuple[Key, ...] = ()
    columns: tuple[Column, ...]
    file: StrictStr = ""
    file_rows: Counts = ()
    notes: Annotated[tuple[RowNote, ...], SINCE_2] = ()

    @property
    def size(self) -> int:
        return self.columns[0].size

    def row_label(self, row: int) -> str:
        """A row as its author knows it."""
        return f"row {self.file_rows[row] if self.file_rows else row + 1}"


class Step(Part):
    name: StrictStr
    formula: StrictStr
    each: StrictStr = ""
    description: StrictStr = ""


class Rule(Part):
    name: StrictStr
    when: StrictStr
    action: Literal["decline", "refer"]
    message: StrictStr
    each: StrictStr = ""
    values: Annotated[Texts, SINCE_2] = ()


class Case(Part):
    name: StrictStr = ""
    policy: Struct = {}
    status: Literal["priced", "referred", "declined", "invalid"] = "priced"
    expected: Struct = {}
    tolerances: dict[StrictStr, Annotated[Number, Field(ge=0)]] = {}
    origin: Literal["author", "source", "reference"] = "author"


class Effective(Part):
    new_business: StrictStr
    renewal: StrictStr = ""


class Change(Part):
    operation: StrictStr
    description: StrictStr = ""
    parent_hash: StrictStr = ""


class PlanFields(Part):
    """What a plan says. `Plan` adds saving and hashing to it."""

    format_version: Count
    name: StrictStr
    version: StrictStr = ""
    description: StrictStr = ""
    effective: Effective | None = None
    term_start: Annotated[StrictStr, SINCE_2] = ""
    ignores: Annotated[Texts, SINCE_2] = ()
    inputs: tuple[Input, ...] = ()
    tables: tuple[Table, ...] = ()
    models: tuple[Model, ...] = ()
    steps: tuple[Step, ...] = ()
    rules: tuple[Rule, ...] = ()
    outputs: Texts = ()
    cases: tuple[Case, ...] = ()
    history: tuple[Change, ...] = ()

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.outputs or (*(model.name for model in self.models), *(step.name for step in self.steps))
