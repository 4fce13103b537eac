import gc
import os
from pathlib import Path

import jax
import pytest
from click.testing import CliRunner
from hypothesis import settings
from jax.experimental.compilation_cache import compilation_cache

import mmjax
from mmjax import _cli, _cores
from mmjax._io.language import bert
from mmjax._io.vision import dino
from tests import made

jax.config.update("jax_num_cpu_devices", 4)
# The tests' data is tiny, so nearly all their time would go into optimising code.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
# Tracing makes many small objects, and would note a stack for each operation.
gc.set_threshold(100_000, 50, 100)
jax.config.update("jax_traceback_in_locations_limit", 0)
if jax.__version_info__ < (0, 11):
    os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
# The slow files go first, so that the workers end together.
SLOW_FILES = (
    "docs",
    "scaling",
    "every_model",
    "against_numpyro",
    "vectors",
    "cli",
    "own_parts",
    "trainer",
    "defaults",
    "compiling",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW_FILES)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["MMJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def compiled_once(tmp_path_factory, worker_id):
    """The workers and their child processes share compiled code, for this run only."""
    root = tmp_path_factory.getbasetemp()
    settings = {
        "jax_compilation_cache_dir": str((root if worker_id == "master" else root.parent) / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
    }
    for name, value in settings.items():
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)
    compilation_cache.reset_cache()


@pytest.fixture(autouse=True)
def cores_stay_unchosen():
    """Choosing the cores changes how all later tests of the process compile and round, so it needs a child process."""
    yield
    chosen, _cores._chosen_cores = _cores._chosen_cores, None
    assert chosen is None


@pytest.fixture
def optimised():
    """For the few tests whose time goes into running code."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def compiled():
    """The names of the programs that are lowered from now on, in any thread."""
    names = []

    def note(event, duration_secs, fun_name="", **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(fun_name.removeprefix("jit(").removesuffix(")"))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield names
    jax.monitoring.unregister_event_duration_listener(note)


def _missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        _missing("needs the data sets in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def dino_weights():
    try:
        return dino.load_weights(dino.DEFAULT_SOURCE)
    except mmjax.InputError as error:
        _missing(str(error))


@pytest.fixture(scope="session")
def minilm():
    try:
        return bert.load(bert.MINILM, None)
    except mmjax.InputError as error:
        _missing(str(error))


@pytest.fixture(scope="session")
def corpus():
    return made.corpus()


@pytest.fixture(scope="session")
def fitted(corpus):
    return mmjax.fit(mmjax.MMLDA(made.TOPICS), corpus)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return made.photographs(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder, and checks its exit code."""
    for module in vars(_cli).values():
        if hasattr(module, "start_jax"):
            monkeypatch.setattr(module, "start_jax", lambda: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(_cli.main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write
