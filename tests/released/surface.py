"""Describes what programs can call: modules, public names, signatures and flags."""

import argparse
import inspect

from cp_benchmark.cli.parser import make_parser

_PLAIN = (bool, int, float, str, tuple, type(None))


def signature(function):
    """[name, kind, default] for each parameter. A default that is an object is only noted."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, _PLAIN) else "object"

    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, default(p.default)] for p in parameters]


def flags():
    """For each command, its positional arguments and options."""
    (commands,) = (a for a in make_parser()._actions if isinstance(a, argparse._SubParsersAction))
    return {
        command: {
            name: {
                "default": str(action.default),
                "required": action.required,
                "switch": action.nargs == 0,
                "choices": list(action.choices or ()),
            }
            for action in parser._actions
            for name in action.option_strings or [action.dest]
        }
        for command, parser in commands.choices.items()
    }
