"""The ``cpgda`` command. Each subcommand's module is imported only when it runs."""

import contextlib
import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cp_benchmark.cli.parser import make_parser
from cp_plugins.errors import CpgdaError


def main(argv: Sequence[str] | None = None) -> int:
    """A command's ``main`` returns what ``--json`` prints. ``failed`` in it makes the exit 1."""
    args = make_parser().parse_args(argv)
    as_json = getattr(args, "json", False)
    try:
        with (
            contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = lambda message, *_, **__: print(
                f"warning: {message}", file=sys.stderr
            )
            answer = import_module(f"{__name__}.{args.command}").main(args)
        if as_json:
            print(json.dumps(answer, indent=1))
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CpgdaError, OSError, MemoryError) as error:
        print(f"cpgda: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cpgda: interrupted", file=sys.stderr)
        return 130
    return 1 if answer.get("failed") else 0
