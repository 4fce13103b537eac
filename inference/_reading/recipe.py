"""Which updates a model's trace allows."""

import dataclasses
from typing import Any, Literal

from mmjax._data.views import main_view
from mmjax.inference._tokens.interface import ViewRecipe

MixKind = Literal["dirichlet", "normal", "other"]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """It depends on a model's code and shapes, never on the values of its hyperparameters.

    Attributes:
        mix: The local step. "other" trains with SVI, and infers by gradient ascent on the guide.
        family: The local step that the distributions alone would allow.
        closed_prior: Whether the prior's parameters have a closed-form update.
        prior_params: The parameters of the prior's `model`.
        local_params: The guide's parameters that lead with the document axis.
        guide_names: For each closed-form parameter, its name in the guide, and the power to which the guide holds it.
        num_covariates: How many covariates the prior and the emissions read.
        shapes: The name, tree structure and shapes of each parameter that a fit keeps.
        sites: The name and the distribution of each sample site.
        refusal: Why no new fit can honour the code. A stored model still opens.
    """

    mix: MixKind
    family: MixKind
    views: tuple[ViewRecipe, ...]
    closed_prior: bool
    prior_params: tuple[str, ...]
    local_params: tuple[str, ...]
    guide_names: tuple[tuple[str, str, float], ...]
    num_covariates: int
    shapes: tuple[tuple[str, Any, tuple[tuple[int, ...], ...]], ...]
    sites: tuple[tuple[str, str], ...]
    refusal: str | None = None

    def view(self, name: str | None = None) -> ViewRecipe:
        views = {view.name: view for view in self.views}
        return views[main_view(views) if name is None else name]

    def with_view(self, name: str, **fields: Any) -> "Recipe":
        views = tuple(dataclasses.replace(view, **fields) if view.name == name else view for view in self.views)
        return dataclasses.replace(self, views=views)

    @property
    def closed_topics(self) -> bool:
        return all(view.closed_topics for view in self.views)

    @property
    def learned(self) -> tuple[str, ...]:
        """The parameters of the model that Optax must fit."""
        of_views = (name for view in self.views if not view.closed_topics for name in view.params)
        return tuple(dict.fromkeys((*self.prior_params * (not self.closed_prior), *of_views)))
