"""An example callback, which writes each fit's curves for TensorBoard.

pip install tensorboard
cpgda tune --plugin examples/board.py --callback board
tensorboard --logdir curves
"""

from torch.utils.tensorboard import SummaryWriter

from cp_plugins import CallbackSpec, Epoch, hookimpl


class Board:
    """One is built for each fit."""

    def __call__(self, epoch: Epoch) -> None:
        if epoch.number == 1:
            name = f"seed-{epoch.seed}" if epoch.trial is None else f"trial-{epoch.trial}"
            self.writer = SummaryWriter(f"curves/{epoch.run or '.'}/{name}")
        for term, value in epoch.losses.items():
            self.writer.add_scalar(f"loss/{term}", value, epoch.number)
        if epoch.score is not None:
            self.writer.add_scalar("score", epoch.score, epoch.number)
        self.writer.flush()  # a pruned trial has no last epoch


@hookimpl
def cp_callbacks() -> list[CallbackSpec]:
    return [CallbackSpec("board", Board, "Losses and scores, for TensorBoard")]
