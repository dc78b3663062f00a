"""OpenVINO, with its telemetry off. Import it from here, and before NNCF, which shares that telemetry."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # importing it would send an event

import openvino as ov

__all__ = ["ov"]
