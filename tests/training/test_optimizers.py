import pytest
import torch

from roadsight.training.config import ScheduleConfig, TrainConfig
from roadsight.training.muon import Muon
from roadsight.training.optimizers import rate_fraction


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (48, 16, 1, 1)])
def test_muon_on_a_kernel_follows_torchs_on_the_flattened_matrix(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    kernel, matrix = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.flatten(1).clone())
    settings = {"lr": torch.tensor(0.1), "momentum": 0.9, "weight_decay": 0.05}
    ours = Muon([kernel], **settings, dtype=torch.float32)
    theirs = torch.optim.Muon([matrix], **settings, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        kernel.grad = torch.randn(shape)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    # torch's is computed in bf16.
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (kernel - start).norm()


@pytest.mark.parametrize(("shape", "at_a_quarter"), [("linear", 0.775), ("cosine", 0.8682)])
def test_the_rate_warms_up_and_then_falls(shape, at_a_quarter):
    schedule = ScheduleConfig(shape=shape, warmup=0.09, final=0.1)
    fractions = [rate_fraction(schedule, step, 111) for step in (0, 9, 35, 60, 110)]
    assert fractions == pytest.approx([0.1, 1, at_a_quarter, 0.55, 0.1], abs=1e-4)


def test_zhous_schedule_steps_at_the_papers_epochs():
    schedule = TrainConfig(recipe="zhou").schedule
    rates = [1e-3 * rate_fraction(schedule, epoch, 30) for epoch in (0, 2, 3, 5, 6, 9, 10, 19, 20)]
    assert rates == pytest.approx([1e-4, 1e-4, 5e-4, 5e-4, 1e-3, 1e-3, 1e-4, 1e-4, 1e-5])
