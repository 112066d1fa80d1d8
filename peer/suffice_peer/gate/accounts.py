"""Whose budget a dataset spends. Editing the config must never bring a fresh one by accident."""

import json

from suffice_common.errors import InvalidConfig
from suffice_peer.config import DatasetConfig, PeerConfig
from suffice_peer.gate.ledger import Books


def open_accounts(books: Books, config: PeerConfig, declared_new: str | None = None) -> None:
    """Tie each dataset to the account of any name or source that it has shared with another.

    A dataset that is new in both, while one with spending has left the config, may be that one
    renamed and moved. The owner must say which it is.
    """
    before = books.accounts()
    for name, dataset in config.datasets.items():
        books.unite(_aliases(name, dataset))
    accounts = books.accounts()
    present = {accounts[f"name:{name}"] for name in config.datasets}
    names = (alias.removeprefix("name:") for alias in before if alias.startswith("name:"))
    gone = [n for n in names if accounts[f"name:{n}"] not in present and _in_debt(books, n)]
    old = {accounts[alias] for alias in before}
    for name in config.datasets:
        if gone and accounts[f"name:{name}"] not in old and name != declared_new:
            raise InvalidConfig(
                f'dataset "{name}" is new, and "{gone[0]}", which has spent budget, has left the '
                f'config. If they hold the same people, add formerly = "{gone[0]}" to '
                f"[datasets.{name}]. If not, run `suffice peer renew {name}`."
            )


def _aliases(name: str, dataset: DatasetConfig) -> list[str]:
    names = [f"name:{each}" for each in (name, dataset.formerly) if each]
    file = dataset.path or dataset.url_file
    place = str(file.resolve()) if file else dataset.url or dataset.url_env
    source = [place, dataset.table, dataset.query, dataset.sheet]
    return [*names, f"source:{json.dumps(source)}"]


def _in_debt(books: Books, name: str) -> bool:
    balance = books.balance(name)
    return bool(balance.spent + balance.reserved)
