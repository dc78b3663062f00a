"""The public datasets that `vehicles` learns from. CREDITS.md, beside the model, says where each is."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

CLASSES = ("car", "bus", "truck", "motorcycle", "bicycle", "three-wheeler")
UNKNOWN = "vehicle"  # the teacher may name its class; otherwise it is an ignored region


class Source(NamedTuple):
    name: str  # of its folder
    view: Literal["road", "close", "above"]
    classes: Mapping[str, tuple[str, ...]]  # ours, and the source's that it stands for. The rest is background.
    keep: int | None = None  # images, where many are alike
    size: tuple[int, int] | None = None  # where the export stretched its frames to a square
    long_side: int | None = None
    split: str = "all"
    copies: int = 1  # in an epoch


SOURCES = (
    Source(
        "street",
        "road",
        {
            "car": ("car", "van"),
            "bus": ("bus",),
            "truck": ("truck", "container_truck", "fire_engine"),
            "motorcycle": ("motorcycle",),
            "bicycle": ("bicycle",),
        },
        keep=2400,
        size=(640, 432),
    ),
    Source(
        "highway",
        "road",
        {
            "car": ("car",),
            "bus": ("big bus", "bus-l-", "bus-s-", "small bus"),
            "truck": ("big truck", "small truck", "truck-l-", "truck-m-", "truck-s-", "truck-xl-"),
            UNKNOWN: ("mid truck",),  # often a car
        },
        keep=700,
        size=(640, 480),
    ),
    Source(
        "close-up",
        "close",
        {
            "car": ("SUV", "ambulance", "car", "micro_bus", "taxi", "van"),
            "bus": ("bus", "school_bus"),
            "truck": ("mini_truck", "transport_vehicle", "truck"),
            "motorcycle": ("bike", "scooter"),
            "three-wheeler": ("auto_rickshaw", "e-rickshaw", "tempo"),
            UNKNOWN: ("police_vehicle", "tractor"),
        },
        long_side=352,
    ),
    Source("overpass", "road", {UNKNOWN: ("Vehicle",)}, keep=450, size=(640, 360), copies=2),
    Source("lakeside", "above", {"car": ("car",)}, keep=150, long_side=640, copies=2),
    Source("hit-uav", "above", {"car": ("Car",), "bicycle": ("Bicycle",), UNKNOWN: ("OtherVehicle",)}, split="train"),
    Source("kit-aerial", "above", {"car": ("car", "minibus"), "bus": ("bus",)}, copies=10),
)
