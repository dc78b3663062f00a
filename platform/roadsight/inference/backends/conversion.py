"""A YOLO model as the files of another runtime. Each takes a batch of any size, with sides that are multiples of 32."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch

from model_defs.detector import Detector
from model_defs.graph import INPUT, OUTPUTS, Graph
from model_defs.spec import LARGEST_STRIDE
from roadsight.inference.card import EXPORT_FILES

_ONNX_OPSET = 18


def to_openvino(model: Detector) -> tuple[bytes, ...]:
    """Convert a YOLO model, and return the contents of OpenVINO's files."""
    from roadsight.inference.backends.openvino_library import ov
    from roadsight.inference.backends.tracing import trace

    module = Graph(model)
    if module.model.spec.is_static:
        graph = trace(module, _example())
    else:
        program = torch.export.export(module, (_example(),), dynamic_shapes=_dynamic_shapes())
        graph = ov.convert_model(program, input=[([-1, -1, -1, 3], ov.Type.u8)])
    graph.input().set_names({INPUT})
    for output, name in zip(graph.outputs, OUTPUTS, strict=True):
        output.set_names({name})
    return openvino_files(graph)


def openvino_files(graph: Any) -> tuple[bytes, ...]:
    """Serialise a graph in fp32, as the contents of its .xml and .bin files."""
    from roadsight.inference.backends.openvino_library import ov

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in EXPORT_FILES["openvino"]]
        ov.save_model(graph, paths[0], compress_to_fp16=False)
        return tuple(path.read_bytes() for path in paths)


def to_onnx(model: Detector) -> tuple[bytes, ...]:
    """Convert a YOLO model, and return the content of its one ONNX file."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            Graph(model),
            (_example(),),
            input_names=[INPUT],
            output_names=OUTPUTS,
            dynamic_shapes=_dynamic_shapes(),
            opset_version=_ONNX_OPSET,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return (proto.SerializeToString(),)


def _dynamic_shapes() -> tuple[dict[int, Any]]:
    batch, rows, columns = map(torch.export.Dim, ("batch", "rows", "columns"))
    return ({0: batch, 1: LARGEST_STRIDE * rows, 2: LARGEST_STRIDE * columns},)


def _example() -> torch.Tensor:
    """No two of its sizes are equal, and none becomes 1, so that a tracer takes none for a constant."""
    return torch.zeros(2, 4 * LARGEST_STRIDE, 5 * LARGEST_STRIDE, 3, dtype=torch.uint8)
