import logging
import re
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch.nn.utils import parameters_to_vector

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from data_connectors.synthetic import Scenes, generate
from roadsight.training import scheduler
from roadsight.training.batches import Batch, Batches
from roadsight.training.config import TrainConfig
from roadsight.training.frames import Frames
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig, RunResult, TrainRequest
from roadsight.training.train_step import TrainStep
from roadsight.training.worker import Worker

pytestmark = pytest.mark.gpu

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
SMALL = {"window": 128, "batch": 8, "steps": 100}
# SGD's steps are in proportion to the gradients, so two paths can be compared through the weights.
LINEAR = {"precision": "fp32", "optimizer": {"name": "sgd", "learning_rate": 1e-4}, "schedule": {"warmup": 0}}


def planned(scenes, out, device="cuda", workers=1, **settings):
    distributed = DistributedConfig(device=device, workers=workers)
    return plan_run(TrainConfig(**SMALL | settings), open_dataset(scenes), open_store(out), distributed)


def batches(run, device, steps, rank=0):
    with closing(Frames(run.dataset.store, device)) as frames:
        return list(Batches(run, Worker(device, 2, rank, run.plan.distributed.workers), frames).of(range(steps), steps))


def weights(model):
    return parameters_to_vector(parameter.detach().cpu().contiguous() for parameter in model.parameters())


def learn(run, device, given):
    """Each step's loss terms, and how the weights moved in all."""
    train_step = TrainStep(run, device)
    start = weights(train_step.model)
    on_device = [Batch(b.pixels.to(device), [part.to(device) for part in b.targets], []) for b in given]
    terms = torch.stack([train_step.step(batch, step, 100) for step, batch in enumerate(on_device)])
    return terms.cpu(), weights(train_step.model) - start


def assert_alike(found, expected, tolerance=0.03):
    torch.testing.assert_close(found[0], expected[0], rtol=tolerance, atol=1e-4)
    assert (found[1] - expected[1]).norm() < tolerance * expected[1].norm()


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        ("yolov5n", 0.03),
        ("yolov5n+points", 0.1),
        ("roadsight-n", 0.1),
        ("roadsight-s", 0.1),
        ("song-yolov5n", 0.03),
        ("zhang-yolov5n+se-inside+sc-yolo", 0.03),
        ("zhao-yolov4-tiny+scale-n", 0.03),
    ],
)
def test_replayed_steps_follow_the_cpus(scenes, tmp_path, exact_fp32, model, tolerance):
    run = planned(scenes, tmp_path, model=model, **LINEAR | {"optimizer": {"name": "sgd", "learning_rate": 1e-6}})
    given = batches(run, GPU, 5)
    assert_alike(learn(run, GPU, given), learn(run, CPU, given), tolerance)


def test_muon_and_adamw_are_replayed_at_each_steps_own_rate(scenes, tmp_path, exact_fp32):
    run = planned(scenes, tmp_path, precision="fp32", optimizer={"learning_rate": 1e-5})
    given = batches(run, GPU, 5)
    assert_alike(learn(run, GPU, given), learn(run, CPU, given), tolerance=0.15)


def test_a_compiled_step_follows_a_plain_one(scenes, tmp_path, exact_fp32):
    settings = {"model": "yolov5n+patches", **LINEAR | {"optimizer": {"name": "sgd", "learning_rate": 1e-6}}}
    plain, compiled = (planned(scenes, tmp_path, compile=choice, **settings) for choice in (False, True))
    given = batches(plain, GPU, 4)
    assert_alike(learn(compiled, GPU, given), learn(plain, GPU, given))


def test_a_batch_with_more_boxes_than_any_before_is_learnt_in_full(scenes, tmp_path, exact_fp32):
    run = planned(scenes, tmp_path, **LINEAR | {"optimizer": {"name": "sgd", "learning_rate": 1e-6}})
    few = batches(run, GPU, 3)
    corners = torch.rand(5000, 2, generator=torch.Generator().manual_seed(0)) * 100
    places = torch.arange(5000) % 8
    crowd = few[0].targets._replace(boxes=torch.cat([corners, corners + 14], 1), labels=0 * places, images=places)
    given = [*few, *(batch._replace(targets=crowd) for batch in few)]
    assert_alike(learn(run, GPU, given), learn(run, CPU, given))


@pytest.mark.parametrize("transforms", [False, True])
def test_the_feed_equals_the_cpus(scenes, tmp_path, monkeypatch, transforms):
    run = planned(scenes, tmp_path, augment={"mixup": 0.3})
    monkeypatch.setattr("roadsight.training.batches.has_triton", lambda: not transforms)
    for found, expected in zip(batches(run, GPU, 20), batches(run, CPU, 20), strict=True):
        assert (found.pixels.cpu().int() - expected.pixels).abs().max() <= (0 if transforms else 6)
        for padded, plain in zip(found.targets, expected.targets, strict=True):
            assert torch.equal(padded[: len(plain)].cpu(), plain)
            assert not padded[len(plain) :].any()


def test_neither_the_feed_nor_a_step_waits_for_the_gpu(scenes, tmp_path):
    run = planned(scenes, tmp_path)
    with closing(Frames(run.dataset.store, GPU)) as frames:
        train_step, feed = TrainStep(run, GPU), Batches(run, Worker(GPU, 2), frames).of(range(40), 40)
        for step in range(20):
            train_step.step(next(feed), step, 40)
        torch.cuda.set_sync_debug_mode("error")
        try:
            terms = [train_step.step(batch, step, 40) for step, batch in enumerate(feed, 20)]
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert torch.stack(terms).isfinite().all()


def test_an_interrupted_run_resumes_and_learns(scenes, tmp_path, monkeypatch):
    taken, real_step = [], TrainStep.step

    def step(self, batch, step, steps):
        taken.append(step)
        if len(taken) == 70:
            raise KeyboardInterrupt
        return real_step(self, batch, step, steps)

    monkeypatch.setattr(TrainStep, "step", step)
    with pytest.raises(KeyboardInterrupt):
        roadsight.train(scenes, tmp_path, **SMALL | {"steps": 400})
    assert roadsight.train(scenes, tmp_path, **SMALL | {"steps": 400}).scores.AP50 > 0.8
    assert taken[70:] == list(range(50, 400))


@pytest.mark.parametrize("model", ["roadsight-n", "roadsight-s"])
def test_the_defaults_learn_from_large_frames(tmp_path, model):
    generate(open_store(tmp_path / "data"), Scenes(images=12, size=2400, shortest=14, longest=60))
    assert roadsight.train(tmp_path / "data", tmp_path / "out", model=model, steps=400).scores.AP50 > 0.7


def test_fine_tuning_the_shipped_model_beats_it_and_a_run_from_scratch(scenes, tmp_path):
    tuned, scratch = (roadsight.train(scenes, tmp_path, steps=60, weights=start) for start in ("vehicles", None))
    assert tuned.start.loaded_share == 1
    assert max(scratch.scores.AP, roadsight.evaluate("vehicles", scenes).AP) < tuned.scores.AP


def test_runs_that_share_the_gpu_end_as_they_do_alone(scenes, tmp_path, exact_fp32):
    def final_weights(folder, at_once):
        runs = [
            planned(scenes, tmp_path / folder, seed=seed, steps=8, optimizer={"learning_rate": 1e-5}, precision="fp32")
            for seed in range(3)
        ]
        starts = [TrainStep(run, CPU).model.state_dict() for run in runs]
        scheduler.train([TrainRequest(run) for run in runs], Worker(GPU, 2), at_once)
        ends = [
            safetensors.torch.load_file(Path(RunResult.load(run.store).model) / "weights.safetensors") for run in runs
        ]
        return torch.cat(
            [
                (end[k] - start[k]).flatten()
                for start, end in zip(starts, ends, strict=True)
                for k in end
                if k.endswith("weight")
            ]
        )

    together, alone = final_weights("together", 3), final_weights("alone", 1)
    assert (together - alone).norm() < 0.15 * alone.norm()


@pytest.mark.parametrize(
    "settings",
    [{"model": "faster-rcnn-zf"}, {"model": "yolov5n+timm:resnet18", "pretrained": False}, {"minutes": 0.05}],
)
def test_runs_that_are_not_replayed_or_not_counted_in_steps(scenes, tmp_path, settings):
    length = {} if "minutes" in settings else {"steps": 3}
    result = roadsight.train(scenes, tmp_path, window=128, batch=4, **length, **settings)
    assert result.steps >= 3
    assert result.scores.AP is not None


def test_out_of_memory_names_a_batch_that_fits(scenes, tmp_path, caplog):
    settings = {"layout": "frames", "image_size": 512, "steps": 4}
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1e9) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(roadsight.RoadsightError, match="too little free memory for 48 samples of 512x512") as error:
            roadsight.train(scenes, tmp_path, batch=48, **settings)
        fitting = int(re.search(r"--batch (\d+) would fit", str(error.value))[1])
        assert fitting > 4
        with caplog.at_level(logging.WARNING):
            study = roadsight.ablate(
                "p2",
                data=scenes,
                out=tmp_path,
                changes=["eiou"],
                seeds=[0],
                batch=fitting,
                runs_per_gpu=2,
                use_ray=False,
                **settings,
            )
        assert [row.runs[0].steps for row in study.rows] == [4, 4]
        assert "1 at a time" in caplog.text
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def _as_worker(rank, run, backend, folder):
    torch.backends.cudnn.allow_tf32 = False
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    torch.distributed.init_process_group(backend, f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.save(learn(run, device, batches(run, device, 4, rank)), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("sync_batch_norm", [False, True])
def test_two_workers_follow_the_reference(scenes, tmp_path, exact_fp32, sync_batch_norm):
    """NCCL needs a GPU for each worker, so on one GPU they talk through gloo."""
    settings = LINEAR | {"optimizer": {"name": "sgd", "learning_rate": 1e-6}}
    run = planned(scenes, tmp_path, workers=2, sync_batch_norm=sync_batch_norm, **settings)
    torch.multiprocessing.spawn(_as_worker, (run, "nccl" if torch.cuda.device_count() > 1 else "gloo", tmp_path), 2)
    first, second = (torch.load(tmp_path / f"{rank}.pt")[1] for rank in range(2))
    assert torch.equal(first, second)

    # With shared norms the reference is one worker with the whole batch; without, the sum of the halves' own steps.
    alone = planned(scenes, tmp_path, **settings)
    fractions = [batches(alone, GPU, 4)] if sync_batch_norm else [batches(run, GPU, 4, rank) for rank in range(2)]
    expected = sum(learn(alone, GPU, fraction)[1] for fraction in fractions)
    assert torch.cosine_similarity(first, expected, dim=0) > 0.97
    assert first.norm() == pytest.approx(expected.norm(), rel=0.35)


@pytest.mark.parametrize("sync_batch_norm", [False, True])
def test_gradients_pass_through_nccl(scenes, tmp_path, sync_batch_norm):
    run = planned(scenes, tmp_path, workers=2, sync_batch_norm=sync_batch_norm)
    torch.distributed.init_process_group("nccl", f"file://{tmp_path}/meeting", rank=0, world_size=1, device_id=GPU)
    try:
        terms, _ = learn(run, GPU, batches(run, GPU, 1) * 20)
    finally:
        torch.distributed.destroy_process_group()
    assert terms[-1].sum() < 0.9 * terms[0].sum()
