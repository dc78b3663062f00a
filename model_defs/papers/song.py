"""Song, Chai and Zhang (2024), doi:10.12305/j.issn.1001-506X.2024.10.04."""

from model_defs.spec import ModelSpec


def eiou(spec: ModelSpec) -> ModelSpec:
    """Penalise width and height apart, where CIoU penalises their ratio."""
    return spec.changed(box_loss="eiou")


def p2(spec: ModelSpec) -> ModelSpec:
    """Add an output at stride 4."""
    return spec.changed(strides=sorted({4, *spec.strides}))
