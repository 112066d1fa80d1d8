"""What the engine needs of a snapshot."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from suffice_common.cells import Cells


class Chunk(Protocol):
    """A cheap handle on a bounded number of rows. It holds no cells between calls."""

    @property
    def rows(self) -> int: ...

    def cells(self, name: str) -> Cells:
        """The column whose name has the same `fold`."""

    def fingerprints(self) -> NDArray[np.uint64]:
        """A uniform hash of each row's person, or else of its content; never of its position."""


class Snapshot(Protocol):
    """A dataset as it was published. It never changes."""

    @property
    def id(self) -> str: ...

    @property
    def chunks(self) -> Sequence[Chunk]: ...
