"""A folder of results: ``runs/KEY.json`` for each run, and ``plans/SUITE.json`` to arrange them."""

import json
from pathlib import Path
from typing import Any

from cp_plugins import storage


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run(self, key: str) -> dict[str, Any] | None:
        path = self.folder / "runs" / f"{key}.json"
        if not path.is_file():
            return None
        record = storage.read_json(path)
        storage.check_stamp(record, "run", path)
        return record

    def is_done(self, key: str) -> bool:
        return (self.run(key) or {}).get("status") == "done"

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
