"""What a check returns: a text for the user, with a code and values for programs."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, Self

Severity = Literal["warning", "note"]
UNCODED = "other"
"""The code of a plain text, such as one from a plugin or from a model of an earlier release."""
UNLIKE_TARGET = "unlike-target"
"""The code for a graph that what was frozen on the target does not suit."""


class Finding(str):
    """It is its text, so a list of findings is still a list of texts.

    Programs go by ``code``, since the wording may change. A warning casts doubt on the labels, and
    a note does not.
    """

    code: str
    severity: Severity
    values: dict[str, Any]
    """What the text mentions, as JSON data."""

    def __new__(
        cls, text: str, code: str = UNCODED, severity: Severity = "warning", **values: Any
    ) -> Self:
        self = super().__new__(cls, text)
        self.code = code
        self.severity = severity
        self.values = values
        return self

    @classmethod
    def of(cls, text: str, severity: Severity = "warning") -> "Finding":
        return text if isinstance(text, Finding) else cls(text, severity=severity)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        return cls(content["text"], content["code"], content["severity"], **content["values"])

    def to_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "severity": self.severity,
            "values": self.values,
            "text": str(self),
        }

    def advising(self, advice: str, needs: str) -> "Finding":
        """With advice to use a feature that some heads refuse: ``known`` or ``shares``."""
        values = self.values | {"advice": advice, "needs": needs}
        return Finding(f"{self}. {advice}", self.code, self.severity, **values)

    def within(self, offered: Collection[str]) -> "Finding":
        """Without any advice that needs more than these features."""
        if "needs" not in self.values or self.values["needs"] in offered:
            return self
        values = {k: v for k, v in self.values.items() if k not in ("advice", "needs")}
        text = self.removesuffix(f". {self.values['advice']}")
        return Finding(text, self.code, self.severity, **values)

    def prefixed(self, prefix: str) -> "Finding":
        """The same finding, with its text saying what it is about."""
        return Finding(f"{prefix}: {self}", self.code, self.severity, **self.values)


def codes_of(texts: Iterable[str]) -> set[str]:
    return {Finding.of(text).code for text in texts}


def without_code(texts: Iterable[str], code: str) -> list[str]:
    return [text for text in texts if Finding.of(text).code != code]
