"""What a report is made of."""

import base64
import io
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cp_plugins.errors import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Plot:
    title: str
    figure: "Figure"
    name: str = ""
    """What the docs call it."""

    @property
    def address(self) -> str:
        """The image as a data URL, which keeps the page in one file."""
        png = io.BytesIO()
        self.figure.savefig(png, format="png", dpi=120)
        return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    verdict: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    folded: bool = False
    """Whether its tables are shown only on a click."""


def literal(text: str) -> str:
    """Text that Matplotlib will not read as a formula."""
    return printable(text).encode(errors="replace").decode().replace("$", r"\$")
