import os
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tests.support import wait_for


@pytest.fixture(scope="module")
def cluster(s3_server):
    """The private cluster that the product starts for itself. It inherits the S3 server's address."""
    from roadsight.cluster.session import session

    # A lone worker has a thread for each core, and beside other work they would spin and slow it tenfold.
    with mock.patch.dict(os.environ, OMP_WAIT_POLICY="passive"), session("local"):
        yield


class Gate:
    """The test's side of gate_blocks.py."""

    def __init__(self, folder):
        self.folder, self.blocks = folder, folder / "blocks.py"
        source = Path(__file__).with_name("gate_blocks.py").read_text()
        self.blocks.write_text(source.replace("GATE_FOLDER", str(folder)))
        self._seen = set()

    def hold(self):
        (self.folder / "hold").touch()

    def release(self):
        (self.folder / "hold").unlink()

    def wait_for_workers(self, count, is_alive=lambda: True):
        """The next so many processes to stand still."""

        def held():
            assert is_alive()
            new = {int(path.name.removeprefix("held-")) for path in self.folder.glob("held-*")} - self._seen
            return len(new) >= count and new

        new = wait_for(held, 300)
        self._seen |= new
        return [psutil.Process(pid) for pid in sorted(new)]

    def take_steps(self):
        """How many steps all processes have taken since the last call."""
        files = list(self.folder.glob("steps-*"))
        total = sum(file.stat().st_size for file in files)
        for file in files:
            file.unlink()
        return total


@pytest.fixture
def gate(tmp_path_factory):
    return Gate(tmp_path_factory.mktemp("gate"))
