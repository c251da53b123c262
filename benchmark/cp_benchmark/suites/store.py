"""A folder of results: ``plans/SUITE.json`` arranges the runs in ``runs/``.

A run is stored as ``runs/KEY.json`` when it ends. Packing moves it to a line of
``runs/SUITE.jsonl``. Both forms are read, and the single file is the newer.
"""

import json
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from cp_plugins import migrations, storage


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def _packed(self) -> dict[str, dict[str, Any]]:
        found = {}
        for path in sorted(self.folder.glob("runs/*.jsonl")):
            for number, line in enumerate(path.read_bytes().splitlines(), 1):
                where = f"{path}, line {number}"
                record = migrations.upgraded("run", storage.parse_json(line, where), where)
                found[record.pop("key")] = record
        return found

    @property
    def is_empty(self) -> bool:
        return not any((self.folder / part).exists() for part in ("plans", "runs", "timings"))

    def run(self, key: str) -> dict[str, Any] | None:
        path = self.folder / "runs" / f"{key}.json"
        if not path.is_file():
            return self._packed.get(key)
        return migrations.upgraded("run", storage.read_json(path), path)

    def pack(self) -> None:
        """Give each suite one file. A run that several share goes to the first by name.

        Runs that no plan names are deleted.
        """
        texts: dict[Path, str] = {}
        seen: set[str] = set()
        for name, plan in self.plans().items():
            keys = sorted({key for cell in plan["cells"] for key in cell[-1]} - seen)
            seen.update(keys)
            records = ({"key": key, **run} for key in keys if (run := self.run(key)))
            lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
            texts[self.folder / "runs" / f"{name}.jsonl"] = "".join(lines)
        for path, text in texts.items():
            storage.write_text(path, text)
        for path in set(self.folder.glob("runs/*.json*")) - texts.keys():
            path.unlink()
        vars(self).pop("_packed", None)

    def is_done(self, key: str, metrics: Iterable[str] = ()) -> bool:
        record = self.run(key) or {}
        return record.get("status") == "done" and set(metrics) <= set(record.get("metrics", ()))

    def claim(self, key: str, further: dict[str, Any]) -> bool:
        """Whether this run is for data with these further hashes.

        One from before runs recorded their commit had none, and is taken to be from now on.
        """
        record = self.run(key) or {}
        if record and not record.keys() & {"commit", "further_hashes"}:
            self.save_run(key, record := record | {"further_hashes": further})
        return record.get("further_hashes") == further

    def save_run(self, key: str, record: dict[str, Any]) -> None:
        storage.write_json(self.folder / "runs" / f"{key}.json", record, indent=None)

    def save_plan(self, name: str, plan: dict[str, Any]) -> None:
        text = json.dumps(plan, ensure_ascii=False).replace("]], [", "]],\n[")  # a cell to a line
        storage.write_text(self.folder / "plans" / f"{name}.json", text + "\n")

    def _all(self, kind: str, subfolder: str) -> dict[str, dict[str, Any]]:
        found = {}
        for path in sorted((self.folder / subfolder).glob("*.json")):
            found[path.stem] = storage.read_json(path)
            storage.check_stamp(found[path.stem], kind, path)
        return found

    def plans(self) -> dict[str, dict[str, Any]]:
        return self._all("plan", "plans")

    def timings(self) -> dict[str, dict[str, Any]]:
        return self._all("benchmark", "timings")
