"""A table laid out for a paper, and its forms in a terminal, Markdown, LaTeX and Word."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
lazy import docx
lazy from docx.enum.text import WD_ALIGN_PARAGRAPH
lazy from docx.oxml import parse_xml
lazy from docx.shared import Pt

from bmsbridge.text.escaping import for_latex, for_markdown, printable
from bmsbridge.text.summary import Summary, in_terminal

# The line of LaTeX's article class in ems of each size of type, at the worst of 10, 11 and 12 pt.
_LINE = {"small": 35.5, "footnotesize": 38.5}
_WORD_LINE = 43
_GAP, _LEAST_LABEL, _EASY_LABEL, _LONGEST_PHRASE = 0.8, 7, 14, 14
# With these lines, the file serves both in \input and as a document of its own.
_OPENING = r"""% Compile this file, or \input it after \usepackage{array,booktabs,longtable}.
\expandafter\ifx\csname @nodocument\endcsname\relax \def\bbopen{}\def\bbclose{}\else
\def\bbopen{\documentclass{article}\usepackage{array,booktabs,longtable}%
\usepackage[margin=25mm]{geometry}\begin{document}}\def\bbclose{\end{document}}\fi\bbopen
"""
_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


class Column(NamedTuple):
    group: str  # a heading that spans its neighbours
    head: str
    cells: list[str]
    words: bool = False

    @property
    def wraps(self) -> bool:
        return self.words and max(map(_ems, self.cells), default=0) > _LONGEST_PHRASE

    @property
    def width(self) -> float:
        """The least; a column that `wraps` takes what the line has to spare as well."""
        cells = [] if self.wraps else self.cells
        return max(*map(_ems, [self.head, *cells]), _LEAST_LABEL * self.wraps) + _GAP


@dataclass(frozen=True, eq=False)
class PaperTable:
    """Made by `bmsbridge.paper_table`. It prints, and `write_table` and `format_table` take it.

    Attributes
    ----------
    frame : pandas.DataFrame
        Its numbers in full, by covariate and in the covariates' own units.
    notes : tuple of str
        The sentences under it.
    """

    frame: pd.DataFrame
    labels: list[str]
    columns: list[Column]
    headings: Mapping[int, str] = frozendict()  # by the row that they stand above
    footer: int = 0  # how many rows stand under a rule
    caption: str = ""
    notes: tuple[str, ...] = ()
    stub: str = ""  # the heading of the labels

    def rows(self, columns: list[Column] | None = None) -> list[list[str]]:
        """The body. A heading is a row of one cell, and the footer's rule a row of none."""
        rows: list[list[str]] = []
        later = columns is not None and columns != self.columns[: len(columns)]
        for number, label in enumerate(self.labels[: len(self.labels) - self.footer * later]):
            rows += [[]] * (number == len(self.labels) - self.footer)
            rows += [[self.headings[number]]] if number in self.headings else []
            rows.append([label, *(column.cells[number] for column in columns or self.columns)])
        return rows

    def as_text(self) -> pd.DataFrame:
        """The cells as they are shown."""
        rows = [row + [""] * (1 + len(self.columns) - len(row)) for row in self.rows() if row]
        heads = pd.MultiIndex.from_tuples([column[:2] for column in self.columns])
        table = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], heads)
        return table if any(column.group for column in self.columns) else table.droplevel(0, axis=1)

    def __repr__(self) -> str:
        return in_terminal([self.caption], [self.as_text()], self.notes)

    def _repr_html_(self) -> str:
        return Summary((self.caption,), self.as_text(), self.notes)._repr_html_()


def _ems(text: str) -> float:
    """No less than the width in Computer Modern, for all but odd text."""
    narrow, wide = (
        len(re.findall(r"[.,:;()\[\] fijlrtI]", text)),
        len(re.findall(r"[A-Zmw−<%]", text)),
    )
    return 0.56 * len(text) - 0.18 * narrow + 0.3 * wide


def _spans(columns: list[Column]) -> list[list[Column]]:
    return [list(same) for _, same in itertools.groupby(columns, lambda column: column.group)]


def _span_width(span: list[Column]) -> float:
    return max(sum(column.width for column in span), _ems(span[0].group) + _GAP)


def _panels(table: PaperTable, line: float = _LINE["footnotesize"]) -> list[list[Column]]:
    """Columns that do not fit on the line go into another table under the first."""
    room, panels = line - _LEAST_LABEL, list[list[Column]]()
    for span in _spans(table.columns):
        for part in [span] if _span_width(span) <= room else [[column] for column in span]:
            if not panels or sum(map(_span_width, _spans(panels[-1] + part))) > room:
                panels.append([])
            panels[-1] += part
    return panels or [[]]


def markdown(table: PaperTable) -> str:
    heads = [table.stub, *(f"{column.group} {column.head}".strip() for column in table.columns)]
    lines = [
        [*map(for_markdown, heads)],
        ["---", *("---" + ":" * (not column.words) for column in table.columns)],
    ]
    for row in filter(None, table.rows()):
        cells = [*map(for_markdown, row)]
        lines.append(cells if row[1:] else [f"**{cells[0]}**", *[""] * len(table.columns)])
    body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    parts = for_markdown(table.caption), body, for_markdown(" ".join(table.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def latex(tables: list[PaperTable]) -> str:
    return _OPENING + "\n".join(map(_longtable, tables)) + "\\bbclose\n"


def _longtable(table: PaperTable) -> str:
    """A longtable, so that no number of rows runs off the page."""
    panels, label = _panels(table), max(map(_ems, [table.stub, *table.labels]))
    widths = [sum(map(_span_width, _spans(panel))) for panel in panels]
    roomy = max(widths) + min(label, _EASY_LABEL) <= _LINE["small"] and len(table.labels) <= 30
    roomy &= not any(column.wraps for column in table.columns)
    size = "small" if roomy else "footnotesize"
    lines = [
        rf"\begingroup\{size}\setlength{{\tabcolsep}}{{{_GAP / 2}em}}",
        r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}\setlength{\LTpost}{0.5em}",
        r"\setlength{\LTcapwidth}{\linewidth}",
    ]
    for panel, width in zip(panels, widths, strict=True):
        first, wrap = panel is panels[0], width + label > _LINE[size]
        stub = (
            rf">{{\raggedright\hangindent=1em\hspace{{0pt}}}}p{{\dimexpr\linewidth-{width:.2f}em}}"
        )
        spare = rf"+(\linewidth-{width + label:.2f}em)/{sum(one.wraps for one in panel)}"
        aligned = stub if wrap else "l"
        for column in panel:
            length = rf"\dimexpr{column.width - _GAP:.2f}em{'' if wrap else spare}"
            paragraph = rf">{{\raggedright\arraybackslash}}p{{{length}}}"
            aligned += paragraph if column.wraps else "rl"[column.words]
        head = _latex_head(table.stub, panel)
        if not first:
            lines.append(r"\addtocounter{table}{-1}")
        lines.append(rf"\begin{{longtable}}{{@{{\extracolsep{{\fill}}}}{aligned}@{{}}}}")
        if first and table.caption:
            lines += [rf"\caption{{{_breakable(table.caption, 20)}}}\\", *head, r"\endfirsthead"]
        lines += [*head, r"\endhead", r"\bottomrule", r"\endfoot"]
        for row in table.rows(panel):
            if len(row) == 1:
                across = rf"\multicolumn{{{1 + len(panel)}}}{{@{{}}p{{\linewidth}}@{{}}}}"
                lines.append(rf"\addlinespace{across}{{\emph{{{_breakable(row[0], 20)}}}}} \\*")
            elif row:
                name = _breakable(row[0]) if wrap else for_latex(row[0])
                lines.append(" & ".join([name, *map(_cell, row[1:], panel, strict=True)]) + r" \\")
            else:
                lines.append(r"\midrule")
        lines.append(r"\end{longtable}")
    lines.append(
        rf"\noindent\raggedright {_breakable(' '.join(table.notes), 20)}\par\endgroup\bigskip"
    )
    return "\n".join(lines) + "\n"


def _latex_head(stub: str, panel: list[Column]) -> list[str]:
    groups, rules, start = [""], "", 2
    for span in _spans(panel):
        end = start + len(span) - 1
        side = "c@{}" if end > len(panel) else "c"
        groups.append(rf"\multicolumn{{{len(span)}}}{{{side}}}{{{for_latex(span[0].group)}}}")
        rules += rf"\cmidrule(l){{{start}-{end}}}" * bool(span[0].group)
        start = end + 1
    heads = " & ".join([for_latex(stub), *(for_latex(column.head) for column in panel)]) + r" \\"
    return [r"\toprule", *[" & ".join(groups) + r" \\", rules] * bool(rules), heads, r"\midrule"]


def _cell(text: str, column: Column) -> str:
    escaped = _breakable(text) if column.wraps else for_latex(text)
    return escaped.replace(r"\textless{}", "$<$").replace(r"\textgreater{}", "$>$")


def _breakable(text: str, room: float = _LEAST_LABEL - 1.5) -> str:
    """A long name may break after a sign, or failing that after a few characters."""

    def pieces(word: str) -> list[str]:
        if re.fullmatch(r"\W?[A-Z]?[a-z]+\W*", word) or _ems(word) < room:
            return [word]  # which LaTeX hyphenates if it must
        return re.findall(r"[A-Z]{4}|[^_.:/*]{0,8}[_.:/*]+|.{1,9}", word)

    words = printable(text).split(" ")
    return " ".join(r"\allowbreak{}".join(map(for_latex, pieces(word))) for word in words)


def write_word(tables: list[PaperTable], path: Path) -> None:
    document = docx.Document()
    page, style = document.sections[0], document.styles["Normal"]
    page.left_margin = page.right_margin = Pt(72)
    style.font.name, style.font.size = "Times New Roman", Pt(9)
    style.paragraph_format.space_after, style.paragraph_format.line_spacing = Pt(0), 1
    document.core_properties.author = document.core_properties.comments = ""
    for table in tables:
        caption = document.add_paragraph()
        caption.add_run(printable(table.caption)).bold = True
        caption.paragraph_format.keep_with_next = True
        for panel in _panels(table, _WORD_LINE):
            _word_panel(document, table, panel)
            document.add_paragraph()
        document.add_paragraph(printable(" ".join(table.notes)))
    document.save(str(path))


def _word_panel(document: Any, table: PaperTable, panel: list[Column]) -> None:
    grid, spans = document.add_table(0, 1 + len(panel)), _spans(panel)
    grid.autofit = False
    label = max(map(_ems, [table.stub, *table.labels]))
    spare = max(_WORD_LINE - sum(map(_span_width, spans)) - label, 0)
    spare /= max(sum(column.wraps for column in panel), 1)
    widths = [
        9 * (one.width + 0.6 + spare * one.wraps) * _span_width(span) / sum(c.width for c in span)
        for span in spans
        for one in span
    ]
    for column, width in zip(grid.columns, [max(450 - sum(widths), 60), *widths], strict=True):
        column.width = Pt(width)

    def add(texts: list[str], *rules: str, header: bool = False) -> Any:
        row = grid.add_row()
        if header:
            row._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {_WORD}/>"))
        lines = "".join(f'<w:{edge} w:val="single" w:sz="6"/>' for edge in rules)
        for place, (cell, text) in enumerate(itertools.zip_longest(cells := row.cells, texts)):
            if text:
                cell.text = printable(text)
            if place and not panel[place - 1].words:
                cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if rules:
                borders = parse_xml(f"<w:tcBorders {_WORD}>{lines}</w:tcBorders>")
                cell._tc.get_or_add_tcPr().append(borders)
        return cells

    if grouped := any(column.group for column in panel):
        cells = iter(add([], "top", header=True)[1:])
        for span in spans:
            own = [next(cells) for _ in span]
            (cell := own[0].merge(own[-1])).text = printable(span[0].group)
            cell.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
    add(
        [table.stub, *(column.head for column in panel)],
        *["top"] * (not grouped),
        "bottom",
        header=True,
    )
    rows = table.rows(panel)
    for row, following in zip(rows, [*rows[1:], []], strict=True):
        cells = add(row, *["bottom"] * (not following)) if row else []
        if len(row) == 1:
            paragraph = cells[0].merge(cells[-1]).paragraphs[0]
            paragraph.runs[0].italic = paragraph.paragraph_format.keep_with_next = True
