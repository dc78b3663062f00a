"""Blocks that change nothing, and give a test a hold on a run in another process. GATE is a folder."""

import os
import time
from pathlib import Path

from torch import distributed, nn

from model_defs.errors import ModelError
from model_defs.user_blocks import Block

GATE = Path("GATE_FOLDER")
STEPS_BEFORE_HOLD = 14


class Gate(nn.Identity):
    """Writes down each training step, and stands still after a few of them for as long as `hold` exists."""

    def forward(self, x):
        if self.training and x.requires_grad and x.shape[-1] == 2:  # once in a step, at the coarsest level
            steps = GATE / f"steps-{os.getpid()}"
            while steps.exists() and steps.stat().st_size >= STEPS_BEFORE_HOLD and (GATE / "hold").exists():
                (GATE / f"held-{os.getpid()}").touch()
                time.sleep(0.05)
            with steps.open("a") as file:
                file.write(".")
        return x


class SecondRankFails(nn.Identity):
    def forward(self, x):
        if distributed.is_initialized() and distributed.get_rank() == 1:
            time.sleep(1)
            raise ModelError("the second worker gave up")
        return x


BLOCKS = {"gate": Block(Gate, at="outputs"), "second-rank-fails": Block(SecondRankFails, at="outputs")}
