"""Released members of classes that are still in use, as mixins. It imports none of those."""

from typing import Any

STRANGERS = "unlike any in the source"
_IMPLIED = {"own_terms": ("penalties",), "own_steps": ("terms", "losses"), "reviews": ("review",)}


class FittedMembers:
    @property
    def kept(self: Any) -> dict[str, Any]:
        return self.arrays()

    @kept.setter
    def kept(self: Any, arrays: dict[str, Any]) -> None:
        self.restore(arrays)

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        kept = state.pop("kept", None)
        super().__setstate__(state)  # type: ignore[misc]
        if kept is not None:
            self.kept = kept


class MethodMembers:
    def __init_subclass__(cls, **keywords: Any) -> None:
        """A method from before these flags existed sets them by defining their hooks."""
        super().__init_subclass__(**keywords)
        own = [base for base in cls.__mro__ if base is cls or not issubclass(base, MethodMembers)]
        for flag, hooks in _IMPLIED.items():
            if flag not in vars(cls) and any(hook in vars(base) for base in own for hook in hooks):
                setattr(cls, flag, True)


class PlusMembers:
    def consult(self: Any, panel: Any, lesson: Any) -> Any:
        from cp_plugins._released.learners import sides_of

        step, classes = lesson.step, self.head.weight.shape[1]
        trial = panel.fit(sides_of(step), classes, lesson.held_out, self.seed, lesson.progress)
        if self.mode == "estimate" and step.target is not None:
            self.aim_at(panel(step.target).estimate)
        return trial


class ReferenceMembers:
    @property
    def jury(self: Any) -> Any:
        return self.ensemble

    def __setstate__(self: Any, state: dict[str, Any]) -> None:
        released = "jury" in state or "jury" in state["_modules"]
        jury = state.pop("jury", None) or state["_modules"].pop("jury", None)
        super().__setstate__(state)  # type: ignore[misc]
        if released:
            self.ensemble = jury and jury.upgraded()


class AdapterMembers:
    @property
    def elder(self: Any) -> Any:
        return self.main_parent

    def judged(self: Any, graph: Any, logits: Any = None) -> Any:
        return self.estimate(graph, logits)


class TrainingDataMembers:
    @property
    def labels(self: Any) -> Any:
        return self.trained_on.codes

    @property
    def doubts(self: Any) -> list[str]:
        return self.findings
