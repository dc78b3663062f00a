import socket
import time
from pathlib import Path

import psutil
import yaml
from PIL import Image

EXAMPLE_BLOCKS = Path(__file__).parents[1] / "jobs/example_blocks.py"

# Settings for a run that only has to execute.
TINY = {"steps": 3, "window": 64, "batch": 4}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def write_files(root, files):
    """Text and bytes are written as they are; a (width, height) becomes a grey image."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            Image.new("RGB", content, "grey").save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def voc_xml(*objects):
    """Each object is (name, x1, y1, x2, y2), with a sixth item if it is difficult."""
    items = "".join(
        f"<object><name>{name}</name><difficult>{len(rest)}</difficult><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2, *rest in objects
    )
    size = "<size><width>0</width><height>0</height></size>"
    return f"<annotation><filename>another.jpg</filename>{size}{items}</annotation>"


def study_file(folder, **content):
    (folder / "study.yaml").write_text(yaml.safe_dump({"baseline": TINY, "changes": ["p2"], "seeds": [0], **content}))
    return folder / "study.yaml"
