"""Where a dataset is, how it is read, and which of its columns are offered."""

from pathlib import Path
from typing import Self

from pydantic import Field

from suffice_common.schema import Name
from suffice_common.tables.settings import Reading


class SourceConfig(Reading):
    path: Path | None = None
    columns: tuple[Name, ...] | None = None
    """The columns on offer. By default, all but the person column."""
    person: Name | None = None
    """The column that tells whose row it is. Without one, each row is a person."""
    rows_per_person: int = Field(default=1, ge=1, le=1000)

    def relative_to(self, folder: Path) -> Self:
        """The same config, with its paths taken from `folder`."""
        return self.model_copy(update={"path": self.path and folder / self.path})
