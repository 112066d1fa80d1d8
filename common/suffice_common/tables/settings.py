"""What an owner can say about how a table is read."""

from suffice_common.encoding import Declaration
from suffice_common.schema import Document, Name


class ColumnSettings(Declaration):
    """How one column is read, and what its owner declares about it."""

    rename: Name | None = None
    """The name by which everyone else knows the column."""

    @property
    def declaration(self) -> Declaration:
        return Declaration(kind=self.kind, levels=self.levels, knots=self.knots)


class Reading(Document):
    """How to read a table. What is left out is settled from the table itself."""

    column: dict[Name, ColumnSettings] = {}
    """Settings by the column's name in the source."""
