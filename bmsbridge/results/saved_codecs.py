"""The kinds of value in a saved fit: how each is written, and what is accepted on reading."""

import datetime
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.lib import format as npy


class InconsistentError(ValueError):
    """A part of a file is not what the format allows."""


def require(holds: object, part: str) -> None:
    if not holds:
        raise InconsistentError(part)


@dataclass
class Source:
    """An archive being read, and the length that each named axis has turned out to have."""

    archive: zipfile.ZipFile
    lengths: dict[str, int] = field(default_factory=dict)


class Codec(Protocol):
    """``at`` is a value's place in the index, which for an array is also its member's name."""

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any: ...

    def read(self, stored: Any, at: str, source: Source) -> Any: ...


@dataclass(frozen=True)
class Scalar:
    kind: type
    low: float | None = None
    high: float = math.inf

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return _tagged(self.kind(value))

    def read(self, stored: Any, at: str, source: Source) -> Any:
        value = _untagged(stored)
        require(type(value) is self.kind, at)
        require(self.low is None or self.low <= value <= self.high, at)
        return value


@dataclass(frozen=True)
class Word:
    meanings: Mapping[str, Any]

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return {meaning: word for word, meaning in self.meanings.items()}[value]

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(isinstance(stored, str) and stored in self.meanings, at)
        return self.meanings[stored]


@dataclass(frozen=True)
class Tagged:
    """A name, a level or a transform's state: any value that `_tagged` knows."""

    hashable: bool = True

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return _tagged(value)

    def read(self, stored: Any, at: str, source: Source) -> Any:
        value = _untagged(stored)
        require(not self.hashable or pd.api.types.is_hashable(value), at)
        return value


@dataclass(frozen=True)
class Array:
    """Its floats are finite, except that a ``log`` may be minus infinity."""

    dtype: str
    axes: tuple[str, ...]
    log: bool = False

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        arrays[f"{at}.npy"] = np.asarray(value, dtype=self.dtype)
        return f"{at}.npy"

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(stored == f"{at}.npy", at)  # so that no member is read twice
        member = source.archive.getinfo(stored)
        with source.archive.open(member) as file:
            require(npy.read_magic(file) == (1, 0), at)
            shape, _, dtype = npy.read_array_header_1_0(file)
            require(dtype == self.dtype and len(shape) == len(self.axes), at)
            require(file.tell() + math.prod(shape) * dtype.itemsize == member.file_size, at)
            for axis, length in zip(self.axes, shape, strict=True):
                require(source.lengths.setdefault(axis, length) == length, at)
            file.seek(0)
            values = npy.read_array(file, allow_pickle=False)
        if dtype.kind == "b":
            require(values.view(np.uint8).max(initial=0) <= 1, at)
        elif dtype.kind == "f":
            require((values < np.inf if self.log else np.isfinite(values)).all(), at)
        return values


@dataclass(frozen=True)
class Nullable:
    item: Codec

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return None if value is None else self.item.write(value, at, arrays)

    def read(self, stored: Any, at: str, source: Source) -> Any:
        return None if stored is None else self.item.read(stored, at, source)


@dataclass(frozen=True)
class Several:
    """A tuple, stored as a list."""

    item: Codec
    count: int | None = None

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return [self.item.write(each, f"{at}/{n}", arrays) for n, each in enumerate(value)]

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(isinstance(stored, list) and self.count in (None, len(stored)), at)
        return tuple(self.item.read(each, f"{at}/{n}", source) for n, each in enumerate(stored))


@dataclass(frozen=True)
class ByName:
    """A dict, stored as [name, value] pairs because a name need not be text."""

    item: Codec

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return [[_tagged(name), self.item.write(each, at, arrays)] for name, each in value.items()]

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(isinstance(stored, list), at)
        return {_untagged(name): self.item.read(each, at, source) for name, each in stored}


class Record:
    """An object. Each keyword is a name in the file, with the attribute it holds and its codec."""

    def __init__(self, kind: type, /, **members: tuple[str, Codec]) -> None:
        self.kind, self.members = kind, members

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        return {
            name: codec.write(getattr(value, attribute), f"{at}/{name}", arrays)
            for name, (attribute, codec) in self.members.items()
        }

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(isinstance(stored, dict) and stored.keys() == self.members.keys(), at)
        values = {
            attribute: codec.read(stored[name], f"{at}/{name}", source)
            for name, (attribute, codec) in self.members.items()
        }
        return self.kind(**values)


@dataclass(frozen=True)
class OneOf:
    """One of several records, stored as an object whose only name says which."""

    records: Mapping[str, Record]

    def write(self, value: Any, at: str, arrays: dict[str, np.ndarray]) -> Any:
        name = {record.kind: name for name, record in self.records.items()}[type(value)]
        return {name: self.records[name].write(value, at, arrays)}

    def read(self, stored: Any, at: str, source: Source) -> Any:
        require(isinstance(stored, dict) and len(stored) == 1, at)
        [(name, content)] = stored.items()
        return self.records[name].read(content, at, source)


# For each tag: the type, its plain form, and the way back. A subclass precedes its base.
_TAGS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, str, float),
    "tuple": (tuple, list, tuple),
    "dict": (dict, lambda value: [list(pair) for pair in value.items()], dict),
    "array": (np.ndarray, np.ndarray.tolist, lambda plain: np.array(plain, dtype=float)),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (datetime.datetime, lambda value: value.isoformat(), pd.Timestamp),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda plain: pd.Period(*plain)),
    "interval": (pd.Interval, lambda v: [v.left, v.right, v.closed], lambda p: pd.Interval(*p)),
}


def _tagged(value: Any) -> Any:
    """JSON's own values as they are, and any other as an object whose only name is a tag."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return [_tagged(each) for each in value]
    for tag, (kind, plain, _) in _TAGS.items():
        if isinstance(value, kind):
            return {tag: _tagged(plain(value))}
    raise TypeError(
        f"A saved fit cannot hold the name {value!r}, which is a {type(value).__name__}. Rename "
        "that column to text or a number, and fit again."
    )


def _untagged(stored: Any) -> Any:
    if isinstance(stored, list):
        return [_untagged(each) for each in stored]
    if isinstance(stored, dict):
        [(tag, plain)] = stored.items()
        return _TAGS[tag][2](_untagged(plain))
    return stored
