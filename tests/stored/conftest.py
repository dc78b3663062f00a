import tarfile
from pathlib import Path

import pytest

RELEASES = sorted({archive.parent for archive in Path(__file__).parent.glob("*/*.tar.xz")})


@pytest.fixture(scope="module", params=RELEASES, ids=lambda release: release.name)
def stored(request, tmp_path_factory):
    """All that an earlier release wrote with write.py, in a folder."""
    folder = tmp_path_factory.mktemp("stored")
    for path in request.param.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder
