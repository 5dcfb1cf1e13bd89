"""Options, declared once in groups that commands share.

A command is a function whose parameters are groups, arguments or single options::

    def describe(file: TableFile, reading: Reading, output: Output) -> None:
        output.check_inputs(file)
        output.write({"summary": reading.read(file).describe()})
"""

import dataclasses
import inspect
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Annotated, Any, ClassVar, dataclass_transform

import typer

lazy from bmsbridge.design.labelled import Design

REQUIRED = Parameter.empty
# An alias stays unevaluated, where a field's annotation would load the core.
type MakeDesign = Callable[[], Design]


def option(
    help: str, metavar: str = "", flag: str = "", *, panel: str = "", default: Any = None
) -> Any:
    """Most are None unless given, so that defaults stay with the library."""
    declared = {"help": help, "metavar": metavar or None, "flag": flag, "panel": panel}
    return dataclasses.field(default=default, metadata=declared)


@dataclass_transform(frozen_default=True)
class Group:
    """A dataclass of options and other groups. In the help, its ``panel`` may come ``last``."""

    panel: ClassVar[str] = ""
    prefix: ClassVar[str] = ""
    last: ClassVar[bool] = False
    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls, panel: str = "", prefix: str = "", last: bool = False) -> None:
        cls.panel, cls.prefix, cls.last = panel, prefix, last
        dataclasses.dataclass(frozen=True, eq=False)(cls)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def refuse(self, reason: str, *, but: tuple[str, ...] = ()) -> None:
        """Refuse the options that were given, apart from those in ``but``."""
        if flags := self.flags(*(name for name in self.given() if name not in but)):
            raise ValueError(f"Leave out {' and '.join(flags)}: {reason}.")

    def at_most_one(self, *names: str) -> None:
        if len(flags := self.flags(*names)) > 1:
            raise ValueError(f"Give either {' or '.join(flags)}, not both.")

    def needs(self, name: str, other: str) -> None:
        if self.flags(name) and not self.flags(other):
            flag = _flag(other, self.__dataclass_fields__[other], self.prefix)
            raise ValueError(f"Leave out {self.flags(name)[0]}: it goes with {flag}.")

    def flags(self, *names: str) -> list[str]:
        """Of those among ``names`` that were given."""
        fields, given = self.__dataclass_fields__, self.given()
        return [_flag(name, fields[name], self.prefix) for name in names if name in given]


class Extra(Group):
    """Asks for something from a fit. A mistake in it must not cost the search."""

    def files(self) -> list[str]:
        """Those that it writes."""
        return []

    def check(self, design: MakeDesign, *, predicting: bool) -> None:
        """Refuse what does not suit the fit's columns."""


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group as its options, and hand the command the group."""
    shown = [one for _, one in sorted(_parameters(command, Group), key=lambda pair: pair[0])]

    def run(**values: Any) -> None:
        _called(command, values, "")

    run.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return run


def _members(taker: Any) -> list[tuple[str, Any, Any]]:
    """The name, type and `option` or default of all that a command or group takes."""
    if isinstance(taker, type):
        fields = dataclasses.fields(taker)
        return [(one.name, one.type, one if one.metadata else REQUIRED) for one in fields]
    parameters = inspect.signature(taker).parameters.values()
    return [(one.name, one.annotation, one.default) for one in parameters]


def _is_group(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Group)


def _flag(name: str, field: dataclasses.Field[Any], prefix: str) -> str:
    flag = field.metadata["flag"] or f"--{name.replace('_', '-')}"
    return flag.replace("--", f"--{prefix.replace('_', '-')}")


def _parameters(taker: Any, group: type[Group]) -> Iterator[tuple[bool, Parameter]]:
    for name, kind, default in _members(taker):
        if _is_group(kind):
            yield from _parameters(kind, kind)
            continue
        if isinstance(field := default, dataclasses.Field):
            declared = typer.Option(
                _flag(name, field, group.prefix),
                help=field.metadata["help"],
                metavar=field.metadata["metavar"],
                rich_help_panel=field.metadata["panel"] or group.panel or None,
            )
            kind, default = Annotated[kind, declared], field.default
        name = group.prefix + name
        yield group.last, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _called(taker: Any, values: dict[str, Any], prefix: str) -> Any:
    arguments = {
        name: _called(kind, values, kind.prefix) if _is_group(kind) else values[prefix + name]
        for name, kind, _ in _members(taker)
    }
    return taker(**arguments)
