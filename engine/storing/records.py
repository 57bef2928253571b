"""Between typed values, such as settings, and the plain values that JSON holds."""

import json
from typing import Any, TypeVar

import msgspec

from engine.errors import InputError
from engine.storing.files import to_record

T = TypeVar("T")


def as_plain(value: Any) -> Any:
    """`value` as it comes back from JSON. A type that has `as_record` says itself what that is."""
    return json.loads(to_record({"value": value.as_record() if hasattr(value, "as_record") else value}))["value"]


def from_plain(plain: Any, kind: type[T], *, from_text: bool = False) -> T:
    """A value of type `kind`, checked against its annotations. With `from_text`, numbers and flags may be text."""
    if hasattr(kind, "as_record"):
        value: T = kind.from_record(plain)  # type: ignore[attr-defined]
        return value
    try:
        return msgspec.convert(plain, kind, str_keys=True, strict=not from_text)
    except msgspec.ValidationError as error:
        raise InputError(str(error.__cause__ or error)) from error
