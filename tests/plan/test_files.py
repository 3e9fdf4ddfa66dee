import difflib
import hashlib
import json
import random
import struct

import pytest
from google.protobuf import json_format

from rating_engine.errors import PlanError
from rating_engine.generated import plan_pb2
from rating_engine.plan.limits import MAX_FILE_BYTES
from rating_engine.plan.plans import parse_plan, read_plan, to_message
from tests.plan.documents import changed, full_document, term

forms = pytest.mark.parametrize("suffix", [".json", ".pb"])


@pytest.fixture(scope="module")
def plan():
    return parse_plan(full_document())


@pytest.fixture
def refusal(tmp_path):
    def read(data, suffix):
        (path := tmp_path / f"plan{suffix}").write_bytes(data)
        with pytest.raises(PlanError) as caught:
            read_plan(path)
        return str(caught.value)

    return read


def saved(plan, folder, suffix):
    plan.save(path := folder / f"saved{suffix}")
    return path


def with_coefficients(numbers):
    axis = {"of": "age", "levels": {"values": [str(index) for index in range(len(numbers))]}}
    return changed({"models[0].terms[0]": term("age", numbers, axis), "cases[1].policy": {"fields": numbers}})


@forms
def test_a_saved_plan_reads_back_equal_and_with_the_same_hash(plan, tmp_path, suffix):
    again = read_plan(saved(plan, tmp_path, suffix))
    assert (again, again.content_hash) == (plan, plan.content_hash)


@forms
def test_every_float_keeps_its_bits(tmp_path, suffix):
    numbers = [x for x in struct.unpack("2000d", random.Random(0).randbytes(16000)) if x - x == 0]
    numbers += [-0.0, 5e-324, 1.7976931348623157e308, 0.1 + 0.2, 1e22, 2.0**53 + 2]
    again = read_plan(saved(parse_plan(with_coefficients(numbers)), tmp_path, suffix))
    for kept in (again.models[0].terms[0].coefficients, again.cases[1].policy["fields"]):
        assert list(map(float.hex, kept)) == list(map(float.hex, numbers))


@forms
def test_zeros_and_empty_parts_stay_apart_from_absent_ones(tmp_path, suffix):
    terms = [
        term("flat", [0], {"of": "age", "polynomial": {"degree": 0}}),
        term("line", [0], {"of": "age", "hinges": {}}),
        term("any", [0], {"of": "region", "levels": {"values": [], "unseen": "coefficient"}}),
    ]
    plan = parse_plan(changed({"models[0].terms": terms, "models[0].source": {}, "tables[0].columns[1].fallback": ""}))
    again = read_plan(saved(plan, tmp_path, suffix))
    assert again == plan and again.inputs[0].min == 0 and again.inputs[2].min is None


def test_the_json_file_is_protojson_of_the_same_message(plan, tmp_path):
    message = json_format.Parse(saved(plan, tmp_path, ".json").read_text("utf-8"), plan_pb2.Plan())
    assert message == plan_pb2.Plan.FromString(saved(plan, tmp_path, ".pb").read_bytes())


def test_files_written_by_protobuf_itself_are_read(plan, tmp_path):
    message = json_format.ParseDict(full_document(), plan_pb2.Plan())
    (tmp_path / "a.pb").write_bytes(message.SerializeToString())
    (tmp_path / "a.json").write_text(json_format.MessageToJson(message, preserving_proto_field_name=True))
    assert read_plan(tmp_path / "a.pb") == read_plan(tmp_path / "a.json") == plan


def test_one_changed_coefficient_changes_one_short_line(tmp_path):
    numbers = [index / 7 for index in range(500)]
    files = []
    for middle in (1.0, 0.123456789012345):
        document = with_coefficients([*numbers, middle, *numbers]) | {"cases": []}
        files.append(saved(parse_plan(document), tmp_path, ".json").read_text("utf-8").splitlines())
    assert sum(line.startswith("+ ") for line in difflib.ndiff(*files)) == 1
    assert len(files[0]) < 600 and max(map(len, files[0])) < 140


def test_the_hash_is_of_the_documented_encoding():
    document = {"format_version": 1, "name": "é", "inputs": [{"name": "x", "type": "number", "optional": True}]}
    axes = [{"of": "x", "hinges": {"knots": []}, "missing": "error"}]
    document["models"] = [{"name": "m", "link": "log", "intercept": 0, "terms": [term("t", [0.5], *axes)]}]
    document |= {"outputs": ["m"], "cases": [{"policy": {"x": None}, "status": "invalid"}]}
    encoding = (
        b"{scases\xff[{spolicy\xff{sx\xffn}sstatus\xffsinvalid\xff}]sformat_version\xffd\x3f\xf0\0\0\0\0\0\0"
        b"sinputs\xff[{sname\xffsx\xffsoptional\xfftstype\xffsnumber\xff}]"
        b"smodels\xff[{slink\xffslog\xffsname\xffsm\xffsterms\xff[{saxes\xff[{shinges\xff{}sof\xffsx\xff}]"
        b"scoefficients\xffD\0\0\0\x01\x3f\xe0\0\0\0\0\0\0sname\xffst\xff}]}]sname\xffs\xc3\xa9\xffsoutputs\xff[sm\xff]}"
    )
    assert parse_plan(document).content_hash == hashlib.sha256(encoding).hexdigest()


def test_the_hash_never_changes_between_releases(plan):
    assert plan.content_hash == "08104f48d4a6f4d504f5e4eb09c250bf3bb2f7512d8bdac70884dd11a709266b"


@pytest.mark.parametrize(
    "change",
    [
        {"models[0].intercept": -2.1000000000000005},
        {"inputs[2].min": 0},
        {"cases[0].policy.age": "30"},
        {"version": "2"},
    ],
)
def test_any_change_changes_the_hash(plan, change):
    assert parse_plan(changed(change)).content_hash != plan.content_hash


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_layout_key_order_and_byte_order_marks_change_nothing(plan, tmp_path, encoding):
    text = json.dumps(full_document(), indent=1, sort_keys=True, ensure_ascii=False)
    (path := tmp_path / "PLAN.JSON").write_text(text, encoding, newline="\r\n")
    assert read_plan(path).content_hash == plan.content_hash


@forms
def test_a_file_cut_at_any_byte_is_called_cut_off(plan, tmp_path, refusal, suffix):
    data = saved(plan, tmp_path, suffix).read_bytes().rstrip(b"\n" if suffix == ".json" else b"")
    for length in range(1, len(data)):
        assert "is cut off" in refusal(data[:length], suffix), data[:length][-30:]


@forms
def test_an_empty_file_is_refused(refusal, suffix):
    assert refusal(b"", suffix).endswith("is empty")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b'{"name": "a", "version": "1", "version": "2"}', "gives 'version' more than once in the object named 'a'"),
        (b'{"format_version": 1, "name": "a", "inputs": [{"min": NaN}]}', "inputs[0].min: must be a finite number"),
        (b'{"format_version": 1, "name": "a", "inputs": [{"min": 1e999}]}', "inputs[0].min: must be a finite number"),
        (b'{"formatVersion": 1}', "did you mean 'format_version'?"),
        (b'{"name": "a",\n "inputs": [1,]}', "is not valid JSON at line 2, column"),
        (b"{}{}", "is not valid JSON at line 1, column 3: Extra data"),
        (b'{"name": "\\ud800"}', "half of a Unicode character"),
        (b'{"name": "\xe9t\xe9"}', "is not JSON text in UTF-8"),
        (b"[]", "must hold one JSON object"),
        (b"[" * 200_000, "is nested too deeply"),
        (b'{"inputs": [' + b'{"fields": [' * 300 + b"]}" * 301, "is nested too deeply"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_json_that_is_no_plan_is_refused_with_its_cause(refusal, data, words):
    assert words in refusal(data, ".json")


def test_joined_binary_files_are_refused_though_protobuf_would_merge_them(plan, refusal):
    data = to_message(plan).SerializeToString()
    other = plan_pb2.Plan(name="other", steps=[{"name": "fee", "formula": "1"}])
    for joined in (data + data, data + other.SerializeToString(), other.SerializeToString() + data):
        assert "more than one plan" in refusal(joined, ".pb")


def test_an_unknown_binary_field_is_reported_with_its_path_beside_other_faults(plan, refusal):
    message = to_message(plan)
    message.models[0].terms[1].MergeFromString(b"\xf8\x01\x01")
    message.models[0].terms[2].coefficients.append(1)
    assert refusal(message.SerializeToString(), ".pb").splitlines() == [
        "models[0].terms[1].#31: is an unknown field",
        "models[0].terms[2].coefficients: has 4 coefficients, but its axis needs 3",
    ]


def test_a_newer_binary_plan_gets_one_message_even_if_its_fields_are_unreadable(refusal):
    data = b"\x2a\x01\xff" + plan_pb2.Plan(format_version=7).SerializeToString()
    assert refusal(data, ".pb").startswith("format_version: is 7, but")


def test_json_under_a_binary_name_is_recognised(plan, tmp_path, refusal):
    assert "name ends in .json" in refusal(saved(plan, tmp_path, ".json").read_bytes(), ".pb")


def test_a_missing_or_oversized_file_is_a_plan_error(tmp_path):
    with pytest.raises(PlanError, match=r"nothing\.json: cannot be read: No such file"):
        read_plan(tmp_path / "nothing.json")
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(PlanError, match="limit of 256 MiB"):
        read_plan(tmp_path / "large.json")


def test_a_refused_save_leaves_the_old_file(plan, tmp_path):
    before = (path := saved(plan, tmp_path, ".json")).read_bytes()
    with pytest.raises(PlanError, match="outputs"):
        plan.replace(outputs=("nothing",)).save(path)
    with pytest.raises(PlanError, match=r"must end in \.json or \.pb"):
        plan.save(tmp_path / "plan.yaml")
    with pytest.raises(PlanError, match="half of a Unicode character"):
        plan.replace(description="\udce9").save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_plan_is_version_1_until_it_uses_something_newer(tmp_path):
    document = {
        "format_version": 1,
        "name": "codes",
        "inputs": [{"name": "zip", "type": "text"}],
        "steps": [{"name": "city", "formula": "zip == '01001'"}],
    }
    plan = parse_plan(document)
    assert plan.replace(version="2").format_version == 1
    plan.replace(inputs=[plan.inputs[0].replace(length=5)]).save(tmp_path / "codes.pb")
    assert read_plan(tmp_path / "codes.pb").format_version == 2
    with pytest.raises(PlanError, match=r"inputs\[0\]\.length: needs format_version 2"):
        parse_plan({**document, "inputs": [{"name": "zip", "type": "text", "length": 5}]})
