"""Blocks that users write, in a Python file of their own.

The file is code, so it runs only when the user names it. A stored model holds its blocks' names and never the file.
"""

from __future__ import annotations

import functools
import hashlib
import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Literal, get_args

from model_defs.errors import ModelError

if TYPE_CHECKING:
    from torch import nn

Place = Literal["deepest", "stages", "outputs"]


@dataclass(frozen=True)
class Block:
    """`build(channels)` makes a module that keeps the shape of its input.

    It goes on the backbone's deepest feature, on each of the backbone's stages that the neck reads, or on each
    of the neck's outputs.
    """

    build: Callable[[int], nn.Module]
    at: Place = "deepest"

    def __post_init__(self) -> None:
        if self.at not in get_args(Place):
            raise ValueError(f"a block goes at one of {', '.join(get_args(Place))}, not at '{self.at}'")


@dataclass(frozen=True)
class BlockFile:
    """A file that defines `BLOCKS`. It travels to workers as text, so they need no copy of it."""

    name: str = ""
    source: bytes = b"BLOCKS = {}"

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    @property
    def blocks(self) -> Mapping[str, Block]:
        return _run(self)

    def select(self, names: Sequence[str]) -> dict[str, Block]:
        if missing := [name for name in names if name not in self.blocks]:
            raise ModelError(f"the model uses the block '{missing[0]}'; give the file that defines it with --blocks")
        return {name: self.blocks[name] for name in names}


NO_BLOCKS = BlockFile()


@functools.cache
def _run(file: BlockFile) -> Mapping[str, Block]:
    module = sys.modules[f"user_blocks_{file.digest}"] = ModuleType(f"user_blocks_{file.digest}")
    try:
        exec(compile(file.source, file.name, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file.name]
        raise ModelError(f"{file.name}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error
    blocks = getattr(module, "BLOCKS", None)
    if not isinstance(blocks, dict) or not all(isinstance(block, Block) for block in blocks.values()):
        raise ModelError(f"{file.name} must define BLOCKS, a dict from names to Block(...)")
    if bad := [name for name in blocks if not re.fullmatch("[a-z][a-z0-9_-]*", str(name))]:
        raise ModelError(f"{file.name}: the name '{bad[0]}' must be lower-case letters, digits, - and _")
    return blocks
