"""The torch operations that roadsight's layers use, as OpenVINO nodes.

Each function has the name of torch's and takes its arguments, with nodes for tensors. A size is a node where it varies
with the input. All values are fp32, and all sizes int64.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from roadsight.inference.backends.openvino_library import ov

ops = ov.opset16

type Node = Any  # or one output of a node that has several
type Size = int | Node

OPERATIONS: dict[str, Callable[..., Any]] = {}


def _operation[F: Callable[..., Any]](function: F) -> F:
    OPERATIONS[function.__name__] = function
    return function


def _port(x: Node) -> Any:
    return x.output(0) if isinstance(x, ov.Node) else x


def sizes_of(x: Node) -> list[Size]:
    shape = ops.shape_of(x)
    return [
        size.get_length() if size.is_static else ops.gather(shape, np.int64(axis), np.int64(0))
        for axis, size in enumerate(_port(x).partial_shape)
    ]


def _rank(x: Node) -> int:
    return len(_port(x).partial_shape)


def _vector(sizes: Sequence[Size]) -> Node:
    return ops.concat([ops.unsqueeze(np.int64(size) if isinstance(size, int) else size, [0]) for size in sizes], 0)


def _as_float(x: Node | float) -> Node:
    if isinstance(x, int | float):
        return ops.constant(np.float32(x))
    return x if x.get_element_type() == ov.Type.f32 else ops.convert(x, ov.Type.f32)


def _arithmetic(operation: Callable[..., Node]) -> Callable[[Node, Node], Node]:
    def apply(*operands: Node) -> Node:
        if all(isinstance(x, ov.Node) and x.get_element_type() == ov.Type.i64 for x in operands):
            return operation(*operands)
        return operation(*map(_as_float, operands))

    return apply


OPERATIONS |= {
    "add": _arithmetic(ops.add),
    "sub": _arithmetic(ops.subtract),
    "mul": _arithmetic(ops.multiply),
    "eq": _arithmetic(ops.equal),
    "div": lambda x, y: ops.divide(_as_float(x), _as_float(y)),
    "square": lambda x: ops.multiply(x, x),
    "clamp": lambda x, min=-math.inf, max=math.inf: ops.clamp(x, min, max),
    "exp": ops.exp,
    "sigmoid": ops.sigmoid,
    "relu": ops.relu,
    "silu": lambda x, inplace: ops.swish(x),
    "mish": lambda x, inplace: ops.mish(x),
    "leaky_relu": lambda x, negative_slope, inplace: ops.prelu(x, np.array([negative_slope], np.float32)),
    "gelu": lambda x, approximate: ops.gelu(x, "erf" if approximate == "none" else approximate),
    "softmax": lambda x, dim: ops.softmax(x, dim),
    "mean": lambda x, dim: ops.reduce_mean(x, np.int64(dim)),
    "bmm": lambda x, y: ops.matmul(x, y, False, False),
    "linear": lambda x, weight, bias: ops.add(ops.matmul(x, weight, False, True), bias),
    "float": _as_float,
    "to": lambda x, dtype: {torch.float32: _as_float}[dtype](x),
    "contiguous": lambda x, memory_format=None: x,
    "cat": lambda parts, dim=0: ops.concat(list(parts), dim),
    "stack": lambda parts, dim=0: ops.concat([ops.unsqueeze(part, [dim]) for part in parts], dim),
    "narrow": lambda x, dim, start, length: ops.slice(x, [start], [start + length], [1], [dim]),
    "permute": lambda x, *order: ops.transpose(x, np.array(order, np.int64)),
    "reshape": lambda x, *sizes: ops.reshape(x, _vector(sizes), special_zero=False),
    "arange": lambda end, **_: ops.range(np.int64(0), end, np.int64(1), ov.Type.f32),
}


def _with_bias(x: Node, bias: Node | None) -> Node:
    return x if bias is None else ops.add(x, bias.data.reshape(1, -1, *[1] * (_rank(x) - 2)))


@_operation
def conv2d(x: Node, weight: Node, bias: Node | None, stride: Any, padding: Any, dilation: Any, groups: int) -> Node:
    outputs, inputs, *kernel = weight.data.shape
    if padding == "same":
        padding = [(side - 1) // 2 * spacing for side, spacing in zip(kernel, dilation, strict=True)]
    if groups == 1:
        return _with_bias(ops.convolution(x, weight, stride, padding, padding, dilation), bias)
    grouped = weight.data.reshape(groups, outputs // groups, inputs, *kernel)
    return _with_bias(ops.group_convolution(x, grouped, stride, padding, padding, dilation), bias)


OPERATIONS["conv1d"] = conv2d


@_operation
def conv_transpose2d(
    x: Node, weight: Node, bias: Node | None, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> Node:
    pads = {"pads_begin": padding, "pads_end": padding, "output_padding": extra}
    return _with_bias(ops.convolution_backprop_data(x, weight, stride, dilations=dilation, **pads), bias)


@_operation
def max_pool2d(
    x: Node, kernel: int, stride: int | None, padding: int, dilation: int, ceil_mode: bool, return_indices: bool
) -> Node:
    pads, rounding = [padding] * 2, "ceil_torch" if ceil_mode else "floor"
    pooled = ops.max_pool(x, [stride or kernel] * 2, [dilation] * 2, pads, pads, [kernel] * 2, rounding)
    return pooled.output(0)


@_operation
def interpolate(x: Node, scale_factor: float, mode: str, **_: Any) -> Node:
    assert mode == "nearest"
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return ops.interpolate(
        x, np.array([scale_factor] * 2, np.float32), mode, "scales", axes=np.array([2, 3], np.int64), **rounding
    )


@_operation
def layer_norm(x: Node, normalized_shape: Sequence[int], weight: Node, bias: Node, eps: float) -> Node:
    normal = ops.mvn(x, np.arange(-len(normalized_shape), 0), True, eps, "inside_sqrt")
    return ops.add(ops.multiply(normal, weight), bias)


@_operation
def grid_sample(x: Node, grid: Node, mode: str, padding_mode: str, align_corners: bool) -> Node:
    return ops.grid_sample(x, grid, {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners})


@_operation
def split(x: Node, sizes: Sequence[int], dim: int) -> list[Node]:
    return ops.variadic_split(x, np.int64(dim), np.array(sizes, np.int64)).outputs()


@_operation
def chunk(x: Node, chunks: int, dim: int) -> list[Node]:
    return ops.split(x, np.int64(dim), chunks).outputs()


@_operation
def getitem(x: Node, index: Sequence[Any]) -> Node:
    slices = [item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, None) for item in index]
    return ops.strided_slice(
        x,
        np.array([item.start or 0 for item in slices], np.int64),
        np.array([item.stop or 0 for item in slices], np.int64),
        np.array([item.step or 1 for item in slices], np.int64),
        begin_mask=[0] * len(index),
        end_mask=[int(item.stop is None) for item in slices],
        new_axis_mask=[int(item is None) for item in index],
        shrink_axis_mask=[int(isinstance(item, int)) for item in index],
        ellipsis_mask=[int(item is ...) for item in index],
    )


@_operation
def movedim(x: Node, source: int, destination: int) -> Node:
    order = list(range(_rank(x)))
    order.insert(destination % len(order), order.pop(source))
    return ops.transpose(x, np.array(order, np.int64))


@_operation
def transpose(x: Node, first: int, second: int) -> Node:
    order = list(range(_rank(x)))
    order[first], order[second] = order[second], order[first]
    return ops.transpose(x, np.array(order, np.int64))


@_operation
def flatten(x: Node, start: int = 0, end: int = -1) -> Node:
    sizes = sizes_of(x)
    stop = end % len(sizes) + 1
    merged = math.prod(sizes[start:stop]) if all(isinstance(size, int) for size in sizes[start:stop]) else -1
    return ops.reshape(x, _vector([*[0] * start, merged, *sizes[stop:]]), special_zero=True)  # 0 keeps a size


@_operation
def unflatten(x: Node, dim: int, sizes: Sequence[Size]) -> Node:
    return ops.reshape(x, _vector([*[0] * dim, *sizes, *sizes_of(x)[dim + 1 :]]), special_zero=True)


@_operation
def expand(x: Node, *sizes: Size) -> Node:
    at_least = [1 if isinstance(size, int) and size == -1 else size for size in sizes]
    return ops.broadcast(x, _vector(at_least), broadcast_spec="BIDIRECTIONAL")


@_operation
def meshgrid(rows: Node, columns: Node, indexing: str) -> list[Node]:
    assert indexing == "ij"
    shape = _vector([*sizes_of(rows), *sizes_of(columns)])
    return [ops.broadcast(ops.unsqueeze(rows, [1]), shape), ops.broadcast(columns, shape)]
