"""Stochastic variational inference on the NumPyro program, for parts that have no closed-form updates."""

from collections.abc import Callable
from functools import partial

import equinox as eqx
import jax
from jaxtyping import Array, ArrayLike
from numpyro import handlers
from numpyro.infer import Trace_ELBO

from mmjax._arguments import positive_integer
from mmjax._data.views import Views
from mmjax._errors import MAX_PARAMETERS, InputError, check_limit
from mmjax.inference import _tracing as tracing
from mmjax.inference._defaults import Settings
from mmjax.inference._guide import variational_params
from mmjax.inference._heads import solving as heads
from mmjax.inference._methods.interface import Info, Method, Number, count_field, number_field
from mmjax.inference._programs import bound_programs
from mmjax.inference._reading.program import Program
from mmjax.inference._state import State, Task
from mmjax.inference._tracing import Sites, Trace
from mmjax.inference._updates.ascent import Ascent, cosine
from mmjax.models import Documents
from mmjax.models._parts import keyword


def _see(task: Task, state: State, topics: Array) -> Documents:
    return heads.view(task.batch, topics, state.local.bounds, state.shared.topic_scaling, root=False)


def programs(task: Task, state: State, with_heads: bool = True) -> tuple[Callable[[], None], Callable[[], None]]:
    see = (lambda topics, _: _see(task, state, topics)) if with_heads else None
    return bound_programs(task.program, task.batch, task.preparation.known_words, see, state.local.bounds, task.share)


def _traces(task: Task, state: State, values: Sites, key: Array) -> tuple[Trace, Trace]:
    """Of the model without its heads, and of the guide."""
    model, guide = programs(task, state, with_heads=False)
    guide_trace = handlers.trace(handlers.seed(handlers.substitute(guide, values), key)).get_trace()
    model = handlers.replay(handlers.seed(handlers.substitute(model, values), key), guide_trace)
    return handlers.trace(model).get_trace(), guide_trace


class SVI(Method):
    """Adam on NumPyro's `Trace_ELBO`, over the parameters of the prior, the emission and the guide.

    The heads and their duals are updated as in coordinate ascent, once in each iteration.

    Attributes:
        steps: The gradient steps in one iteration.
    """

    steps: int = eqx.field(static=True, default=20, converter=partial(positive_integer, "steps"))
    dual_steps: int = count_field("dual_steps")
    learning_rate: Number = number_field("learning_rate")

    def _defaults(self, program: Program, row: Settings, is_tfidf: ArrayLike) -> Settings:
        return super()._defaults(program, row, is_tfidf)._replace(learning_rate=0.1)

    def _check(self, program: Program, views: Views) -> None:
        if program.model.prior.has_categories:
            raise InputError(
                "SVI infers each document under one prior, not under each category's. Use method='coordinate'."
            )
        if keyword(program.model.prior.guide, "counts"):
            size = views.document.size * views.main.num_words
            check_limit(
                "Documents × words, which the guide sees as a dense array,", size, MAX_PARAMETERS, "Use fit_stream."
            )

    def _start(self, task: Task, state: State) -> State:
        model_trace, guide_trace = _traces(task, state, state.shared.params, state.key("first draw"))
        maps, params = tracing.constraint_maps(model_trace | guide_trace), tracing.params_of(model_trace | guide_trace)
        local = {name: params.pop(name) for name in task.program.recipe.local_params}
        state = state.with_shared(params=params, kept=Ascent.at(tracing.unconstrain(maps, params)))
        return state.with_local(
            guide=variational_params(guide_trace, local), kept=Ascent.at(tracing.unconstrain(maps, local))
        )

    def _step(self, task: Task, state: State[Ascent, Ascent]) -> tuple[State, Info]:
        batch, iteration = task.batch, state.shared.iteration
        # Each shard draws numbers of its own.
        key = jax.random.fold_in(jax.random.fold_in(state.key("draws"), iteration), batch.index[0])
        fixed = heads.scoped_sites(task.model, state, _see(task, state, state.local.topics))
        model_trace, guide_trace = _traces(task, state, state.shared.params, key)
        maps = tracing.constraint_maps(model_trace | guide_trace)

        def elbo(shared: Sites, local: Sites, key: Array) -> Array:
            return -Trace_ELBO().loss(key, tracing.constrain(maps, shared | local) | fixed, *programs(task, state))

        def ascend(carry: tuple[Ascent, Ascent], taken: Array) -> tuple[tuple[Ascent, Ascent], Array]:
            shared, local = carry
            value, (on_shared, on_local) = jax.value_and_grad(elbo, (0, 1))(
                shared.free, local.free, jax.random.fold_in(key, taken)
            )
            rate = self.learning_rate * cosine(taken, self.iterations * self.steps, 0.05)
            # A mini-batch moves what all documents share by less, the smaller its share of them.
            shared = shared.step(batch.total(on_shared), taken, rate * task.share)
            return (shared, local.step(on_local, taken, rate)), batch.total(value)

        counts = iteration * self.steps + jax.numpy.arange(self.steps)
        (shared, local), values = jax.lax.scan(ascend, (state.shared.kept, state.local.kept), counts)
        params, own = tracing.constrain(maps, shared.free), tracing.constrain(maps, local.free)
        model_trace, guide_trace = _traces(task, state, params | own, key)
        topics, guide = model_trace["mean_assignment"]["value"], variational_params(guide_trace, own)
        state = state.with_shared(params=params, kept=shared).with_local(guide=guide, topics=topics, kept=local)
        state, _, head_loss = heads.update_heads(task, state, self.dual_steps)
        return state, Info(values.mean() / batch.num_tokens(), head_loss)

    def _guide_params(self, task: Task, state: State) -> Sites:
        return state.local.guide
