"""The wheel and the git URL install, and work outside the checkout."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def test_install_and_run_the_demo(tmp_path):
    uv("build", "--out-dir", tmp_path, ROOT)
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    uv("pip", "install", "--python", python, "--no-deps", next(tmp_path.glob("*.whl")))
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    assert {path.name.partition("-")[0] for path in site.iterdir() if not path.name.startswith("_")} == {"mmjax"}
    assert all((site / "mmjax" / name).is_file() for name in ("py.typed", "models/__init__.py", "_report/filter.js"))

    # The dependencies are borrowed from this environment. Its own .pth files, and so the checkout, are not read.
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "text": True}
    assert subprocess.check_output([python, "-c", "import mmjax; print(mmjax.__file__)"], **options).startswith(
        str(site)
    )
    shown = subprocess.check_output([python.with_name("mmjax"), "demo"], **options)
    ours, two_stage, _ = map(float, re.findall(r"([\d.]+) %", shown))
    assert ours > max(two_stage, 90)
    assert Image.open(tmp_path / "mmjax-demo.png").width > 500
