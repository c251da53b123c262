"""Released import paths and names, and what stands for them now."""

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
    "runs.assessment": "_released.assessment",
}

REPLACED = {
    "data.columns.base": {"Kind": "_released.columns:Kind"},
    "data.dataset": {"Column": "data.dataset:Values"},
    "data.drift": {"Finding": "data.columns.comparing:Comparison"},
    "data.readers.objects": {"read_xml": "data.readers.graph_files:read_graph_file"},
    "data.items": {
        "LINKS": "data.arrangements:LINKS",
        "label_sets": "data.arrangements:label_sets",
    },
}
