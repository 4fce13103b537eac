"""The disk cache of texts' vectors. They are many and small, so they share a database."""

import contextlib
import hashlib
import sqlite3
import zlib
from collections.abc import Callable

import numpy as np

from mmjax._io.language.words import Spanned
from mmjax._paths import cache_folder
from mmjax._storage.cache import make_section

# Raise it when the vectors' definition changes.
_VERSION = 1


def cached(digest: str, texts: list[str], compute: Callable[[list[str]], list[Spanned]]) -> list[Spanned]:
    """What `compute` returns. A missing or damaged entry is made again. A cache need not be writable."""
    if (folder := cache_folder("features")) is None:
        return compute(texts)
    keys = {text: hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts}
    path, found = folder / f"texts-{_VERSION}-{digest[:32]}.sqlite", {}
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        for text, key in keys.items():
            for _, width, vectors, spans, checksum in database.execute("SELECT * FROM texts WHERE key = ?", [key]):
                if zlib.crc32(vectors + spans) == checksum:
                    arrays = np.frombuffer(vectors, np.float16), np.frombuffer(spans, np.int32)
                    found[text] = Spanned(arrays[0].reshape(-1, width), arrays[1].reshape(-1, 2))
    if missing := [text for text in keys if text not in found]:
        found |= dict(zip(missing, compute(missing), strict=True))
        entries = (
            (keys[text], found[text].vectors.shape[1], *(each.tobytes() for each in found[text])) for text in missing
        )
        with contextlib.suppress(OSError, sqlite3.Error):
            make_section(folder)
            with contextlib.closing(sqlite3.connect(path)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, width, vectors, spans, checksum)"
                )
                rows = ((*entry, zlib.crc32(entry[2] + entry[3])) for entry in entries)
                database.executemany("REPLACE INTO texts VALUES (?, ?, ?, ?, ?)", rows)
    return [found[text] for text in texts]
