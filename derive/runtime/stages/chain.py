"""A chain of stages, which maps the linear predictors to the loss of a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from derive.runtime.arrays import Values
from derive.runtime.data.blocks import Block
from derive.runtime.jets import Jet, Terms, compose

LOSS = "<loss>"  # the output of a chain's last stage. Brackets keep a name apart from those of a formula.
ETA = "<eta>"  # the predicted parameter on its link scale


class Stage(Protocol):
    """A function of some named quantities, each a linear predictor or the output of an earlier stage."""

    @property
    def inputs(self) -> Sequence[str]:
        """The names of its arguments."""

    @property
    def output(self) -> str:
        """The name of its result. It may be that of an input, which later stages then see changed."""

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        """Return the result in each row, with its derivatives up to `order` in the inputs alone."""


@dataclass(frozen=True, eq=False)
class Chain:
    """Stages in order of dependence. Calling it gives the last one's output, as a jet in the predictors."""

    predictors: tuple[str, ...]
    stages: tuple[Stage, ...]

    def __call__(self, order: int, block: Block, values: Sequence[Values]) -> Jet:
        known: dict[str, Jet | int] = {name: place for place, name in enumerate(self.predictors)}
        for stage in self.stages:
            inner = [known[name] for name in stage.inputs]
            arguments = [values[jet] if isinstance(jet, int) else jet.value for jet in inner]
            result = compose(stage(order, block, arguments), inner, len(self.predictors), order)
            known[stage.output] = result
        return result


def chained(predictors: Sequence[str], stages: Sequence[Stage]) -> Terms:
    """Return the chain; or its one stage, where that takes the predictors as they are."""
    if len(stages) == 1 and tuple(stages[0].inputs) == tuple(predictors):
        return stages[0]
    return Chain(tuple(predictors), tuple(stages))
