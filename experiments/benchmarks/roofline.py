"""The share of this machine's matrix-multiply rate and memory bandwidth that the local step reaches."""

import jax
import jax.numpy as jnp

import mmjax
from experiments.benchmarks.contenders import TOPICS
from experiments.common import warm_time
from mmjax._data.blocks import SparseBlocks
from mmjax._data.views import ONLY
from mmjax._training.prepare import prepare
from mmjax.inference._compiling import WHOLE, Stage
from mmjax.inference._em import INNER_TOLERANCE, Pass, e_step
from mmjax.inference._state import TASK, Task
from mmjax.inference._tracing import Sites

_SIDE, _STREAMED_FLOATS, _STEPS = 2_048, 2**26, 8
# No movement is below this tolerance, so every step is taken.
_NEVER = -1.0


def machine_rates() -> tuple[float, float]:
    """Floating-point operations and bytes per second, with every core at work."""
    square, long = jnp.ones((_SIDE, _SIDE)), jnp.ones((_STREAMED_FLOATS // _SIDE, _SIDE))
    multiply = jax.jit(jnp.matmul)
    product = warm_time(lambda: multiply(square, square).block_until_ready(), 7)[2]
    read = warm_time(lambda: multiply(long, jnp.ones(_SIDE)).block_until_ready(), 7)[2]
    return 2 * _SIDE**3 / product, 4 * _STREAMED_FLOATS / read


def _local_step_seconds(train: mmjax.Corpus, params: Sites, steps: int, tolerance: float) -> float:
    plan = prepare(mmjax.LDA(TOPICS, weighting="none"), train)
    padded = jax.device_put(plan.padding.params(plan.task.program, params, inward=True))

    def local_step(task: Task, params: Sites) -> jax.Array:
        how = Pass(weights=task.batch.weight[:, None])
        statistics, _ = e_step(task.program, params, task.batch, steps, tolerance, how)[1]
        return task.batch.total(statistics.views[ONLY])

    compiled = Stage(local_step, (TASK, WHOLE), WHOLE)
    return warm_time(lambda: compiled(plan.task, padded, devices=plan.loop.devices).block_until_ready(), 5)[2]


def settling_share(train: mmjax.Corpus, params: Sites, steps: int) -> float:
    """The time of a local step that leaves converged documents alone, as a share of one that never does."""
    return _local_step_seconds(train, params, steps, INNER_TOLERANCE) / _local_step_seconds(
        train, params, steps, _NEVER
    )


def kernel_rates(train: mmjax.Corpus, params: Sites) -> tuple[str, float, float]:
    """Counts only useful work: the products on real entries, and one read of what each of them needs."""
    seconds = _local_step_seconds(train, params, _STEPS, _NEVER)
    is_sparse = isinstance(train._data.blocks, SparseBlocks)
    entries, products = train.counts.nnz if is_sparse else len(train) * train.num_words, 2 * _STEPS + 1
    moved = 4 * entries * (TOPICS if is_sparse else 1) * products
    return "sparse" if is_sparse else "dense", 2 * entries * TOPICS * products / seconds, moved / seconds
