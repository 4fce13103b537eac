"""Looks inside a fit."""

import numpy as np

from mmjax._keys import key_data
from mmjax._training.prepare import prepare
from mmjax._training.resolve import MiniBatch
from mmjax.inference import CoordinateAscent
from mmjax.inference._heads import solving as heads


def run(model, corpus, iterations, method=None, seed=0):
    """In the corpus's own numbering of words and classes, with its padding."""
    plan, key = prepare(model, corpus, method or CoordinateAscent(), mini_batch=MiniBatch()), key_data(seed)
    plan = plan.given(plan.guesses(key))
    return plan.task, plan.run(plan.start(key), iterations) if iterations else plan.start(key)


def beta(params, num_words):
    return np.float64(params["beta_0"])[:, :num_words]


def documents(task, state):
    return heads.view(task.batch, state.local.topics, state.local.bounds, state.shared.topic_scaling, root=False)


def in_order(task, values):
    index = np.asarray(task.batch.index)
    return np.asarray(values, np.float64)[index >= 0][np.argsort(index[index >= 0])]
