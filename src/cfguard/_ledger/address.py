"""Where a ledger is. An address is absolute and never holds a password."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

_SECRET_OPTIONS = ("password", "sslpassword")
# Kept by the process, not by the handle, so that no repr or pickle can show them.
_secrets: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Address:
    """An absolute path to a SQLite file, or a PostgreSQL URL without its password."""

    text: str

    @classmethod
    def parse(cls, given: Any) -> "Address":
        if not isinstance(given, str | os.PathLike):
            raise TypeError(
                f"A ledger is a Ledger, a path or a URL, not {type(given).__name__}. Make one with "
                "Ledger.create('commitments.db')."
            )
        text = os.fsdecode(given)
        if "://" in text:
            url = _parse_url(text)
            if url.get_backend_name() != "sqlite":
                return cls(_put_secrets_aside(url))
            text = url.database or ""
        elif "password=" in text or text.startswith(("postgres:/", "postgresql:/", "postgresql+")):
            raise ValueError("Give a PostgreSQL ledger as text: 'postgresql://user@host/database'.")
        if text in ("", ":memory:"):
            raise ValueError(
                "A ledger needs a file: one in memory would look empty to workers and threads. "
                "Give a path, in a temporary folder if it needn't last."
            )
        return cls(str(Path(text).expanduser().absolute()))

    def __str__(self) -> str:
        return self.text

    @property
    def is_file(self) -> bool:
        return not self.text.startswith("postgresql://")

    @property
    def secrets(self) -> dict[str, str]:
        return _secrets.get(self.text, {})


def _parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text.strip())
    except (sa.exc.ArgumentError, ValueError):
        url = None  # raised below, so that the URL is not chained to the error
    if url is None or any(
        "@" in (part or "") for part in (url.host, url.database if url.host else "")
    ):
        raise ValueError(
            "The ledger's URL can't be read. Write it as postgresql://user:password@host:port/"
            "database, with any @, : or / in the password percent-encoded."
        )
    if url.get_backend_name() not in ("sqlite", "postgres", "postgresql"):
        raise ValueError(f"A ledger is on SQLite or PostgreSQL, not on {url.get_backend_name()!r}.")
    return url


def _put_secrets_aside(url: sa.URL) -> str:
    secrets = {name: str(url.query[name]) for name in _SECRET_OPTIONS if name in url.query}
    if url.password:
        secrets["password"] = str(url.password)
    options = {name: value for name, value in url.query.items() if name not in _SECRET_OPTIONS}
    bare = sa.URL.create(
        "postgresql", url.username, None, url.host, url.port, url.database, options
    )
    text = bare.render_as_string()
    if secrets:
        _secrets[text] = secrets
    return text
