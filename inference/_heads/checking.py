"""Refuses a head of the user's own with a site that the loop would ignore or miscount."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpyro.ops.provenance import eval_provenance

from mmjax._errors import InputError
from mmjax.inference import _tracing as tracing
from mmjax.inference._heads.factors import trace_head
from mmjax.inference._reading import probes
from mmjax.inference._reading.reading import read_once
from mmjax.models import Documents, Head
from mmjax.models._heads.documents import Scaling
from mmjax.models._heads.interface import is_own

_COLUMNS = ("topics", "bounds", "covariance", "features", "labels", "tags", "targets")


class HeadSizes(NamedTuple):
    """`features` has each block's name and width, and `targets` is the shape of one document's."""

    num_topics: int
    num_classes: int
    num_categories: int
    num_tags: int
    targets: tuple[int, ...]
    features: tuple[tuple[str, int], ...]

    def example(self, scale: Any = 1.0) -> Documents:
        """As many documents as no other axis has entries."""
        size = min({5, 7, 11, 13, 17} - set(self[:4]))
        topics = jax.nn.softmax(scale * probes.noise((size, self.num_topics)))
        return Documents(
            topics=topics,
            bounds=scale * probes.noise((size, self.num_categories), 1),
            covariance=jax.vmap(jnp.diag)(topics) / 10,
            features={name: probes.noise((size, width), 2) for name, width in self.features},
            labels=jnp.arange(size) % max(self.num_classes, 1),
            tags=(probes.noise((size, self.num_tags), 3) > 0).astype(float),
            targets=0.6 + 0.4 * probes.noise((size, *self.targets), 4),
            num_classes=self.num_classes,
            _topic_scaling=Scaling(jnp.zeros(self.num_topics), jnp.ones(())),
            _root=False,
        )


def _name(head: Head) -> str:
    return getattr(getattr(head, "function", None), "__name__", type(head).__name__)


def _check_sites(head: Head, documents: Documents) -> None:
    name, (scores, trace) = _name(head), trace_head(head, {}, documents)
    for site in tracing.latents_of(trace):
        raise InputError(
            f"The head {name} samples '{site}', for which no guide exists. Make it a numpyro.param, or give obs."
        )
    densities = tracing.factors_of(trace)
    if not densities:
        raise InputError(f"The head {name} adds nothing to the objective. Call numpyro.factor in it.")
    if head.predicts and jnp.ndim(scores) != 2:
        raise InputError(f"The head {name} predicts {head.predicts}, so it must return documents × outputs scores.")
    reads = eval_provenance(
        lambda **columns: tracing.factors_of(trace_head(head, {}, dataclasses.replace(documents, **columns))[1]),
        **{column: getattr(documents, column) for column in _COLUMNS},
    )
    for site, density in densities.items():
        if density.shape not in ((), (len(documents),)):
            raise InputError(
                f"The factor '{site}' of {name} has the shape {density.shape}. Sum it to one value per document."
            )
        if not density.ndim and reads[site]:
            raise InputError(
                f"The factor '{site}' of {name} sums over documents, so it would count padding. "
                "Give one value per document; the loop sums them."
            )
        if not head.needs_bounds and "bounds" in reads[site]:
            raise InputError(
                f"The factor '{site}' of {name} reads documents.bounds. That takes a prior per category, "
                "and a head with needs_bounds = True."
            )


def _findings(head: Head, sizes: HeadSizes) -> probes.Findings:
    """For each factor and for the scores: whether a document gets among others what it gets beside a copy of itself."""
    _check_sites(head, sizes.example())

    def tried(scale: Array) -> probes.Findings:
        documents = sizes.example(scale)
        params = probes.moved_params(trace_head(head, {}, documents)[1], scale)

        def outputs(rows: Array) -> dict[str, Array]:
            columns = {column: jax.tree.map(lambda x: x[rows], getattr(documents, column)) for column in _COLUMNS}
            scores, trace = trace_head(head, params, dataclasses.replace(documents, **columns))
            found = {f"factor '{site}'": density for site, density in tracing.factors_of(trace).items() if density.ndim}
            return found | ({"score": scores} if head.predicts else {})

        rows = jnp.arange(len(documents))
        together, apart = outputs(rows), jax.lax.map(outputs, jnp.stack([rows, rows], 1))
        return {name: probes.same(values, apart[name][:, 0]) for name, values in together.items()}

    return probes.at_every_scale(tried)


def _coupled(head: Head, sizes: HeadSizes) -> list[str]:
    found = probes.evaluate(lambda head: _findings(head, sizes), probes.with_moved_values(head))
    return [name for name, is_alone in found.items() if not is_alone]


def check_head(head: Head, sizes: HeadSizes) -> None:
    if sizes.targets and head.predicts == "targets" and not head.raw_targets:
        raise InputError(
            f"{_name(head)} predicts one number, and the targets have {sizes.targets[0]} columns. Give one, or a head "
            "of your own with raw_targets = True."
        )
    for name in read_once(_coupled, head, sizes) if is_own(head) else ():
        raise InputError(
            f"In {_name(head)}, a document's {name} depends on the other documents, which padding, shards and batches "
            "would change. Keep to each document: for survival, use a parametric likelihood in place of Cox's."
        )
