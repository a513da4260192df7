"""JSON schemas as constraints on sampling. tests/oracle has the comparison with a validator."""

import json

import pytest
from schemas import constrain, write_vocabulary


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_vocabulary(tmp_path_factory.mktemp("vocabulary") / "v.gguf")


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": [*properties] if required is None else required}


INTEGER, STRING = {"type": "integer"}, {"type": "string"}
TREE = {"$defs": {"a/b": record([], left={"$ref": "#/$defs/a~1b"})}, "$ref": "#/%24defs/a~1b"}
# A schema, texts that it must let through, and texts that it must not.
EXAMPLES = [
    (True, ["1", "-0.5e+10", '"x"', "[[],{}]", "null", ' {"a": [1, 2]}'], ["", "01", "1.", "[1,]", "{,}", "1 ", "tru"]),
    (STRING, ['"é😀"', r'"\ud83d\ude00\u00e9\/"', '"<|role|>"'], ['"\n"', r'"\ud83d"', r'"\ude00"', r'"\x"', '"a']),
    ({**STRING, "minLength": 2, "maxLength": 3}, ['"é😀"', r'"\ud83d\ude00\n."'], ['"😀"', '"abcd"', r'"\u0041"']),
    ({**INTEGER, "minimum": -5, "exclusiveMaximum": 120}, ["-5", "0", "119"], ["-6", "120", "-0", "1.5", "1190"]),
    ({**INTEGER, "minimum": 2**63 - 2}, [str(2**63 - 1)], [str(2**63 - 3), str(2**63)]),
    ({**INTEGER, "minimum": 1, "exclusiveMinimum": True, "maximum": 2.5}, ["2"], ["1", "3"]),
    ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, ["0.001", "1", "1.0"], ["0", "0.0", "1.01", "1e1"]),
    ({"enum": [1, 12, 0.1, "a", None, {"k": [1]}]}, ["1", "12", "0.1", '"a"', '{"k": [1]}'], ["2", "{}", '{"k":[]}']),
    ({**STRING, "enum": ["a", "bb", 1], "minLength": 2}, ['"bb"'], ['"a"', "1"]),
    ({"items": INTEGER, "minItems": 1, "maxItems": 2}, ["[1]", "[1, 2]"], ["[]", "[1,2,3]", '["a"]', "1"]),
    ({"prefixItems": [STRING], "items": False}, ["[]", '["a"]'], ["[1]", '["a","b"]']),
    ({"items": [STRING], "additionalItems": INTEGER}, ['["a",1,2]'], ['["a","b"]']),
    (record(["b"], a=INTEGER, b=STRING, c=True), ['{"b":""}', '{"a":1,"b":"","c":[]}'], ['{"a":1}', '{"b":"","d":1}']),
    (
        {**record([], a=INTEGER), "additionalProperties": STRING},
        ['{"a":1,"ab":"","":""}'],
        ['{"a":""}', '{"a":1,"a":""}', r'{"\u0061":""}', '{"b":1}'],
    ),
    ({"allOf": [record(a=INTEGER), record(a={"maximum": 3}, b=STRING)]}, ['{"a":3,"b":""}'], ['{"a":4,"b":""}']),
    ({"anyOf": [record(a=INTEGER, b=INTEGER), record(a=INTEGER, c=STRING)]}, ['{"a":1,"c":""}'], ['{"a":1,"c":1}']),
    ({"oneOf": [record(kind={"const": k}, v=v) for k, v in [(1, INTEGER), (2, STRING)]]}, ['{"kind":2,"v":""}'], []),
    (TREE, ["{}", '{"left":' * 63 + "{}" + "}" * 63], ['{"left":1}', '{"left":' * 64 + "{}" + "}" * 64]),
    ({"type": "array"}, ["[ ]", "[\n\n" + " " * 32 + "]"], ["[  ]", "[\n\n\n]", "[\n" + " " * 33 + "]"]),
    ({**STRING, "format": "email", "title": "t", "x-own": {"pattern": 1}, "uniqueItems": False}, ['"a"'], []),
    ({**STRING, "maxLength": 20000}, ['"' + "x" * 20000 + '"'], ['"' + "x" * 20001 + '"']),  # outgrows the cache
]


@pytest.mark.parametrize(("schema", "good", "bad"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_examples(model, schema, good, bad):
    (result,) = constrain(model, [{"schema": schema, "texts": good + bad}], "walk", 20)
    assert [text for text, accepted in zip(good + bad, result["accepts"], strict=True) if accepted] == good
    for output in result["outputs"]:
        json.loads(output)


def test_no_schema_is_any_object(model):
    (result,) = constrain(model, [{}], "walk", 100)
    assert all(isinstance(json.loads(output), dict) for output in result["outputs"])
    assert len(set(result["outputs"])) > 30
    assert not any("<think>" in output or "<|" + "role" in output for output in result["outputs"])


def nested(depth):
    return {"type": "array", "minItems": 1, "items": nested(depth - 1)} if depth else INTEGER


REFUSALS = [
    *(({"items": {key: 2}}, f"'{key}' is not supported") for key in ["pattern", "multipleOf", "not", "if", "contains"]),
    ({"uniqueItems": True}, "'uniqueItems' is not supported"),
    ({"oneOf": [INTEGER, {"type": "number"}]}, "'oneOf' is not supported with branches that may overlap"),
    ({"$ref": "other.json"}, "'other.json' is not supported"),
    ({"$ref": "#/$defs/x"}, "leads nowhere"),
    ({"anyOf": [{"$ref": "#"}, INTEGER]}, "leads back to itself"),
    ({"items": {"$id": "x", "items": {"$ref": "#"}}}, "'$id' is not supported"),
    ({"type": "str"}, "'type'"),
    ({"minItems": -1}, "'minItems' has the wrong kind"),
    ({"required": [1]}, "'required' must list names"),
    ([], "must be an object"),
    *((schema, "no value satisfies") for schema in [False, {"enum": []}, record(a={"$ref": "#"}), nested(65)]),
    ({**INTEGER, "minimum": 0.2, "maximum": 0.8}, "no value satisfies"),
    ({"allOf": [{"anyOf": [{}, {}]}] * 40}, "past the limit"),
    ({"allOf": [{}] * 200}, "more than 128"),
]


def test_refusals_name_their_cause(model):
    results = constrain(model, [{"schema": schema} for schema, _ in REFUSALS])
    for (schema, cause), result in zip(REFUSALS, results, strict=True):
        assert cause in result.get("error", ""), schema


def test_ambiguity_stays_bounded(model):
    twin = {"type": "array", "items": {"$ref": "#"}}
    (result,) = constrain(model, [{"schema": {"anyOf": [twin, twin, twin]}, "texts": ["[" * 60 + "]" * 60]}])
    assert result["accepts"] == [True]
