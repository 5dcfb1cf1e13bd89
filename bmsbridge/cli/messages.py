"""The library's messages, with flags where they name Python arguments."""

import re
from collections.abc import Mapping

_PHRASES = {
    "Convert it with pandas.to_numeric.": "Store it as numbers, and leave it out of --text-column.",
    "site=False": "--one-site",
    "leave_out=False": "--no-leave-out",
    "either draws or tolerance": "either --draws or --tolerance",
    "fit.cma() shows": "an interval such as --theta 0.05 0.95 shows",
    "fit.robustness()": "bmsbridge robustness",
    ", or bb.load(path, data=table)": "",
    "Give a range in g=": "Give --g-range",
    "a lower max_size": "a lower --max-size",
    "predict_interval and coefficient_intervals": "--level",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PIECES = re.compile(
    # Quoted text comes first and is left alone: it is the user's own, such as a column's name.
    rf"(?<![\w=])(?:{_QUOTED})"
    # The reader gives both spellings.
    rf"|\b\w+=(?:\[(?:{_QUOTED}|[\d, ]+)\]|{_QUOTED}|\d+) "
    r"\((?P<flag>(?: ?--[\w-]+ (?:'[^']*'|\"'\"|[^\s)])+)+)\)"
    rf"|(?<![\w./-])(?P<argument>\w+)=(?P<value>{_QUOTED}|\([^()]*\)|True|-?\d+(?:\.\d+)?|(?!\w))"
    r"|^(?P<subject>\w+)(?=: | must | is out of order)"
)


def with_flags(message: str, flags: Mapping[str, str]) -> str:
    """Turn ``missing='drop'`` into ``--missing drop``, given each argument's flag."""

    def translate(piece: re.Match[str]) -> str:
        flag, value = flags.get(piece["argument"] or piece["subject"]), piece["value"]
        if flag is None:
            return piece["flag"] or piece[0]
        if not value or value == "True":
            return flag
        if value.startswith("("):
            return f"{flag} {value[1:-1].replace(',', '')}"
        bare = re.fullmatch(r"""['"]([\w=.]+)['"]""", value)
        return f"{flag} {bare[1] if bare else value}"

    message = re.sub("^theta: ", "theta_for: ", message)  # said of a name in the dict
    for python, typed in _PHRASES.items():
        message = message.replace(python, typed)
    return _PIECES.sub(translate, message)
