"""The ``cpgda`` command. Each subcommand's module is imported only when it runs."""

import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from cp_benchmark.cli import inputs
from cp_benchmark.cli.parser import make_parser
from cp_plugins.errors import CpgdaError, printable, without_passwords
from cp_plugins.storage import json_text


def _tell(message: str) -> None:
    print(printable(without_passwords(message)), file=sys.stderr)


def _spare_address_space() -> None:
    """Arrow's own allocator reserves a gigabyte at once, which ``ulimit -d`` counts as used."""
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_DATA)[0] != resource.RLIM_INFINITY:
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _command(name: str, own_process: bool) -> ModuleType:
    """The libraries' objects stay to the end, so the collector need not keep going through them."""
    if not own_process:
        return import_module(f"{__name__}.{name}")
    gc.disable()
    try:
        return import_module(f"{__name__}.{name}")
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    """A command's ``main`` returns what ``--json`` prints. ``failed`` in it makes the exit 1."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # it may lack a character, as cp1252 does
            stream.reconfigure(errors="backslashreplace")
    args = make_parser().parse_args(argv)
    _spare_address_space()
    as_json = getattr(args, "json", False)
    try:
        with (
            contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout),
            warnings.catch_warnings(),
        ):
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            inputs.check(args)
            if args.command in ("label", "run") and "WORLD_SIZE" in os.environ:
                if (answer := import_module(f"{__name__}.run").under_torchrun(args)) is None:
                    return 0
            else:
                answer = _command(args.command, own_process=argv is None).main(args)
        if as_json:
            print(json_text(answer, ascii_only=True))
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CpgdaError, OSError, MemoryError) as error:
        _tell(f"cpgda: error: {str(error) or 'out of memory'}")
        return 2
    except KeyboardInterrupt:
        print("cpgda: interrupted", file=sys.stderr)
        return 130
    if argv is None:  # the process ends here, and need not search its objects for cycles first
        gc.freeze()
    return 1 if answer.get("failed") else 0
