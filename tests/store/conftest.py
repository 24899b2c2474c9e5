import pytest

from tests.support import postgres
from tests.support.project import IN_CI


@pytest.fixture(scope="session")
def running_cluster():
    if not postgres.binaries():
        (pytest.fail if IN_CI else pytest.skip)("Debian's postgresql is not installed")
    with postgres.Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster):
    """A test may stop it; the next finds it running."""
    running_cluster.start()
    return running_cluster


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    """The `--store` of an empty store of each kind."""
    return request.getfixturevalue("cluster").new_database() if request.param != "sqlite" else None
