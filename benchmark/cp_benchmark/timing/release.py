"""``cpgda bench speed --only release``: whole commands beside an earlier release's."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from cp_benchmark.timing import large, shapes
from cp_benchmark.timing.measure import Row, isolated
from cp_plugins.errors import ConfigError
from cp_plugins.graph.large import LARGE

PAIRS_GB = 6  # the limit for edges and links, which took 11 GB in version 0.2
TURNS = 3  # of the shortest command, whose ratio varies most


def _in_turns(name: str, folder: Path, earlier: Path, *options: str, limit_gb: float = 0) -> Row:
    """The limit holds for this release alone."""
    label = "label", folder / "source", folder / "target", *options
    with TemporaryDirectory() as out:
        then = large.command(*label, "--out", Path(out, "then"), checkout=earlier)
        now = large.command(*label, "--out", Path(out, "now"), limit_gb=limit_gb)
    return {
        "Question": name,
        "Before (s)": then["seconds"],
        "Now (s)": now["seconds"],
        "Ratio": now["seconds"] / then["seconds"],
        "Before (GB)": then["gb"],
        "Now (GB)": now["gb"],
        "Before, Micro-F1": then["result"]["micro_f1"],
        "Now, Micro-F1": now["result"]["micro_f1"],
    }


def compare(device: str) -> list[Row]:
    """``label`` on a million nodes a side, beside the checkout that CPGDA_EARLIER names."""
    earlier = Path(os.environ.get("CPGDA_EARLIER", "")).absolute()
    if "CPGDA_EARLIER" not in os.environ or not (earlier / "benchmark" / "cp_benchmark").is_dir():
        raise ConfigError("set CPGDA_EARLIER to a checkout of the release to compare with")
    on = "--device", device
    with large.exported(LARGE + 1) as folder:
        _in_turns("", folder, earlier, *on)  # which compiles the kernels of both
    with large.exported(large.MILLION) as folder:
        turns = [_in_turns("Nodes, in Parquet", folder, earlier, *on) for _ in range(TURNS)]
        rows = [
            sorted(turns, key=lambda row: row["Ratio"])[TURNS // 2],
            _in_turns("Edges", folder, earlier, *on, "--head", "edge", limit_gb=PAIRS_GB),
            _in_turns("Missing links", folder, earlier, *on, "--head", "link", limit_gb=PAIRS_GB),
        ]
    with TemporaryDirectory() as scratch:
        for side in ("source", "target"):
            isolated(shapes.export_members, Path(scratch, side), large.MILLION, side == "target")
        return [*rows, _in_turns("Hubs, text and dates, in CSV", Path(scratch), earlier, *on)]
