"""Input past a limit is refused before it takes memory."""

import gzip
import io
import json
import struct
import subprocess
import sys
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

# The cap is on what the process takes beyond the libraries, whose threads reserve more where there are more cores.
SCRIPT = """
import json, resource, sys
import jax
from click.testing import CliRunner
from mmjax._cli import job, main, process

process.start_jax()
jax.numpy.zeros(1).block_until_ready()
cap = next(int(line.split()[1]) for line in open("/proc/self/status") if "VmData" in line) * 1024 + 700 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
results = [CliRunner().invoke(main, ["fit", *arguments, "--out", "m"]) for arguments in json.loads(sys.argv[1])]
print(json.dumps([(result.exit_code, result.stderr) for result in results]))
"""


def png_header(side):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b""), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def lines(template, count):
    return "".join(template.format(number) for number in range(count)).encode()


def repeated_value():
    """A text of 20 MB that is stored once, and stands in 256 rows."""
    column, file = pa.DictionaryArray.from_arrays([0] * 256, ["a" * 20_000_000]), io.BytesIO()
    pq.write_table(
        pa.table({"text": column}),
        file,
        compression="zstd",
        store_schema=False,
        write_statistics=False,
        dictionary_pagesize_limit=2**26,
    )
    return file.getvalue()


MATRIX_MARKET = b"%%MatrixMarket matrix coordinate real general\n"
CASES = {
    "word": ("a.svm", b"0 1:1\n1 4000000000:1\n", [], "5,000,000"),
    "columns": ("a.mtx", MATRIX_MARKET + b"2 4000000000 1\n1 1 1\n", [], "5,000,000"),
    "documents": ("b.mtx", MATRIX_MARKET + b"4000000000 2 1\n1 1 1\n", [], "50,000,000"),
    "entries": ("c.mtx", MATRIX_MARKET + b"900000 900000 30000000000\n1 1 1\n", [], "2,000,000,000"),
    "topics": ("b.svm", b"0 1:1\n1 2:1\n", ["--topics", "1000000000"], "4,096"),
    "parameters": ("c.svm", b"0 1:1\n1 4999999:1\n", ["--topics", "4000"], "500,000,000"),
    "classes": ("d.svm", lines("{} 1:1\n", 10_001), [], "10,000"),
    "tags": ("e.svm", lines("0,{} 1:1\n", 50_001), [], "50,000"),
    "documents × tags": ("f.svm", 2 * lines("0,{} 1:1\n", 40_000), [], "2,000,000,000"),
    "line": ("g.svm.gz", 1_000 * gzip.compress(b"1:1 " * 1_000_000), [], "64,000,000"),
    "unpacked bytes": (
        "a.csv.gz",
        b"".join([gzip.compress(b"text\n"), *1_001 * [gzip.compress(4 * (b"a" * 999_999 + b"\n"))]]),
        [],
        "4,000,000,000",
    ),
    "cells": ("b.csv.gz", gzip.compress(b"text,label\n") + 51 * gzip.compress(b"a,b\n" * 1_000_000), [], "100,000,000"),
    "lines": ("a.jsonl.gz", 101 * gzip.compress(b"{}\n" * 1_000_000), [], "100,000,000"),
    "a repeated value": ("a.parquet", repeated_value(), [], "4,000,000,000"),
    "pixels": ("a.png", png_header(13_000), [], "150,000,000"),
    "far more pixels": ("b.png", png_header(1_000_000), [], "150,000,000"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, content, _, _ in CASES.values():
        (folder / name).write_bytes(content)
    commands = json.dumps([[name, *options] for name, _, options, _ in CASES.values()])
    done = subprocess.run([sys.executable, "-c", SCRIPT, commands], cwd=folder, capture_output=True, check=True)
    return dict(zip(CASES, json.loads(done.stdout), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_refused_with_its_limit_under_a_cap_on_memory(outcomes, case):
    code, message = outcomes[case]
    assert code == 2
    assert f"limit of {CASES[case][3]}" in message
