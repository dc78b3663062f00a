import pytest


@pytest.fixture(scope="module")
def cluster(s3_server):
    """The private cluster that the product starts for itself. It inherits the S3 server's address."""
    from roadsight.cluster.session import session

    with session("local"):
        yield
