"""Room for whatever there is one of for each photo, so that memory does not grow with a dataset."""

import sqlite3

_CACHE_KB = 24 << 10


class Scratch(sqlite3.Connection):
    """A private database. SQLite moves it to a nameless temporary file once it outgrows its cache."""

    def __init__(self, *tables: str) -> None:
        super().__init__("", check_same_thread=False)  # joblib asks for tasks from its own threads, in turn
        self.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KB}")
        for table in tables:
            self.execute(f"CREATE TABLE {table}")

    def __del__(self) -> None:
        self.close()


def stored(name: str) -> bytes:
    """SQLite's text is UTF-8, which a file's name need not be."""
    return name.encode(errors="surrogatepass")


def restored(name: bytes) -> str:
    return name.decode(errors="surrogatepass")
