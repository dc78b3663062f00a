"""Start a model from another's weights, as far as they fit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from model_defs.class_map import ClassMap
from model_defs.detector import Detector


class Transfer(NamedTuple):
    """Layers are named by their paths in the model."""

    loaded_share: float  # of the model's parameters
    new_layers: list[str]  # have no counterpart of their shape, and keep their random weights
    unused_layers: list[str]  # of the source
    new_classes: list[str]


def transfer_weights(
    model: Detector, classes: Sequence[str], source: Mapping[str, Tensor], source_classes: Sequence[str]
) -> Transfer:
    """Load each layer of the state dict `source` whose name and shapes match, once its classes are remapped."""
    class_map = ClassMap(classes, source_classes)
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    remapped = model.remap_classes(source, class_map)
    fitted = {name: tensor for name, tensor in remapped.items() if tensor.shape == shapes.get(name)}

    new = _layers(shapes.keys() - fitted.keys())
    fitted = {name: tensor for name, tensor in fitted.items() if _layer(name) not in new}
    model.load_state_dict(fitted, strict=False)
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    return Transfer(
        loaded_share=sum(size for name, size in sizes.items() if name in fitted) / sum(sizes.values()),
        new_layers=sorted(new),
        unused_layers=sorted(_layers(source.keys() - fitted.keys())),
        new_classes=class_map.new_classes,
    )


def _layer(tensor_name: str) -> str:
    """A convolution and its batch norm are one layer: neither is of use without the other."""
    return tensor_name.rpartition(".")[0].removesuffix(".conv").removesuffix(".norm")


def _layers(tensor_names: set[str]) -> set[str]:
    return set(map(_layer, tensor_names))
