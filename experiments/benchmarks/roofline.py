"""The share of this machine's matrix-multiply rate and memory bandwidth that the local step reaches."""

import jax
import jax.numpy as jnp

import mmjax
from experiments.benchmarks.contenders import TOPICS
from experiments.common import warm_time
from mmjax._cores import resolve_devices
from mmjax._data.blocks import SparseBlocks
from mmjax._plan import make_plan
from mmjax.inference import CoordinateAscent, _devices
from mmjax.inference._em import e_step

_SIDE, _STREAMED_FLOATS, _STEPS = 2_048, 2**26, 8


def machine_rates() -> tuple[float, float]:
    """Floating-point operations and bytes per second, with every core at work."""
    square, long = jnp.ones((_SIDE, _SIDE)), jnp.ones((_STREAMED_FLOATS // _SIDE, _SIDE))
    multiply = jax.jit(jnp.matmul)
    product = warm_time(lambda: multiply(square, square).block_until_ready(), 7)[2]
    read = warm_time(lambda: multiply(long, jnp.ones(_SIDE)).block_until_ready(), 7)[2]
    return 2 * _SIDE**3 / product, 4 * _STREAMED_FLOATS / read


def kernel_rates(train: mmjax.Corpus) -> tuple[str, float, float]:
    """Counts only useful work: the products on real entries, and one read of what each of them needs."""
    plan, devices = make_plan(mmjax.LDA(TOPICS), train), resolve_devices(None)
    task, state = _devices.init(plan.model, CoordinateAscent(), plan.data, jax.random.key(0), devices)

    def local_step(task: _devices.Task, params: dict[str, jax.Array]) -> jax.Array:
        weights = 1.0 * task.batch.present[:, None]
        return task.batch.total(e_step(task.model, params, task.batch, _STEPS, 0.0, weights=weights)[1].word_topic)

    compiled = jax.jit(_devices.on_devices(local_step, devices, (_devices.TASK, _devices.WHOLE), _devices.WHOLE))
    seconds = warm_time(lambda: compiled(task, state.shared.params).block_until_ready(), 7)[2]
    is_sparse = isinstance(plan.data.blocks, SparseBlocks)
    entries, products = train.counts.nnz if is_sparse else len(train) * train.num_words, 2 * _STEPS + 1
    moved = 4 * entries * (TOPICS if is_sparse else 1) * products
    return "sparse" if is_sparse else "dense", 2 * entries * TOPICS * products / seconds, moved / seconds
