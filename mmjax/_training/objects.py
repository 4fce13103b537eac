"""What labels a fitted model's patches or regions. It is learned on the host, after the loop."""

import dataclasses
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from mmjax._data.arrays import local_part
from mmjax._fitted.annotation import Annotator, learn_annotator
from mmjax._fitted.segmentation import Segmenter
from mmjax._training.prepare import Plan
from mmjax.inference._defaults import leading_view
from mmjax.inference._predict import Result


def annotator_of(plan: Plan, result: Result, key_data: ArrayLike) -> Annotator | Segmenter | None:
    corpus, lead = plan.with_objects, leading_view(plan.model)
    if corpus is None:
        return None
    alone, blocks = (result.view(lead), corpus.view(lead) if lead else corpus), plan.task.batch.views[lead]
    if lead not in plan.model._tied_views():
        return learn_annotator(*alone, np.random.default_rng(np.asarray(key_data))) if blocks.has_objects() else None
    own: Any = blocks
    light = jax.tree.map(local_part, dataclasses.replace(own, vectors=own.objects))
    latent = plan.task.batch.latent_objects.get(lead)
    is_guessed = np.zeros(light.document.size, bool) if latent is None else local_part(latent.is_latent)
    is_guessed = light.in_corpus_order(is_guessed.reshape(light.document.shape))
    return Segmenter.learn(*alone, plan.outputs.tag_names, [bag.objects for bag in light.bags()], is_guessed)


def with_painting(plan: Plan, result: Result, annotator: Annotator | Segmenter | None) -> Result:
    if not isinstance(annotator, Segmenter):
        return result
    return dataclasses.replace(result, painting=annotator.painting(plan.outputs.tag_names, result.model.num_topics))
