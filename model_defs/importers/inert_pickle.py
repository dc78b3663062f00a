"""Read the tensors and attributes of a pickled PyTorch model, without any of the code that it names."""

import io
import pickle
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from model_defs.errors import ModelError

# What a YOLOv5 checkpoint names beside tensors. Each gets an inert stand-in; any other name is refused.
_EXPECTED = re.compile(
    r"(yolov5\.)?models\.\w+\.\w+|torch\.nn\.modules\.\w+\.\w+|numpy\.[\w.]+|pathlib\.[\w.]+|argparse\.Namespace"
)


class Inert:
    """Stands in for a class or function in a pickle. It keeps the attributes that it is given, and does nothing."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.attributes = state if isinstance(state, dict) else {}

    def get(self, name: str) -> Any:
        return getattr(self, "attributes", {}).get(name)

    def walk(self, path: str = "") -> Iterator[tuple[str, "Inert"]]:
        """This module and those below it, each with the prefix of its tensors' names."""
        yield path, self
        for name, child in (self.get("_modules") or {}).items():
            if isinstance(child, Inert):
                yield from child.walk(f"{path}{name}.")

    def tensors(self) -> dict[str, Tensor]:
        tensors = {}
        for path, module in self.walk():
            for kind in ("_parameters", "_buffers"):
                for name, tensor in (module.get(kind) or {}).items():
                    if isinstance(tensor, Tensor):
                        tensors[path + name] = tensor.detach()
        return tensors


def load_inert(content: bytes) -> object:
    """Read a PyTorch checkpoint without running any code that it names."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(content))
        if unexpected := sorted(name for name in names if not _EXPECTED.fullmatch(name)):
            kind = (
                "YOLOv8 or later, which has another architecture"
                if "ultralytics" in unexpected[-1]
                else "no YOLOv5 model"
            )
            raise ModelError(f"refused: loading it would call {', '.join(unexpected[:3])}, so it is {kind}")
        with torch.serialization.safe_globals([(type(name.rpartition(".")[2], (Inert,), {}), name) for name in names]):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, ValueError, EOFError, OSError) as error:
        raise ModelError(
            "refused: it is not a whole PyTorch checkpoint that can be read without running code"
        ) from error
