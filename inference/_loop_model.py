"""A resolved model as compiled code gets it."""

from jaxtyping import ArrayLike

from mmjax._data.arrays import is_traced
from mmjax._data.views import ONLY
from mmjax.inference._tokens.interface import ViewPreparation
from mmjax.models import Head, TopicModel, Words
from mmjax.models._heads.hinges import Hinge
from mmjax.models._parts import updated


def loop_model(model: TopicModel, views: dict[str, ViewPreparation]) -> TopicModel:
    """τ and the smoothing are stated in raw tokens. Here they are in weighted ones, and so keep their weight.

    It has no name, and none of the fields that only the host reads, so that models which differ in those share code.
    """
    unit = sum(view.length for view in views.values()) / sum(view.length / view.unit for view in views.values())

    def for_loop(head: Head) -> Head:
        assert head.tau is not None
        values: dict[str, ArrayLike] = {"tau": unit * head.tau}
        if isinstance(head, Hinge) and not is_traced(head.softness):
            values["_is_rounded"] = bool(head.softness > 0)
        return updated(head, values)

    emissions = {
        name: updated(own, {"smoothing": views[name].unit * own.smoothing, "weighting": None})
        if isinstance(own, Words)
        else own
        for name, own in model._emissions.items()
    }
    heads = tuple(map(for_loop, model.heads))
    return TopicModel(model.prior, emissions.get(ONLY, emissions), heads, model.features, model.refit, model.places)
