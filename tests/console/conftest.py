import pytest

from tests.console.visitor import COLUMN, LEVEL, Visitor
from tests.federation import STUDY, Federation, small_tables


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """Two peers. The bank has a column and a level whose names are markup."""
    tables = small_tables(3_000)
    bank = tables["bank"]
    marked = (bank["income"] > 40_000).replace_strict({True: LEVEL, False: "plain"})
    tables["bank"] = bank.with_columns(marked.alias(COLUMN))
    folder = tmp_path_factory.mktemp("console")
    with Federation(folder, tables, allow_exact=True, lifetime_epsilon=50) as federation:
        yield federation


@pytest.fixture(scope="module")
def trained(running):
    return running.run(**STUDY)


@pytest.fixture
def visit(running):
    """Makes a visitor, signed in with a new token if given a role."""
    with Visitor(running.client.base_url) as visitor:

        def start(role=None):
            if role:
                visitor.sign_in(running.token(role))
            return visitor

        yield start
