"""Writes pydantic.jsonl: `python make_pydantic.py > pydantic.jsonl`.

Each line has a type's schema, and texts that pydantic itself accepts and refuses.
Needs `pip install pydantic email-validator`.
"""

import datetime
import decimal
import enum
import ipaddress
import json
import pathlib
import uuid
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[str] = []


class Leaf(BaseModel):
    op: Literal["leaf"]
    value: float


class Sum(BaseModel):
    op: Literal["sum"]
    terms: list[Annotated["Leaf | Sum", Field(discriminator="op")]]


class Tree(BaseModel):
    name: str
    parent: "Tree | None" = Field(None, description="above", deprecated=True)


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    a: int


class Point(NamedTuple):
    x: int
    y: int


ID = "123e4567-e89b-42d3-a456-426614174000"
Code = Annotated[str, Field(pattern=r"^[A-Z]{2}\d+$", min_length=4, max_length=6)]
Key = Annotated[str, Field(pattern="^k")]
Short = Annotated[str, Field(max_length=2)]
Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Wide = Annotated[int, Field(ge=-(2**63), le=2**63 - 1)]
Step = Annotated[float, Field(gt=0, lt=2, multiple_of=0.5)]
Sized = Annotated[dict[str, int], Field(min_length=1, max_length=2)]
TERM = {"op": "leaf", "value": 1.5}

# A type, values that fit it, and values that do not.
CASES: dict[str, tuple[Any, list[Any], list[Any]]] = {
    "path": (pathlib.Path, ["/a b"], [1]),
    "bytes": (bytes, ["abc"], [1]),
    "secret": (pydantic.SecretStr, ["x"], [1]),
    "import": (pydantic.ImportString, ["math"], []),
    "url": (pydantic.HttpUrl, ["https://example.com/a"], ["no url"]),
    "email": (pydantic.EmailStr, ["a@example.com"], ["a"]),
    "uuid4": (pydantic.UUID4, [ID], [ID.replace("-42", "-12")]),
    "datetime": (datetime.datetime, ["2020-01-02T03:04:05Z"], ["2020-13-01T00:00:00Z"]),
    "duration": (datetime.timedelta, ["P1DT2H"], ["soon"]),
    "address": (ipaddress.IPv4Address, ["10.0.0.1"], ["10.0.0.256"]),
    "network": (ipaddress.IPv4Network, ["10.0.0.0/8"], [[]]),
    "decimal": (decimal.Decimal, [1.5, "1.5"], [[]]),
    "code": (Code, ["AB12"], ["AB1", "AB12345", "ab12"]),
    "wide": (Wide, [-5, 10**17], [10**19, -(10**19), 0.5]),
    "step": (Step, [0.5, 1.5], [0, 2, 0.7]),
    "huge": (Annotated[float, Field(ge=-1e308, le=1e308)], [-2.5], ["x"]),
    "set": (set[int], [[1, 2]], [["x"]]),
    "tuple": (tuple[int, str], [[1, "x"]], [[1], [1, 2], [1, "x", 3]]),
    "named tuple": (Point, [[1, 2]], [[1]]),
    "literals": (Literal[1, "a"] | None, [1, "a", None], [2, "b"]),
    "enum keys": (dict[Colour, int], [{}, {"blue": 1}], [{"green": 1}, {"red": "x"}]),
    "uuid keys": (dict[uuid.UUID, int], [{ID: 1}], [{"x": 1}]),
    "pattern keys": (dict[Key, int], [{"k1": 1}], [{"k1": "x"}]),
    "short keys": (dict[Short, int], [{"ab": 1}], [{"abc": 1}]),
    "sized dict": (Sized, [{"a": 1}], [{}, {"a": 1, "b": 2, "c": 3}]),
    "tagged": (Pet, [{"kind": "cat", "lives": 9}], [{"kind": "cat", "lives": 10}]),
    "recursive tagged": (
        Sum,
        [{"op": "sum", "terms": [TERM, {"op": "sum", "terms": []}]}],
        [{"op": "sum", "terms": [{"op": "leaf"}]}],
    ),
    "recursive": (Tree, [{"name": "a", "parent": {"name": "b"}}], [{"parent": None}]),
    "closed": (Closed, [{"a": 1}], [{"a": 1, "b": 2}]),
    "embedded json": (pydantic.Json[list[int]], ["[1]"], [1]),
    "anything": (pydantic.JsonValue, [{"a": [None]}], []),
}


def fits(adapter: TypeAdapter[Any], text: str) -> bool:
    try:
        adapter.validate_json(text)
    except ValidationError:
        return False
    return True


for name, (annotation, good, bad) in CASES.items():
    adapter = TypeAdapter(annotation)
    inside, outside = ([json.dumps(value) for value in side] for side in (good, bad))
    assert all(fits(adapter, text) for text in inside), name
    assert not any(fits(adapter, text) for text in outside), name
    case = {"name": name, "schema": adapter.json_schema()}
    print(json.dumps(case | {"inside": inside, "outside": outside}))
