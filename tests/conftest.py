from contextlib import ExitStack

import pytest

from suffice.threads import limit_blas

limit_blas()

pytest_plugins = ["tests.postgres"]


def pytest_configure(config):
    """pytest would undo the filter that `create_app` sets."""
    config.addinivalue_line("filterwarnings", "ignore:The 'alias' attribute")


@pytest.fixture
def federation(tmp_path_factory):
    """Starts federations that end with the test. See tests/federation.py."""
    from tests.federation import Federation

    with ExitStack() as stack:

        def start(tables, **settings):
            folder = tmp_path_factory.mktemp("federation")
            return stack.enter_context(Federation(folder, tables, **settings))

        yield start
