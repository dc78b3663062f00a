"""Build an OpenVINO graph by running a module once.

torch.export can do that for any module, but takes seconds even for a small one. This takes a fraction of a second, and
knows only the operations of roadsight's own layers.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode

from roadsight.inference.backends.openvino_library import ov
from roadsight.inference.backends.openvino_operations import OPERATIONS, sizes_of


def trace(module: nn.Module, pixels: Tensor) -> Any:
    """The graph takes bytes of any batch size, height and width."""
    parameter, tracer = ov.opset16.parameter([-1, -1, -1, 3], ov.Type.u8), _Tracer()
    tracer.nodes[pixels] = parameter
    with torch.no_grad(), tracer:
        outputs = module(pixels)
    return ov.Model([tracer.nodes[output] for output in outputs], [parameter])


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[Tensor, Any] = {}  # of each tensor that depends on the input; tensors hash by identity

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        arguments: list[Any] = []
        result = func(*args, **kwargs)
        map_aggregate((args, kwargs), arguments.append)
        if not any(isinstance(argument, Tensor) and argument in self.nodes for argument in arguments):
            return result
        if isinstance(result, torch.Size):
            return tuple(map(self._size, result, sizes_of(self.nodes[args[0]])))
        if isinstance(result, torch.dtype | torch.device | bool):
            return result
        if (name := func.__name__.strip("_")) not in OPERATIONS:
            raise NotImplementedError(f"openvino_operations.py has no counterpart of torch's {name}")
        nodes = OPERATIONS[name](*map_aggregate(args, self._node), **map_aggregate(kwargs, self._node))
        self.nodes.update(zip(result, nodes, strict=True) if isinstance(result, tuple) else [(result, nodes)])
        return result

    def _size(self, size: int, node: Any) -> int | Tensor:
        """One that varies becomes a tensor, which torch takes wherever it takes a number."""
        if isinstance(node, int):
            return size
        self.nodes[traced := torch.tensor(size)] = node
        return traced

    def _node(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        return self.nodes[argument] if argument in self.nodes else ov.opset16.constant(argument.detach().numpy())
