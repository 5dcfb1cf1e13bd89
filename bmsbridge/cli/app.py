"""The commands, and the one place where a mistake becomes a line on standard error."""

import atexit
import functools
import gc
import io
import sys
import warnings
from collections import Counter
from collections.abc import Container, Sequence
from typing import Annotated, Any

import typer

import bmsbridge as bb
from bmsbridge.cli import analysis, price, stress
from bmsbridge.cli.census import census, prepare
from bmsbridge.cli.doctor import doctor
from bmsbridge.cli.groups import with_options
from bmsbridge.cli.messages import with_flags
from bmsbridge.cli.output import tell
from bmsbridge.cli.replicate_cma import replicate_cma
from bmsbridge.cli.script import run

_COMMANDS: dict[str, Any] = {
    "fit": analysis.fit,
    "predict": analysis.predict,
    "report": analysis.report,
    "robustness": stress.robustness,
    "influence": stress.influence,
    "cross-validate": stress.cross_validate,
    "run": run,
    "census": census,
    "prepare": prepare,
    "doctor": doctor,
    "price": {"location": price.location, "counts": price.counts, "equivalence": price.equivalence},
    "replicate": {"cma": replicate_cma, "price": price.replicate_price},
}
_NAMES = frozenset([*_COMMANDS, *_COMMANDS["price"], *_COMMANDS["replicate"]])
_HEADINGS = {
    "price": "What it costs to admit doubt about a model.",
    "replicate": "Run a paper's experiments again.",
}
_HELP: dict[str, Any] = {"help_option_names": ["--help", "-h"]}


def _app(commands: dict[str, Any], needed: Container[str]) -> typer.Typer:
    """Options are slow to set up, so only the commands that are ``needed`` get theirs."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, context_settings=_HELP)
    for name, command in commands.items():
        if isinstance(command, dict):
            app.add_typer(_app(command, needed), name=name, help=_HEADINGS[name])
        else:
            taker = with_options(command) if name in needed else lambda: None
            app.command(name, help=command.__doc__)(taker)
    return app


@functools.cache
def _root(needed: frozenset[str]) -> Any:
    app = _app(_COMMANDS, _NAMES if "run" in needed else needed)
    app.callback()(_top_level)
    return typer.main.get_command(app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bmsbridge {bb.__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Bayesian and credal model averaging for linear, logistic and count regression."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. ``arguments`` default to the process's own."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:
        # Collecting among the libraries' own objects is a good part of a short run.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    root = _root(_NAMES.intersection(words))

    def flagged(message: object) -> str:
        flags = _flags(_root(frozenset(["fit"])), ["fit"]) | _flags(root, words)
        return with_flags(str(message), flags)

    try:
        _refuse_repeats(root, words)
        with warnings.catch_warnings():
            once = functools.cache(lambda text: tell(f"Warning: {flagged(text)}"))
            warnings.showwarning = lambda text, *_, **__: once(str(text))
            return root.main(words, prog_name="bmsbridge", standalone_mode=False) or 0
    except typer.TyperException as error:
        if message := error.format_message():  # empty when help was shown instead
            tell(f"Error: {' '.join(message.split())}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        tell("Error: There is not enough memory. Use fewer rows or covariates.")
    except (ValueError, TypeError, OSError) as error:
        tell(f"Error: {flagged(error)}")
    except bb.RUnavailableError as error:
        tell(*f"Error: {flagged(error)}".splitlines())
    return 1


def _named(command: Any, words: list[str]) -> tuple[Any, list[str]]:
    """The command that the first words name, and the words that are left for it."""
    while words and words[0] in getattr(command, "commands", {}):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def _refuse_repeats(command: Any, words: list[str]) -> None:
    """Typer would keep the last value of an option that takes one, and say nothing."""
    command, words = _named(command, words)
    if hasattr(command, "commands"):
        return
    parser = command.make_parser(command.context_class(command, **_HELP))
    for option, count in Counter(parser.parse_args(list(words))[2]).items():
        if count > 1 and not option.multiple:
            flags = " or ".join([*option.opts, *option.secondary_opts])
            raise typer.BadParameter(f"it is given {count} times. Give it once.", param_hint=flags)


def _flags(command: Any, words: list[str]) -> dict[str, str]:
    """The flag for each Python argument of the command that ``words`` name."""
    command, _ = _named(command, words)
    return {each.name: each.opts[0] for each in command.params if each.opts[0].startswith("--")}
