"""A config as releases up to 0.2 stored it, which left out some choices at their defaults."""

import re
from typing import Any

Config = dict[str, Any]

_HEAD = "node"
_PARAMS = {
    "refit": 0.0,
    "train_mask": False,
    "sampling": "auto",
    "batch_nodes": 2048,
    "batch_walks": 0,
    "defaults": "paper",
    "own_channels": 0.0,
}
_BY_METHOD: dict[str, dict[str, Any]] = {
    "plain": {"balance": 0.0},
    "cp-plus": {"shares": "source"},
    "auto": {"candidates": "", "without": ""},
}


def left_out(method: str) -> dict[str, Any]:
    """The parameters that such a config may lack, with what it then meant."""
    return _PARAMS | _BY_METHOD.get(method, {})


def by_position(shares: str) -> str:
    """A result's or a study's stated shares, whose numbers were the classes' positions."""
    return re.sub(r"(^|,)(?=\d+=)", r"\1#", shares)


def spelt_out(config: Config) -> Config:
    """With every choice stated, so that no later default can change it."""
    params = left_out(config.get("method", "plain")) | config.get("params", {})
    return config | {"params": params, "head": config.get("head", _HEAD)}


def shortened(config: Config) -> Config:
    """The reverse. Those releases' runs and checkpoints are known only by a hash of this form."""
    implied = left_out(config["method"]).items()
    params = {key: value for key, value in config["params"].items() if (key, value) not in implied}
    if "shares" in params:
        params["shares"] = re.sub(r"(^|,)#", r"\1", params["shares"])
    short = config | {"params": params}
    if short["head"] == _HEAD:
        del short["head"]
    return short
