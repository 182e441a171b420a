"""Runs a network with ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import onnxruntime

from sidemark.vision.finder import Network
from sidemark.vision.inputs import Floats


def load_network(file: Path) -> Network:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each core has a worker process of its own
    # Images come in every shape, so a memory plan for one is of no use for the next.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def run(images: Floats) -> Sequence[Floats]:
        outputs: Sequence[Floats] = session.run(None, {"images": images[:, None]})
        return outputs

    return run
