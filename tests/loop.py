"""Looks inside a fit."""

import numpy as np

from mmjax._arguments import as_key
from mmjax._training.prepare import prepare
from mmjax.inference import CoordinateAscent, _stages
from mmjax.inference._heads import solving as heads


def run(model, corpus, iterations, method=None, seed=0):
    """In the corpus's own numbering of words and classes, with its padding."""
    own = prepare(model, corpus, method or CoordinateAscent(), is_part=True)
    state = _stages.init(own.task, own.method, as_key(seed))
    return own.task, _stages.run(own.task, own.method, state, np.int32(iterations)) if iterations else state


def beta(params, num_words):
    return np.float64(params["beta_0"])[:, :num_words]


def documents(task, state):
    return heads.view(task.batch, state.local.topics, state.local.bounds, state.shared.topic_scaling, root=False)


def in_order(task, values):
    index = np.asarray(task.batch.index)
    return np.asarray(values, np.float64)[index >= 0][np.argsort(index[index >= 0])]
