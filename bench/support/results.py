"""What every suite writes: its tables, and the setting that they were measured in."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from bench.support import machine
from bench.support.command import Kerntune
from bench.support.table import markdown_table

Row = dict[str, str]


class Results:
    """Rewrites results.md with each row, so that a late failure does not lose a long run."""

    def __init__(self, kerntune: Kerntune, folder: Path, legend: str, **facts: str) -> None:
        self.setting = {
            "Command": " ".join(["./dev bench", *sys.argv[1:]]),
            "Hardware": machine.describe(),
            "Kerntune": kerntune.version(),
            **facts,
        }
        self._path, self._legend = folder / "results.md", legend
        self._tables: dict[str, list[Row]] = {}

    def add(self, row: Row) -> None:
        """Rows with the same first heading make a table."""
        self._tables.setdefault(next(iter(row)), []).append(row)
        self.save(self._tables.values())

    def save(self, tables: Iterable[Sequence[Mapping[str, str]]]) -> None:
        facts = "\n".join(f"- {name}: {value}" for name, value in self.setting.items())
        parts = [*map(markdown_table, tables), self._legend, facts]
        self._path.write_text("\n\n".join(parts) + "\n")

    def show(self) -> None:
        print(self._path.read_text(), end="")
