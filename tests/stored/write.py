"""Write one of everything that the installed release stores: python tests/stored/write.py tests/stored/VERSION

It is run once, with the release itself, and what it wrote never changes. The work is done on an S3 server that
AWS_ENDPOINT_URL names, so that no file holds a local path.
"""

import io
import json
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import boto3

import roadsight
from data_connectors.storage import open_store
from data_connectors.synthetic import Scenes, generate
from model_defs.catalog import MODELS
from roadsight.dashboard.launch import Launch
from roadsight.inference.card import copy_model
from roadsight.training.launch import Resources

ROOT = "s3://stored"
DATA, UNSPLIT, REGISTRY = f"{ROOT}/data/split", f"{ROOT}/data/unsplit", f"{ROOT}/models/registry"
SHORT = {"window": 64, "batch": 8, "steps": 20, "precision": "fp32"}
LONG = SHORT | {"steps": 2000}

# So narrow that their weights take under 100 KB. A stored model holds its spec, so its name need not tell its width.
for name in ("roadsight-n", "yolov5n"):
    MODELS[name] = MODELS[name].model_copy(update={"width": 1 / 32, "slim": True})


def data():
    split, unsplit = open_store(DATA), open_store(UNSPLIT)
    generate(split, Scenes(images=20, size=96))
    for key in split.versions():
        if key.startswith(("images/", "labels/")):
            unsplit.write(key.replace("/train/", "/").replace("/val/", "/"), split.read(key))
        if "train/scene_0001" in key and key[-5] in "678":
            split.write(key.replace("train", "test"), split.read(key))
            split.delete(key)
    description = json.loads(split.read("data.yaml"))
    split.write("data.yaml", json.dumps(description | {"test": "images/test"}).encode())
    unsplit.write("classes.txt", b"car\ntruck\n")


def models():
    model = roadsight.train(DATA, f"{ROOT}/runs/finished", **SHORT | {"steps": 800}).model
    timed = SHORT | {"steps": None, "minutes": 0.1, "model": "yolov5n"}
    anchored = roadsight.train(UNSPLIT, f"{ROOT}/runs/timed", **timed).model
    copy_model(open_store(model), open_store(f"{ROOT}/models/plain"))
    roadsight.export(model, f"{ROOT}/models/onnx", format="onnx")
    roadsight.export(model, f"{ROOT}/models/openvino", format="openvino")
    roadsight.export(model, f"{ROOT}/models/int8", int8=True)
    roadsight.promote(model, "cars", registry=REGISTRY)
    roadsight.promote(anchored, "cars", registry=REGISTRY)
    roadsight.set_alias("cars@2", "staging", registry=REGISTRY)
    roadsight.rollback("cars", registry=REGISTRY)
    roadsight.promote(f"{ROOT}/models/int8", "small", registry=REGISTRY)


def study():
    diverges = {"name": "diverges", "set": {"schedule": {"shape": [[0, 1]]}, "anchor_scale": 1}}
    diverges["set"]["optimizer"] = {"name": "sgd", "learning_rate": 1e30}
    changes = [{"name": "zoom", "set": {"augment": {"zoom": 0.4}}}, diverges]
    content = {"baseline": SHORT | {"weights": f"{ROOT}/models/plain"}, "changes": changes, "seeds": [0, 1]}
    (out := open_store(f"{ROOT}/studies/finished")).write("definition.yaml", json.dumps(content).encode())
    roadsight.ablate(out.locate("definition.yaml"), data=DATA, out=out.address, use_ray=False)


def sweep(kind="finished", baseline=SHORT | {"weights": f"{ROOT}/models/plain"}):
    space = {"augment.zoom": {"low": 0, "high": 0.5}, "add": [None, "eiou"]}
    content = {"baseline": baseline, "space": space, "trials": 4, "stopping": {"rungs": 1}}
    (out := open_store(f"{ROOT}/sweeps/{kind}")).write("definition.yaml", json.dumps(content).encode())
    launch = Launch(
        job="roadsight-0123456789ab", verb="tune", resources=Resources(), registry=REGISTRY, started=time.time()
    )
    launch.save(out)
    roadsight.tune(out.locate("definition.yaml"), data=DATA, out=out.address)


def unfinished_run():
    roadsight.train(DATA, f"{ROOT}/runs/unfinished", **LONG)


def unfinished_study():
    baseline = SHORT | {"steps": 100}
    roadsight.ablate("p2", data=DATA, out=f"{ROOT}/studies/unfinished", seeds=[0, 1], use_ray=False, **baseline)


def unfinished_sweep():
    sweep("unfinished", SHORT | {"steps": 200})


def kill(work, folder, finished):
    """Once `finished` runs are over and another has a checkpoint."""
    process, store = subprocess.Popen([sys.executable, __file__, "--only", work]), open_store(ROOT)

    def is_due():
        keys = [key.split("/") for key in store.versions() if key.startswith(folder)]
        over, saved = (
            {key[-2] for key in keys if key[-1] == name} for name in ("result.json", "checkpoint.safetensors")
        )
        return len(over) >= finished and saved - over

    while not is_due():
        assert process.poll() is None
        time.sleep(0.3)
    process.kill()
    process.wait()


def pack(folder):
    root = open_store(ROOT)
    work = [f"{kind}/{state}" for kind in ("studies", "sweeps") for state in ("finished", "unfinished")]
    for kind in ("data", "models", "runs", *work):
        with tarfile.open(folder / f"{kind.replace('/', '-')}.tar.xz", "w:xz") as archive:
            # A report holds megabytes of Plotly, and nothing reads it back.
            for key in sorted(key for key in root.versions() if key.startswith(kind) and not key.endswith(".html")):
                entry, content = tarfile.TarInfo(key.replace(f".{socket.gethostname()}.", ".host.")), root.read(key)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))


def predictions():
    """What each model finds, for later releases to be held to."""
    image, found = f"{DATA}/images/val/scene_00004.jpg", {}
    for name in ("plain", "onnx", "openvino", "int8"):
        found[name] = roadsight.load(f"{ROOT}/models/{name}").predict(image)["detections"]
    open_store(f"{ROOT}/models").write("detections.json", json.dumps(found).encode())


def main(folder):
    boto3.client("s3").create_bucket(Bucket="stored")
    for work in (data, models, study, sweep):
        work()
    kill("unfinished_run", "runs/unfinished", 0)
    kill("unfinished_study", "studies/unfinished", 1)
    kill("unfinished_sweep", "sweeps/unfinished", 1)
    predictions()
    pack(folder)


if __name__ == "__main__":
    globals()[sys.argv[2]]() if sys.argv[1] == "--only" else main(Path(sys.argv[1]))
