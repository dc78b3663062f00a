"""A YOLO model as one graph, from bytes to scored boxes, for other runtimes."""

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
        return self.model.decode_all(as_input(pixels.float()))
