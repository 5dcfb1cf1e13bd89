"""The command ``run``: commands and their options, kept in a TOML file."""

import contextlib
import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from bmsbridge import checks
from bmsbridge.cli.output import tell
from bmsbridge.cli.sources import SEARCHES

_NOT_PARTS = ("run", "doctor", "price", "replicate")


def run(
    context: typer.Context,
    file: Annotated[str, typer.Argument(metavar="FILE", help="The analysis, in TOML.")],
    parts: Annotated[
        list[str] | None, typer.Argument(metavar="[PART]...", help="Run only these of its parts.")
    ] = None,
) -> None:
    """Run an analysis that is kept in a TOML file, whose keys are the options' names."""
    root: Any = context.find_root().command
    commands = {name: one for name, one in root.commands.items() if name not in _NOT_PARTS}
    path = Path(file).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"Cannot run {file}: there is no such file.")
    try:
        jobs = _jobs(tomllib.loads(path.read_text(encoding="utf-8-sig")), commands)
        for part in parts or ():
            if part not in jobs:
                raise ValueError(f"It has no part {part!r}. {checks.suggestion(part, jobs)}")
        # Every part is parsed before the first one runs.
        ready = {
            part: commands[name].make_context(name, words, parent=context.parent)
            for part, (name, words) in jobs.items()
            if not parts or part in parts
        }
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(
            f"Cannot read {file} as TOML: {error}. Save it as UTF-8, and put text in straight "
            "quotes, single ones for a path with backslashes."
        ) from error
    except (ValueError, typer.TyperException) as error:
        cause = getattr(error, "format_message", error.__str__)()
        raise ValueError(f"Cannot run {file}. {cause}") from error
    with contextlib.chdir(path.parent), SEARCHES.set({}):
        for part, job in ready.items():
            tell(*[f"[{part}]"] * (len(jobs) > 1))
            with job:
                job.command.invoke(job)


def _jobs(settings: dict[str, Any], commands: dict[str, Any]) -> dict[str, tuple[str, list[str]]]:
    """Each part's command and words. Keys above the first part serve every part that has them."""
    keys = {name: _keys(command) for name, command in commands.items()}
    options = {"command"}.union(*keys.values())
    parts = {
        name: own
        for name, own in settings.items()
        if isinstance(own, dict) and _spelled(name) not in options & _pairs(keys)
    }
    shared = _normalised({key: value for key, value in settings.items() if key not in parts})
    jobs, unused = {}, shared.keys() - {"command"}
    for part, own in (parts or {"fit": {}}).items():
        own = _normalised(own)
        name = own.pop("command", part if parts and part in commands else shared.get("command"))
        known = keys[name := checks.one_of("command", name or "fit", commands)]
        for key in own.keys() - known.keys():
            raise ValueError(f"[{part}] has no key {key!r}. {checks.suggestion(key, known)}")
        if "file" not in shared | own:
            raise ValueError('Name the table, with a line such as file = "herd.csv".')
        unused -= known.keys()
        values = shared | own
        flags, files = [], []
        for key, parameter in known.items():
            if key in values and parameter.opts[0].startswith("-"):
                flags += _words(key, values[key], parameter)
            elif key in values:
                files.append(_text(key, values[key]))
        jobs[part] = name, [*flags, "--", *files]
    for key in unused:
        raise ValueError(f"No part uses the key {key!r}. {checks.suggestion(key, options - {key})}")
    return jobs


def _keys(command: Any) -> dict[str, Any]:
    """Options by their flags. The files are "file", and in predict, "predict" for the new rows."""
    files = iter(["file", "predict"])
    return {
        one.opts[0][2:] if one.opts[0].startswith("--") else next(files): one
        for one in command.params
    }


def _pairs(keys: dict[str, dict[str, Any]]) -> set[str]:
    """The options of the form NAME=VALUE, which a table may give."""
    return {key for own in keys.values() for key, one in own.items() if "=" in (one.metavar or "")}


def _spelled(key: str) -> str:
    return key.strip().casefold().replace("_", "-")


def _normalised(settings: dict[str, Any]) -> dict[str, Any]:
    found = {_spelled(key): value for key, value in settings.items()}
    if len(found) < len(settings):
        raise ValueError(f"One of the keys {checks.listing(settings)} is given twice.")
    return found


def _words(key: str, value: Any, parameter: Any) -> list[str]:
    flag = parameter.opts[0]
    if parameter.is_flag:
        if not isinstance(value, bool):
            raise ValueError(f"The key {key!r} is true or false, without quotes, not {value!r}.")
        return [flag] if value else parameter.secondary_opts[:1]
    if value is False:  # a part's way to do without a shared key
        return []
    if isinstance(value, dict) and "=" in (parameter.metavar or ""):
        between = ":" if ":" in parameter.metavar else ","
        value = [
            f"{name}={between.join(_text(key, one) for one in _listed(each))}"
            for name, each in value.items()
        ]
    texts = [_text(key, one) for one in _listed(value)]
    if parameter.multiple:
        return [word for text in texts for word in (flag, text)]
    if len(texts) != parameter.nargs:
        wanted = "one value" if parameter.nargs == 1 else "two values, as in [0.1, 0.9]"
        raise ValueError(f"The key {key!r} takes {wanted}, not {value!r}.")
    return [flag, *texts]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(key: str, value: Any) -> str:
    if isinstance(value, bool | dict | list):
        raise ValueError(f"The key {key!r} takes text or a number, not {value!r}.")
    return str(value)
