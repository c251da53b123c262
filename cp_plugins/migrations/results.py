"""Results, a study's config, suites' runs, and studies."""

from typing import Any

from cp_plugins.migrations import configs

Content = dict[str, Any]

_FIRST_READING = {"schema": 1, "edge_columns": False, "revised": False}


def result_to_2(result: Content) -> Content:
    """The config is whole, and the options say by which rules the tables were read."""
    result = result | {"config": configs.spelt_out(result["config"])}
    if "shares" in (params := result["config"]["params"]):
        params["shares"] = configs.by_position(params["shares"])
    if result.get("read_options"):
        result["read_options"] = _FIRST_READING | result["read_options"]
    return result


def run_to_2(run: Content) -> Content:
    """The config is whole, and the code that ran has a revision."""
    return run | {"config": configs.spelt_out(run["config"]), "revision": 0}


def study_to_2(study: Content) -> Content:
    """Its identity has the head and every parameter."""
    identity = study["identity"]
    fixed = {
        f"parameter {name}": value
        for name, value in configs.left_out(identity["method"]).items()
        if f"search space of {name}" not in identity
    }
    identity = {"head": "node", **fixed, **identity}
    if "parameter shares" in identity:
        identity["parameter shares"] = configs.by_position(identity["parameter shares"])
    return study | {"identity": identity}


def trial_with_fault(attributes: Content) -> Content:
    """A trial says whether something other than its settings failed. Early ones have only text."""
    error = attributes.get("error", "")
    settings = error.startswith(("DivergedError", "ConfigError")) and "is broken" not in error
    return {"fault": bool(error) and not settings} | attributes
