"""Writes the parameters' types for Python from the library's one list. Run it after that list changes."""

import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
FIELDS = PACKAGE.parent / "sampler-host/src/params/fields.rs"
TARGET = PACKAGE / "token_sampler/_params.py"

HEAD = '''\
"""The parameters' types. `scripts/write_params.py` writes this file, and `docs/parameters.md` says what they mean."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias, TypedDict, TypeVar


class ArrayLike(Protocol):
    def tolist(self) -> Any: ...


T = TypeVar("T")
One: TypeAlias = T | ArrayLike | None
ByRow: TypeAlias = T | Sequence[T | ArrayLike | None] | ArrayLike | None
'''

WORDS = {"f32": "float", "u32": "int", "u64": "int", "bool": "bool", "Vec": "Sequence", "BTreeMap": "dict"}


def python_type(rust: str) -> str:
    """Every type that is not in `WORDS` is an enum, whose values go by name."""
    rust = re.sub(r"^Option<(.*)>$", r"\1", rust)
    return re.sub(r"\w+", lambda word: WORDS.get(word[0], "str"), rust).replace("<", "[").replace(">", "]")


def source() -> str:
    fields = re.findall(r"^(\w+): (.+) \{$", FIELDS.read_text(), re.MULTILINE)
    text = HEAD
    for name, wrapper in ("Params", "One"), ("ParamsByRow", "ByRow"):
        text += f"\n\nclass {name}(TypedDict, total=False):\n"
        text += "".join(f"    {field}: {wrapper}[{python_type(rust)}]\n" for field, rust in fields)
    return text


if __name__ == "__main__":
    TARGET.write_text(source())
