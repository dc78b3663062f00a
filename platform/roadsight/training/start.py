"""The weights that a run starts from."""

import traceback

import safetensors.torch
import torch

from model_defs.detector import Detector
from model_defs.errors import ModelError
from model_defs.transfer import Transfer, transfer_weights
from model_defs.user_blocks import BlockFile
from roadsight.inference.card import DetectorConfig, StoredModel
from roadsight.inference.model_files import build
from roadsight.training.run import Run


def starting_model(run: Run) -> Detector:
    """Build the run's network from its seed, and load the weights that it starts from."""
    config, detector = run.plan.config, run.plan.detector
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        model = build(detector, run.blocks)
        has_backbone = run.start and run.start.card.detector.spec.timm_backbone == detector.spec.timm_backbone
        if config.pretrained and not has_backbone:
            model.load_pretrained()
    if run.start:
        _transfer(model, detector, run.start)
    return model


def dry_run(detector: DetectorConfig, blocks: BlockFile, start: StoredModel | None) -> Transfer | None:
    """Build and run the network once, so that what does not fit is found before any worker starts."""
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            model = build(detector, blocks).eval()
            if detector.spec.is_yolo:
                model(torch.zeros(1, 3, 64, 96))
    except (RuntimeError, TypeError, ValueError, AttributeError, NameError) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == blocks.name]
        where = f" at {blocks.name}:{lines[-1]}" if lines else ""
        raise ModelError(f"{detector.name} fails{where}: {type(error).__name__}: {error}") from error
    return _transfer(model, detector, start) if start else None


def _transfer(model: Detector, detector: DetectorConfig, start: StoredModel) -> Transfer:
    return transfer_weights(model, detector.classes, safetensors.torch.load(start.weights), start.card.detector.classes)
