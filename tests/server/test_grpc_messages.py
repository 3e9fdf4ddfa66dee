"""Our own reading and writing of protobuf's bytes, against protobuf's."""

import struct
from datetime import date
from decimal import Decimal
from random import Random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from google.protobuf.struct_pb2 import Struct

from rating_engine import Quote
from rating_engine.client.errors import ServiceError
from rating_engine.client.policies import write_policy
from rating_engine.errors import PolicyError, Refusal
from rating_engine.generated import service_pb2 as pb
from rating_engine.results import Note
from rating_engine.server.grpc_messages import Codec, QuoteRequest

TEXTS = ["", "a", "postcode", "Zürich", "€" * 50, "x" * 127, "x" * 128, "🚗" * 5000]


@pytest.fixture(scope="module")
def codec():
    return Codec()


def random_policy(chance, depth=1):
    def value(depth):
        kind = chance.randrange(6 if depth < 4 else 4)
        if kind == 4:
            return [value(depth + 1) for _ in range(chance.randrange(4))]
        if kind == 5:
            return random_policy(chance, depth + 1)
        return chance.choice([[None], [True, False], TEXTS, [0.0, -1.5, 1e300, chance.random()]][kind])

    return {chance.choice(TEXTS[:-1]): value(depth) for _ in range(chance.randrange(6))}


def exactly(value):
    """With its types, and NaN equal to itself."""
    if isinstance(value, dict):
        return {name: exactly(item) for name, item in value.items()}
    return list(map(exactly, value)) if isinstance(value, list) else repr(value)


def by_protobuf(value):
    match kind := value.WhichOneof("kind"):
        case "struct_value":
            return {name: by_protobuf(item) for name, item in value.struct_value.fields.items()}
        case "list_value":
            return list(map(by_protobuf, value.list_value.values))
    return "a Value with no kind set" if not kind else "None" if kind == "null_value" else repr(getattr(value, kind))


def test_a_policy_is_written_and_read_as_protobuf_does(codec):
    chance = Random(1)
    for _ in range(300):
        policy = random_policy(chance)
        theirs = pb.QuoteRequest(policy=policy).policy
        assert Struct.FromString(write_policy(policy)) == theirs
        assert exactly(codec.read_policy(theirs.SerializeToString(), "")) == exactly(policy)


def test_a_float_that_may_have_lost_digits_is_sent_unset():
    fields = Struct.FromString(write_policy({"code": np.float32(123456789), "rate": np.float32(0.1)})).fields
    assert (fields["code"].WhichOneof("kind"), fields["rate"].number_value) == (None, 0.1)


def test_damaged_bytes_are_read_or_refused_as_protobuf_does(codec):
    chance, read = Random(2), 0
    for _ in range(6000):
        data = bytearray(write_policy(random_policy(chance, 2))[:400] + write_policy({"a": [None, {"b": True}]}))
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 1])] = [
                chance.choice([0, 1, 2, 8, 10, 18, 26, 32, 42, 50, 128, 255])
            ]
        try:
            theirs = Struct.FromString(bytes(data))
        except DecodeError:
            with pytest.raises(ServiceError, match="is not a valid QuoteRequest"):
                codec.read_policy(bytes(data), "QuoteRequest")
        else:
            read += 1
            expected = {name: by_protobuf(value) for name, value in theirs.fields.items()}
            assert exactly(codec.read_policy(bytes(data), "")) == expected, data
    assert read > 300


def test_a_policy_that_comes_in_parts_is_one_policy(codec):
    parts = [pb.QuoteRequest(policy=part).SerializeToString() for part in ({"a": 1, "b": 1}, {"b": 2})]
    assert codec.read_policy(b"".join(QuoteRequest.FromString(b"".join(parts)).policy), "") == {"a": 1, "b": 2}


def test_outputs_are_the_bytes_that_protobuf_writes(codec):
    chance = Random(3)

    def output(depth):
        if depth < 3 and chance.random() < 0.5:
            items = {f"{chance.choice(TEXTS[:-1])}{at}": output(depth + 1) for at in range(chance.randrange(6))}
            each = {"items": [{"id": key, "value": written} for key, (_, written) in items.items()]}
            return {key: value for key, (value, _) in items.items()}, {"each": each}
        number, whole = struct.unpack("d", chance.randbytes(7) + b"\x40")[0], chance.randint(-(2**53), 2**53)
        text = chance.choice(TEXTS)
        return chance.choice(
            [
                *((flag, {"boolean": flag}) for flag in (True, False)),
                *((one, {"integer": one}) for one in (0, whole)),
                (number, {"number": number}),
                (text, {"text": text}),
                (date(2027, 3, 1), {"date": "2027-03-01"}),
                (Decimal("-867.90"), {"amount": "-867.90"}),
                (Decimal("0E-8"), {"amount": "0.00000000"}),
            ]
        )

    for _ in range(300):
        value, written = output(0)
        expected = pb.QuoteResponse(status="priced", outputs={"premium": written})
        assert codec.write_answer(Quote(premium=value)) == expected.SerializeToString()


def test_names_that_share_a_place_or_a_start_are_kept_apart(codec):
    chance = Random(4)
    for _ in range(300):
        names = ("".join(chance.choices("aAé\0", k=chance.choice([0, 1, 2, 5, 6, 64, 65]))) for _ in range(40))
        policy = {name: float(number) for number, name in enumerate(names)}
        assert codec.read_policy(pb.QuoteRequest(policy=policy).policy.SerializeToString(), "") == policy


def test_a_batchs_results_are_what_protobuf_reads(codec):
    chance = Random(5)
    for _ in range(100):
        answers, expected = [], pb.QuoteBatchResponse()
        for _ in range(chance.randint(1, 32)):
            text, quote_id = chance.choice(TEXTS), chance.choice(["", "9f0c"])
            if chance.random() < 0.3:
                answers.append(PolicyError([Refusal("missing", "age", text)]))
                refusal = {"code": "missing", "field": "age", "message": text}
                expected.results.add(status="invalid", refusals=[refusal], quote_id=quote_id)
            else:
                answers.append(quote := Quote(desk=text))
                quote.notes = (Note("default", "fee", chance.choice(TEXTS)),) * chance.randrange(2)
                notes = [note._asdict() for note in quote.notes]
                expected.results.add(status="priced", outputs={"desk": {"text": text}}, notes=notes, quote_id=quote_id)
        written = codec.write_answers(answers, [each.quote_id for each in expected.results])
        assert pb.QuoteBatchResponse.FromString(written) == expected
