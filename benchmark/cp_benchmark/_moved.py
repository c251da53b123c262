"""Released import paths, and where those modules are now."""

MOVED = {
    "dataset": "data.dataset",
    "datasets": "data.catalogue",
    "describe": "data.describe",
    "download": "data.download",
    "environment": "runs.environment",
    "outputs": "runs.outputs",
    "presets": "runs.presets",
    "readers": "data.readers",
    "report.probes": "report.probe_tables",
    "runner": "runs.runner",
    "schema": "data.schema",
    "scoring": "runs.scoring",
    "task": "data.task",
    "workers": "runs.workers",
}
