"""Looks inside a fit."""

import jax
import numpy as np

from mmjax._plan import make_plan
from mmjax.inference import CoordinateAscent, _devices
from mmjax.inference import _heads as heads


def run(model, corpus, iterations, method=None, seed=0):
    method, plan = method or CoordinateAscent(), make_plan(model, corpus)
    task, state = _devices.init(plan.model, method, plan.data, jax.random.key(seed))
    return task, _devices.run(task, method, state, iterations) if iterations else state


def documents(task, state):
    return heads.view(task.batch, state.local.topics, state.local.bounds, state.shared.topic_scaling, root=False)


def in_order(task, values):
    index = np.asarray(task.batch.index)
    return np.asarray(values, np.float64)[index >= 0][np.argsort(index[index >= 0])]
