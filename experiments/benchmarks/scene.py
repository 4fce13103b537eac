"""A scene fit against the same updates with SciPy's L-BFGS for each image and category.

SciPy is timed on a sample of images, in the state after five iterations, and only for the inner updates of the
main loop. Ours is the whole fit, with its M-steps, head and cross-fitting.
"""

import dataclasses
from pathlib import Path
from typing import Any

import click
import jax
import numpy as np
from scipy import optimize, special

import mmjax
from experiments import common
from experiments.protocol import make_split
from mmjax._cores import available_cores
from mmjax.inference._em import INNER_TOLERANCE, e_step

_OBJECTS, _SAMPLE = 40, 24


def _scipy_update(log_likelihood: np.ndarray, nu: Any, tau2: Any, mean: Any, precision: Any, steps: int) -> None:
    point, counts, diagonal = np.r_[nu, np.log(tau2)], np.zeros(len(nu)), precision.diagonal()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        nu, tau2 = point[:_OBJECTS], np.exp(point[_OBJECTS:])
        grown, pulled, size = np.exp(nu + tau2 / 2), precision @ (nu - mean), len(log_likelihood)
        value = (
            counts @ nu
            - size * np.log(grown.sum())
            + (point[_OBJECTS:].sum() - diagonal @ tau2 - (nu - mean) @ pulled) / 2
        )
        expected = size * grown / grown.sum()
        return -value, -np.concatenate([counts - expected - pulled, (1 - tau2 * (diagonal + expected)) / 2])

    for _ in range(steps):
        previous, counts = counts, special.softmax(point[:_OBJECTS] + log_likelihood, axis=1).sum(0)
        point = optimize.minimize(loss, point, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
        if np.abs(counts - previous).sum() < 2 * INNER_TOLERANCE * counts.sum():
            break


@click.command(help=__doc__)
@click.argument("folder", type=common.PATH)
def main(folder: Path) -> None:
    common.start(compilation_cache=False)
    train, model = make_split(folder, 0, regions=True).train, mmjax.Scene(_OBJECTS)
    fitted, first, ours = common.warm_time(lambda: mmjax.fit(model, train), 1)
    trainer, inner_steps = mmjax.Trainer(model, train, devices=()), fitted.chosen["inner_steps"]
    state = jax.device_get(jax.lax.fori_loop(0, 5, lambda _, state: trainer.step(state)[0], trainer.init()))
    task = trainer._plan.task
    updates: Any = task.program.view().updates(state.shared.params)
    params, guide, blocks = state.shared.params, state.local.guide, task.batch.blocks
    likelihoods, precisions = (
        np.asarray(blocks.counts[0] @ updates.table, float),
        np.linalg.inv(np.float64(params["covariance"])),
    )

    def sample() -> None:
        for image in range(_SAMPLE):
            for category, prior in enumerate(zip(params["mean"], precisions, strict=True)):
                start = guide["nu"][image, category], guide["tau2"][image, category]
                _scipy_update(likelihoods[image, : int(task.batch.lengths[image])], *start, *prior, inner_steps)

    # SciPy runs on one core here, and is credited with a perfect use of all.
    theirs = common.timed(sample)[1] * len(train) / _SAMPLE * len(fitted.history.bound) / available_cores()
    row = [
        f"{len(train)} images, {len(train.classes)} categories",
        f"{ours:.1f}",
        f"{first - ours:.0f}",
        f"{theirs:.0f}",
        f"{theirs / ours:.0f}",
    ]
    common.print_table(["Fit", "mmjax (s)", "compilation (s)", "SciPy, scaled up (s)", "times faster"], [row])

    batch, rows = (
        jax.device_put(jax.tree.map(lambda array: array[: len(array) // len(blocks.document)], task.batch)),
        [],
    )
    params = jax.device_put(params)
    for solver in ("newton", "lbfgs"):
        infer = jax.jit(lambda program, batch: e_step(program, params, batch, 60, INNER_TOLERANCE)[0].bounds.mean())
        program = dataclasses.replace(task.program, model=task.model.replace(solver=solver))
        bound, _, seconds = common.warm_time(lambda: float(infer(program, batch)))  # noqa: B023 - used at once
        rows.append([solver, f"{bound:.2f}", f"{1e3 * seconds:.0f}"])
    common.print_table(["Inner solver, one block", "mean bound", "ms"], rows)


if __name__ == "__main__":
    main()
