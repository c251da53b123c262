"""What a report is made of."""

import base64
import io
from dataclasses import dataclass, field

from matplotlib.figure import Figure

from cp_plugins.errors import printable


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    header: list[str]
    rows: list[list[str]]
    bold: frozenset[tuple[int, int]] = frozenset()
    """The row and column of each cell to stress."""
    note: str = ""
    """What its marks mean."""
    maths: bool = False
    """Whether the user asked for text between dollar signs to be a formula."""


@dataclass(frozen=True)
class Plot:
    title: str
    figure: Figure
    name: str = ""
    """What the docs call it."""

    @property
    def address(self) -> str:
        """The image as a data URL, which keeps the page in one file."""
        png = io.BytesIO()
        self.figure.savefig(png, format="png", dpi=120)
        return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


@dataclass(frozen=True)
class Bars:
    """Shares, which the page draws itself. Names stay text, so they show in any script."""

    title: str
    series: list[str]
    rows: list[tuple[str, list[float]]]
    """Each name, with its share in each series."""

    def length(self, share: float) -> float:
        """As a fraction of the longest bar."""
        return share / (max(max(shares) for _, shares in self.rows) or 1)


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
    seeds: list[dict[str, object]] = field(default_factory=list)
    """Every score of every run, one to a row."""
    bars: list[Bars] = field(default_factory=list)


def literal(text: str, maths: bool = False) -> str:
    """Text that Matplotlib will not read as a formula, unless that is asked for."""
    text = printable(text).encode(errors="replace").decode()
    return text if maths else text.replace("$", r"\$")
