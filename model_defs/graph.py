"""A YOLO model as one graph, from bytes to scored boxes, for other runtimes."""

import torch
from torch import Tensor, nn

from model_defs.detector import Detector, as_input
from model_defs.families.yolo import Yolo

INPUT, OUTPUTS = "pixels", ("boxes", "scores")


class Graph(nn.Module):
    """From (batch, height, width, 3) bytes to corner boxes (batch, 4, n) and their scores (batch, classes, n)."""

    def __init__(self, model: Detector) -> None:
        """Takes `model` over: it can no longer be trained."""
        super().__init__()
        assert isinstance(model, Yolo)
        model.fold_batch_norms()
        self.model = model
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for level, logits in enumerate(self.model(as_input(pixels.float()))):
            ys, xs = torch.meshgrid(*(torch.arange(side).float() for side in logits.shape[1:3]), indexing="ij")
            cells = torch.stack([xs, ys]).flatten(1)[:, None]
            decoded = self.model.head.decode_level(level, logits.permute(0, 4, 3, 1, 2).flatten(3), cells)
            boxes.append(decoded[0].flatten(2))
            scores.append(decoded[1].flatten(2))
        return torch.cat(boxes, dim=2), torch.cat(scores, dim=2)
