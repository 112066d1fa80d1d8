"""Where a dataset is, how it is read, and which of its columns are offered."""

import hashlib
import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from suffice_common.cells import fold
from suffice_common.schema import Name
from suffice_common.tables.settings import Reading

MAX_ROWS_PER_PERSON = 1_000  # the noise grows with it, so far fewer are ever worth keeping
_PASSWORD = re.compile(r"^[^/]*//[^/@:]*:.*@|[?&;](password|pwd)=", re.IGNORECASE)


class SourceConfig(Reading):
    path: Path | None = None
    """A file or a folder. With `table` or `query`, an SQLite database."""
    url: str | None = Field(default=None, repr=False)
    """An SQLAlchemy URL that holds no password."""
    url_env: Name | None = None
    """The environment variable that holds the URL."""
    url_file: Path | None = None
    """The file that holds the URL."""
    table: Name | None = None
    """A table or view, as `name` or `schema.name`."""
    query: str | None = None
    columns: tuple[Name, ...] | None = Field(default=None, min_length=1)
    """The columns on offer, after renaming. By default, all but the person column."""
    person: Name | None = None
    """The column that tells whose row it is. Without one, each row is a person."""
    rows_per_person: int = Field(default=1, ge=1, le=MAX_ROWS_PER_PERSON)
    """One by default, since the noise grows in proportion."""
    scheduler: str | None = None
    """The owner's Dask scheduler. Its workers then read a folder's files and compute the sums."""

    @field_validator("url")
    @classmethod
    def _no_password(cls, url: str | None) -> str | None:
        if url and _PASSWORD.search(url):
            raise ValueError('a URL with a password belongs in "url_env" or "url_file"')
        return url

    @field_validator("scheduler")
    @classmethod
    def _has_scheme_and_port(cls, scheduler: str | None) -> str | None:
        if scheduler is not None and not re.fullmatch(r"(tcp|tls)://\S+:[0-9]+", scheduler):
            raise ValueError("write the scheduler's address as tcp://HOST:PORT or tls://HOST:PORT")
        return scheduler

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(place is not None for place in (self.path, *self._urls)) != 1:
            raise ValueError('give one of "path", "url", "url_env" and "url_file"')
        if (self.table and self.query) or not (self.path or self.table or self.query):
            raise ValueError('give one of "table" and "query" for a database')
        if self.rows_per_person > 1 and not self.person:
            raise ValueError('"rows_per_person" needs "person", the column that tells whose it is')
        if self.person and fold(self.person) in map(fold, self.columns or ()):
            raise ValueError(f'the person column is never offered: take "{self.person}" out')
        return self

    @property
    def _urls(self) -> tuple[object, ...]:
        return self.url, self.url_env, self.url_file

    def relative_to(self, folder: Path) -> Self:
        """The same config, with its paths taken from `folder`."""
        paths = {"path": self.path, "url_file": self.url_file}
        return self.model_copy(update={k: folder / v for k, v in paths.items() if v is not None})

    def digest(self) -> str:
        """Changes with anything that bears on a snapshot, and not with the fields of a subclass."""
        fields = set(SourceConfig.model_fields) - {"scheduler"}
        text = self.relative_to(Path.cwd()).model_dump_json(include=fields, exclude_defaults=True)
        return hashlib.sha256(text.encode()).hexdigest()
