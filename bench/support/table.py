"""Markdown tables that also line up in a terminal."""

from collections.abc import Mapping, Sequence


def markdown_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Each row maps headings to cells and may leave some out. All but the first align right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, *([row.get(heading, "") for heading in headings] for row in rows)]
    first, *rest = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    padded = ([line[0].ljust(first), *map(str.rjust, line[1:], rest)] for line in lines)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)
