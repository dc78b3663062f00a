"""OpenVINO, with its telemetry off. Import it from here, and before NNCF, which shares that telemetry."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # importing it would send an event

import numpy as np
import openvino as ov

# Its bindings set themselves up on the first array that they meet. Two threads that do so at once deadlock on the GIL.
_ = ov.Tensor(np.zeros(1, np.uint8), shared_memory=True).data

__all__ = ["ov"]
