"""Networks to ONNX files and back. Large weights are stored as 8-bit integers and computed with as floats."""

import logging
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from unbend.errors import UnbendError, prefix_errors
from unbend.media.files import write_atomically

# Smaller tensors are norms, biases and last layers: they are negligible in size and sensitive to quantisation.
MIN_QUANTISED_SIZE = 20_000
# Outputs of the file and of torch, with the same rounded weights, may differ by this fraction of their size.
TOLERANCE = 2e-3


def export_onnx(
    network: torch.nn.Module,
    examples: list[torch.Tensor],
    path: Path,
    *,
    output_names: list[str],
    dynamic_axes: dict[int, Any],
    metadata: dict[str, str],
) -> None:
    """Write `network`, traced on the first example and checked against torch on all. Its weights get rounded."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        # Unoptimised, the graph keeps its weights' names, so that training can start from the file.
        program = torch.onnx.export(
            network,
            (examples[0],),
            input_names=["picture"],
            output_names=output_names,
            dynamic_shapes=(dynamic_axes,),
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    _quantise_weights(model.graph)
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]  # stack traces, with the exporting machine's paths
    helper.set_model_props(model, metadata)
    load_weights(network, model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only: it warns of every node that it cannot fold
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    for example in examples:
        with torch.no_grad():
            expected = network(example)
        for name, torch_output, onnx_output in zip(
            output_names, expected, session.run(None, {"picture": example.numpy()}), strict=True
        ):
            if not np.abs(torch_output.numpy() - onnx_output).max() <= TOLERANCE * max(1, np.abs(onnx_output).max()):
                raise UnbendError(f"{path}: the exported network's '{name}' differs from torch's")
    write_atomically(path, model.SerializeToString(), overwrite=True)


def build_dynamic_axes(stride_px: int) -> dict[int, Any]:
    """Return `dynamic_axes` for (1, H, W, C) images whose sides are multiples of `stride_px`."""
    return {axis: stride_px * torch.export.Dim(name) for axis, name in ((1, "rows"), (2, "columns"))}


def load_onnx_weights(network: torch.nn.Module, path: Path, optional_layers: Collection[str] = ()) -> None:
    """Load the ONNX file at `path` into `network`. The file may lack only the `optional_layers` of its model."""
    with prefix_errors(path):
        for name in sorted(load_weights(network, _read_onnx(path))):
            if name.split(".")[1] not in optional_layers:
                raise UnbendError(f"is another network than the config describes: it lacks '{name}'")


def _read_onnx(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(path.read_bytes())
    except DecodeError as error:
        raise UnbendError("not an ONNX file") from error


def load_weights(network: torch.nn.Module, model: onnx.ModelProto) -> set[str]:
    """Load into `network` the weights of a `model` that `export_onnx` wrote from the same architecture.

    Returns the names of the parameters that the file lacks. An export leaves out those that its outputs do not use.
    """
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for name in [name.removesuffix(":steps") for name in stored if name.endswith(":steps")]:
        stored[name] = stored.pop(f"{name}:steps") * stored.pop(f"{name}:scale")
    # The graph's own constants have no dot in their names.
    weights = {name: torch.tensor(array) for name, array in stored.items() if "." in name}
    tensors = dict(network.named_parameters()) | dict(network.named_buffers())
    for name, weight in weights.items():
        if name not in tensors or tensors[name].shape != weight.shape:
            raise UnbendError(f"is another network than the config describes: its '{name}' does not fit")
    network.load_state_dict(weights, strict=False)
    return dict(network.named_parameters()).keys() - weights.keys()


def _quantise_weights(graph: onnx.GraphProto) -> None:
    """Quantise large weights. The graph dequantises them: 8-bit products would bias the focal length by up to 1%."""
    for tensor in list(graph.initializer):
        weight, name = numpy_helper.to_array(tensor), tensor.name
        if weight.dtype != np.float32 or weight.size < MIN_QUANTISED_SIZE:
            continue
        channel = next(axis for axis, length in enumerate(weight.shape) if length > 1)
        scale = np.abs(weight).max(axis=tuple(set(range(weight.ndim)) - {channel}), keepdims=True) / 127 + 1e-12
        graph.initializer.remove(tensor)
        graph.initializer.append(numpy_helper.from_array(np.round(weight / scale).astype(np.int8), f"{name}:steps"))
        graph.initializer.append(numpy_helper.from_array(scale, f"{name}:scale"))
        graph.node.insert(0, helper.make_node("Mul", [f"{name}:float", f"{name}:scale"], [name]))
        graph.node.insert(0, helper.make_node("Cast", [f"{name}:steps"], [f"{name}:float"], to=onnx.TensorProto.FLOAT))
