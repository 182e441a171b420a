"""Stores a network's convolutions as 8-bit integers, which a CPU runs up to four times as fast."""

import logging
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from sidemark.vision.inputs import Floats


class _Examples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[Floats]) -> None:
        self._feeds = ({"images": image[None, None]} for image in images)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def quantised(model: onnx.ModelProto, typical: Iterable[Floats]) -> onnx.ModelProto:
    """Gives the model in integers, with each layer's range taken from some typical images.

    The weights use seven bits. Without VNNI, a CPU adds pairs of products in 16 bits, which eight
    would overflow, so that it would read differently.
    """
    first, *_, last = (node.name for node in model.graph.node if node.op_type == "Conv")
    # A backbone pools after its first layer and has heads after its last. In other networks, the
    # first is faster in floats, and the last gives the answer, which needs their precision.
    is_backbone = any(node.op_type == "MaxPool" for node in model.graph.node)
    logging.disable(logging.WARNING)  # its advice goes to the root logger
    try:
        with TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                file := Path(folder, "quantised.onnx"),
                _Examples(typical),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                nodes_to_exclude=[] if is_backbone else [first, last],
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
            return onnx.load(file)
    finally:
        logging.disable(logging.NOTSET)


def stored_weights(graph: onnx.GraphProto) -> dict[str, Floats]:
    """Gives each layer's weights by their name in the network, however they are stored."""
    stored = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "QLinearConv":
            _, input_scale, _, weights, scales, _, _, _, *biases = node.input
            stored[weights.removesuffix("_quantized")] = (stored[weights].T * stored[scales]).T
            for bias in biases:
                step = stored[input_scale] * stored[scales]
                stored[bias.removesuffix("_quantized")] = stored[bias] * step
    return {name.removesuffix(".half"): each.astype(np.float32) for name, each in stored.items()}
