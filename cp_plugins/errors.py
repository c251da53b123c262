"""Errors whose message is meant for the user; the command line prints them without a traceback."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class CpgdaError(Exception):
    """Base of all errors raised on purpose."""


class InputError(CpgdaError, ValueError):
    """A graph or a file is wrong or ambiguous."""


class ConfigError(CpgdaError, ValueError):
    """A name, a parameter or a combination of plugins is not valid."""


class BrokenPluginError(ConfigError):
    """A plugin's code could not be loaded."""


class DivergedError(CpgdaError, ArithmeticError):
    """Training produced a loss that is not finite."""


class DeviceFaultError(CpgdaError):
    """The GPU has failed in a way that spoils this process for good."""


class TooLargeError(CpgdaError, MemoryError):
    """The job would not fit in memory."""


class InputWarning(UserWarning):
    """Something that was given is not used."""


class AdaptationWarning(UserWarning):
    """A model was trained, but its predictions on the target look wrong."""


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Word the message for a name that is not among the valid ones."""
    names = sorted(valid)
    close = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"unknown {what} {name!r}.{hint} Valid: {', '.join(names) or 'none'}"


def listed(names: Sequence[object], most: int = 8) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def printable(value: object) -> str:
    """With control codes and direction overrides spelt out, apart from line breaks."""
    codes = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(codes, lambda found: repr(found[0])[1:-1], str(value))


def without_passwords(text: str) -> str:
    text = re.sub(r"(://[^/:\s]*:)[^\n]*@", r"\1***@", text)
    return re.sub(r"(?i)(password=)[^&\s]+", r"\1***", text)
