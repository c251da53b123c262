"""Released members of classes that are still in use, as mixins; and its trials' errors."""

from typing import Any


class ColumnMembers:
    def encode(self: Any, field: Any, cells: Any) -> Any:
        return self.transform(field, cells)


class AppliedMembers:
    def predict(self: Any, coverage: float | None = None, calibration: Any = None) -> Any:
        prediction = self.prediction(coverage, calibration)
        return prediction.probabilities, prediction.sets, prediction.to_json()

    def columns(self: Any, probabilities: Any, sets: Any) -> dict[str, Any]:
        from cp_benchmark.runs.prediction import Prediction

        return Prediction(self.model, self.target(), probabilities, sets).table()


def was_fault(error: str) -> bool:
    """For a trial that an earlier release stored, with only the text of its error."""
    own = error.startswith(("DivergedError", "ConfigError")) and "is broken" not in error
    return bool(error) and not own
