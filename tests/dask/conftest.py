from contextlib import closing

import pytest

from coterie.storage.connection import open_shared_database
from tests.dask.shop import SyntheticShop


@pytest.fixture
def shop(db):
    return SyntheticShop(db)


@pytest.fixture
def shared_shop(postgres, tmp_path):
    """A shop on PostgreSQL, and its database URL."""
    url = postgres.create_database()
    with closing(open_shared_database(tmp_path / "node", url)) as db:
        yield SyntheticShop(db), url
