"""Train one classifier across organisations without sharing rows or matching people."""

from importlib import import_module
from typing import TYPE_CHECKING

from suffice_common import errors
from suffice_common.errors import SufficeError

__all__ = ["Client", "Model", "Refit", "Study", "SufficeError", "errors", "simulate"]

# Imported at their first use, so that `import suffice` and `suffice --help` stay quick.
_HOMES = {
    "Client": "suffice.client",
    "Model": "suffice.model",
    "Refit": "suffice_common.study",
    "Study": "suffice_common.study",
    "simulate": "suffice.local",
}

if TYPE_CHECKING:
    from suffice.client import Client
    from suffice.local import simulate
    from suffice.model import Model
    from suffice_common.study import Refit, Study
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'suffice' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
