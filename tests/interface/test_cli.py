import json
import shutil
import subprocess
import sys

import pytest

from roadsight.cli.main import main
from tests.support import free_port


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --data {tmp}/absent --out {tmp}", "absent does not exist"),
        ("train --data {scenes} --out {tmp} --model yolov9", "unknown model 'yolov9'"),
        ("train --data {scenes} --out {tmp} --gpus 1", "needs 1 GPU, and this machine has 0"),
        ("train --data {scenes} --out {tmp} --address 127.0.0.1:{port}", "cannot join the Ray cluster"),
        ("train --data {scenes} --out {tmp} --config {tmp}/absent.yaml", "absent.yaml does not exist"),
        ("train --data {s3}/absent --out {tmp}", "absent does not exist"),
        ("evaluate {tmp} --data {scenes}", "no model at"),
        ("evaluate {model} --data {scenes} --split test", "no 'test' split; it has: train, val"),
        ("predict {tmp} {tmp}/absent.jpg --out {tmp}/found.jsonl", "absent.jpg does not exist"),
        ("predict {model} {scenes} --out {model}/model.json", "will not be overwritten"),
        ("predict {model} {scenes} --out {tmp}", "is a folder"),
        ("ablate p2 --data {scenes} --scale n --changes scale-s", "same as the baseline"),
        ("serve {tmp}", "no model at"),
        ("ablate dmeo", "unknown study 'dmeo'"),
        ("ablate p2", "names no data"),
    ],
)
def test_a_mistake_gets_one_clear_line(command, trained, scenes, tmp_path, s3_server, arguments, cause):
    done = command(
        *arguments.format(tmp=tmp_path, model=trained.model, scenes=scenes, s3=s3_server, port=free_port()).split()
    )
    (line,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in line


def test_help_loads_neither_torch_nor_ray():
    program = "import sys, roadsight.cli.main; print({'torch', 'ray', 'numpy', 'boto3'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_training_and_inference_need_no_ray(scenes, tmp_path):
    program = (
        "import sys; sys.modules['ray'] = None; import roadsight\n"
        "result = roadsight.train(sys.argv[1], sys.argv[2], steps=1, window=64)\n"
        "print(roadsight.load(result.model).predict(sys.argv[1] + '/images/val/scene_00004.jpg')['image'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, scenes, tmp_path], text=True) == "scene_00004.jpg\n"


def test_json_output(cli, scenes, tmp_path):
    assert {"name": "yolov5s", "parameters": 7_235_389, "gflops": 16.43} in json.loads(cli("models", "--json"))
    check = json.loads(cli("data", "check", scenes, "--json"))
    rows = sum(len(path.read_text().splitlines()) for path in scenes.rglob("*.txt"))
    assert (check["format"], check["images"], check["boxes"], check["problems"]) == ("yolo", 50, rows, [])
    result = json.loads(cli("train", "--data", scenes, "--out", tmp_path, "--steps", 1, "--batch", 2, "--json"))
    assert (result["model"], result["steps"]) == (str(tmp_path / "model"), 1)


def test_synthetic_scores_are_called_synthetic(cli, trained, scenes):
    assert "synthetic" in cli("evaluate", trained.model, "--data", scenes)


def test_predict_keeps_the_good_images_and_names_the_bad(trained, scenes, tmp_path):
    images = shutil.copytree(scenes / "images/val", tmp_path / "images")
    (images / "broken.jpg").write_text("not a picture")
    with pytest.raises(SystemExit, match=r"broken\.jpg: not an image"):
        main(["predict", trained.model, str(images), "--out", str(tmp_path / "found.jsonl")])
    rows = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]
    assert [row["image"] for row in rows] == sorted(path.name for path in (scenes / "images/val").iterdir())
    assert list(rows[0]) == ["image", "width", "height", "detections"]
    assert list(rows[0]["detections"][0]) == ["label", "score", "box"]
