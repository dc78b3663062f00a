"""What runs on a GPU, held to what runs on a CPU. These need no GPU."""

import copy

import numpy as np
import pytest
import torch

from data_connectors.augment.config import AugmentConfig
from data_connectors.augment.renderer import BatchRenderer
from data_connectors.cache import FrameCache
from data_connectors.images import resize
from data_connectors.input_config import InputConfig, Scaling, whole_frames
from data_connectors.order import SamplerConfig
from data_connectors.reader import open_dataset
from data_connectors.stream import SampleStream
from model_defs.blocks.conv import ConvNormAct
from model_defs.blocks.csp import C3, Bottleneck
from model_defs.blocks.stem import conv_on_patches
from roadsight.inference.preprocessing import resize_batch

WINDOWS = InputConfig(scaling=Scaling(factor=0.7), width=40, height=24, windows=True)


def relative_error(found, expected):
    return ((found.double().cpu() - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize(
    ("shape", "gradient"),
    [
        ((2, 16, 9, 11), "slice"),
        ((3, 40, 7, 9), "channels first"),
        ((2, 12, 4, 4), "slice"),
        pytest.param((16, 32, 160, 160), "slice", marks=pytest.mark.gpu),
        pytest.param((4, 1024, 20, 20), "channels first", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-5), pytest.param(torch.bfloat16, 5e-3, marks=pytest.mark.gpu)]
)
def test_the_fused_norm_equals_torchs_in_double_precision(device, shape, gradient, dtype, tolerance):
    from model_defs.blocks.fused_norm import NormSiLU, fuse_norms

    torch.manual_seed(0)
    batch, channels, height, width = shape
    layer = ConvNormAct(channels, channels)
    layer.conv = torch.nn.Identity()
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    reference = copy.deepcopy(layer).double()
    fuse_norms(layer.to(device))
    x = (3 * torch.randn(shape) + 2).to(device, dtype, memory_format=torch.channels_last)
    dy = torch.randn(batch, height, width, channels + 8).to(device, dtype).movedim(3, 1)[:, 8:]

    def results(module, x, dy):
        y = module(x.requires_grad_())
        y.backward(dy)
        norm = module.norm
        return y.detach(), x.grad, norm.weight.grad, norm.bias.grad, norm.running_mean, norm.running_var

    expected = results(reference, x.cpu().double(), dy.cpu().double())
    found = results(layer, x, dy if gradient == "slice" else dy.contiguous())
    assert isinstance(layer.norm, NormSiLU)
    assert max(map(relative_error, found, expected)) < tolerance


def test_the_fused_norm_compiles_as_one_graph_and_keeps_its_statistics(device):
    from model_defs.blocks.fused_norm import fuse_norms

    torch.manual_seed(0)
    plain = C3(16, 16, 1, lambda width: Bottleneck(ConvNormAct(width, width)))
    compiled = copy.deepcopy(plain.to(device, memory_format=torch.channels_last))
    fuse_norms(compiled)
    compiled.compile(fullgraph=True, backend="inductor" if device.type == "cuda" else "aot_eager")
    x = torch.randn(2, 6, 6, 16, device=device).movedim(3, 1)
    for model in (plain, compiled):
        (model(x) * x).sum().backward()
    torch.testing.assert_close(compiled.enter.conv.weight.grad, plain.enter.conv.weight.grad, rtol=0.01, atol=0.05)
    torch.testing.assert_close(compiled.join.norm.running_var, plain.join.norm.running_var, rtol=0, atol=1e-4)


@pytest.mark.parametrize("stride", [2, 4])
def test_the_stem_on_patches_is_the_plain_convolution(device, stride):
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(3, 16, 6, stride, padding=2).to(device, torch.float64, memory_format=torch.channels_last)
    x = torch.rand(2, 3, 32, 64).to(layer.weight)
    outputs = conv_on_patches(x, layer), layer(x)
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), layer.weight) for y in outputs))


def rendered_both_ways(scenes, device, input_config, samples=6, **augment):
    from roadsight.training.device_renderer import render

    dataset = open_dataset(scenes)
    params = SampleStream(dataset.records, input_config, AugmentConfig(**augment), SamplerConfig(), 0).draw_params(
        range(samples), samples
    )
    frames = [future.result() for future in FrameCache(dataset.store, np.array).request(params.sources)]
    frames[1] = None
    expected = np.empty((samples, input_config.height, input_config.width, 3), np.uint8)
    BatchRenderer(()).render(params, frames, expected)
    found = render(params, [None if frame is None else torch.from_numpy(frame).to(device) for frame in frames], device)
    return found.cpu().numpy().astype(int), expected.astype(int)


@pytest.mark.parametrize(
    "input_config", [WINDOWS, whole_frames(64), pytest.param(whole_frames(640), marks=pytest.mark.gpu)]
)
def test_the_device_renders_what_opencv_renders(scenes, device, input_config):
    settings = {"mosaic_chance": 0.6, "mixup": 0.5, "rotate": 30, "shear": 10, "zoom": 0.5, "hue": 0.2}
    found, expected = rendered_both_ways(scenes, device, input_config, flip_up_down=0.5, **settings)
    # OpenCV rounds after each stage.
    assert np.abs(found - expected).mean() < 0.6
    assert np.abs(found - expected).max() <= 6
    assert expected.std() > 10


def test_the_device_adds_as_much_noise(scenes, device):
    settings = {"samples": 2, "mosaic": "flip-mosaic", "mosaic_chance": 1}
    clean, noisy = (rendered_both_ways(scenes, device, WINDOWS, flip_mosaic_noise=n, **settings) for n in (0, 0.1))
    found, expected = (np.subtract(*pair).std(axis=(1, 2, 3)) for pair in zip(noisy, clean, strict=True))
    assert expected.max() > 3
    assert found == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("scale", [0.11, 0.25, 0.37, 0.5, 0.79, 1, 1.6])
def test_the_device_resizes_as_opencv_does(device, scale):
    frames = np.random.default_rng(0).integers(256, size=(2, 92, 140, 3), dtype=np.uint8)
    found = resize_batch(torch.from_numpy(frames).to(device), scale).cpu().numpy().astype(int)
    assert np.abs(found - [resize(frame, scale) for frame in frames]).max() <= 1
