"""Random walks through random schemas, judged by the jsonschema package."""

import json
import random

import pytest
import real_models
from jsonschema import Draft202012Validator
from schemas import constrain, write_vocabulary

NAMES = ["a", "ab", "name", "kind", "", 'q"', "é", "\x01"]
VALUES = [None, True, False, 0, 1, 1.0, 12, -3, 0.1, 2.5, 1e300, "", "a", "ab", "é😀", [], [1, "a"], {}, {"a": [True]}]
BOUNDS = [-1000, -10, -1, -0.5, 0, 0.1, 0.3, 1, 2.5, 9, 10, 99, 12345, 2**53 + 1, 1e-9]


def random_schema(rng, depth, nested=False):
    def inner():
        return random_schema(rng, depth - 1, True)

    def some(**makers):
        return {key: make() for key, make in makers.items() if rng.random() < 0.5}

    def count():
        return rng.randint(0, 4)

    def bound():
        return rng.choice(BOUNDS)

    kind = rng.choice(["string", "integer", "number", "listed", "other"] + ["object", "array", "choice"] * 2 * depth)
    if kind == "listed":
        return rng.choice([{"const": rng.choice(VALUES)}, {"enum": rng.sample(VALUES, 5)}])
    if kind == "other":
        return rng.choice([True, False, {"type": ["boolean", "null"]}, {"$ref": "#"} if nested else {}])
    if kind == "choice":
        branches = [random_schema(rng, depth - 1, nested) for _ in range(rng.randint(1, 3))]
        beside = random_schema(rng, depth - 1, nested) if rng.random() < 0.3 else {}
        return {**(beside if isinstance(beside, dict) else {}), rng.choice(["anyOf", "oneOf", "allOf"]): branches}
    if kind == "string":
        keywords = some(minLength=count, maxLength=count)
    elif kind == "array":
        keywords = some(items=inner, prefixItems=lambda: [inner(), inner()], minItems=count, maxItems=count)
    elif kind == "object":
        names = rng.sample(NAMES, 4)
        keywords = some(required=lambda: rng.sample(names, 2), additionalProperties=inner)
        keywords["properties"] = {name: inner() for name in names[: rng.randint(0, 4)]}
    else:
        keywords = some(
            **{rng.choice(["minimum", "exclusiveMinimum"]): bound, rng.choice(["maximum", "exclusiveMaximum"]): bound}
        )
    return {"type": kind, **keywords} if rng.random() < 0.85 else keywords


def count_valid(schemas, results):
    checked = 0
    for schema, result in zip(schemas, results, strict=True):
        validator = Draft202012Validator(schema)
        if "error" in result:
            assert "no value satisfies" in result["error"] or "may overlap" in result["error"], schema
        for output in result.get("outputs", []):
            if output is None:  # only a recursive value can keep growing
                assert "$ref" in json.dumps(schema)
                continue
            assert validator.is_valid(json.loads(output)), (schema, output)
            checked += 1
    return checked


@pytest.mark.parametrize("seed", range(3))
def test_every_walk_is_valid(seed, tmp_path):
    rng = random.Random(seed)
    schemas = [random_schema(rng, rng.randint(0, 3)) for _ in range(600)]
    results = constrain(write_vocabulary(tmp_path / "v.gguf"), [{"schema": s} for s in schemas], "walk", 8)
    assert count_valid(schemas, results) > 3000


def test_scalars_are_let_through_exactly_when_valid(tmp_path):
    rng = random.Random(0)
    values = [*range(-12, 13), 99, 100, 12345, -1000, -1001, -0.5, -0.25, 0.1, 0.3, 0.25, 2.5, "", "a", "é😀", "abcde"]
    schemas = [s for s in (random_schema(rng, 0) for _ in range(600)) if isinstance(s, dict) and "type" in s]
    cases = [{"schema": schema, "texts": list(map(json.dumps, values))} for schema in schemas]
    for schema, result in zip(schemas, constrain(write_vocabulary(tmp_path / "v.gguf"), cases), strict=True):
        valid = list(map(Draft202012Validator(schema).is_valid, values))
        assert result.get("accepts", [False] * len(values)) == valid, schema


def test_walks_with_a_real_vocabulary():
    rng = random.Random(7)
    schemas = [random_schema(rng, 2) for _ in range(80)]
    results = constrain(real_models.gguf("granite", "Q8_0"), [{"schema": s} for s in schemas], "walk", 3)
    assert count_valid(schemas, results) > 100
