"""Any of timm's feature backbones, brought to the widths that our necks expect."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct
from model_defs.errors import ModelError


class TimmBackbone(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, channels: Mapping[int, int]) -> None:
        super().__init__()
        self.name = name
        strides = _create(name).feature_info.reduction()
        if missing := sorted(set(channels) - set(strides)):
            raise ModelError(
                f"timm's {name} has no features at stride {missing[0]}; its strides are {sorted(set(strides))}"
            )
        last_at = {stride: index for index, stride in enumerate(strides)}
        self.indices = tuple(last_at[stride] for stride in channels)
        self.features = _create(name, out_indices=self.indices)
        if self.features.pretrained_cfg.get("fixed_input_size"):
            raise ModelError(f"timm's {name} takes only one input size, and a detector needs any")
        self.channels_last = getattr(getattr(self.features, "output_fmt", None), "value", None) == "NHWC"
        widths = zip(channels.items(), self.features.feature_info.channels(), strict=True)
        self.adapters = nn.ModuleDict({str(stride): ConvNormAct(given, wanted) for (stride, wanted), given in widths})
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(self.features.pretrained_cfg[statistic]).view(3, 1, 1))

    def load_pretrained(self) -> None:
        self.features.load_state_dict(_create(self.name, out_indices=self.indices, pretrained=True).state_dict())

    def forward(self, images: Tensor) -> dict[int, Tensor]:
        features = self.features((images - self.mean) / self.std)
        return {
            int(stride): adapter(x.movedim(3, 1) if self.channels_last else x)
            for (stride, adapter), x in zip(self.adapters.items(), features, strict=True)
        }


def _create(name: str, **options: Any) -> Any:
    try:
        import timm
    except ImportError as error:
        raise ModelError("timm backbones need timm: install roadsight with its [timm] extra") from error
    try:
        return timm.create_model(name, features_only=True, **options)
    except Exception as error:  # timm and the hub's client raise many kinds, and each message names its cause
        what = "the pretrained weights of" if options.get("pretrained") else "the feature backbone"
        raise ModelError(f"timm cannot give {what} '{name}': {' '.join(str(error).split())}") from error
