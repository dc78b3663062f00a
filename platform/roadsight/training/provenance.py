"""The software that a run was trained with. It is recorded, and is no part of the run's name."""

import functools
import hashlib
import importlib.metadata
import json
import platform
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import data_connectors
import model_defs

_LIBRARIES = (
    "roadsight",
    "torch",
    "torchvision",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "albumentations",
    "timm",
)
_PACKAGE = Path(__file__).parents[1]


@functools.cache
def source_hash() -> str:
    """Changes with any source that decides a run's weights or scores."""
    folders = [Path(model_defs.__path__[0]), Path(data_connectors.__path__[0])]
    folders += [_PACKAGE / name for name in ("training", "evaluation", "inference")]
    digest = hashlib.sha256()
    for folder in folders:
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


@functools.cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


@functools.cache
def git_commit() -> str | None:
    """Of the clone that is running, or of the git URL that was installed."""
    root = _PACKAGE.parents[1]
    if (root / ".git").exists() and shutil.which("git"):
        answer = subprocess.run(["git", "-C", root, "rev-parse", "HEAD"], capture_output=True, text=True)
        return answer.stdout.strip() if answer.returncode == 0 else None
    with suppress(importlib.metadata.PackageNotFoundError, KeyError):
        origin = importlib.metadata.distribution("roadsight").read_text("direct_url.json")
        return json.loads(origin or "{}")["vcs_info"]["commit_id"]
    return None
