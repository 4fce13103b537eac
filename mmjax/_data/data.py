"""The arrays of a corpus, which are all that compiled code sees of it."""

from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Float, Int

from mmjax._data.arrays import take
from mmjax._data.blocks import Blocks
from mmjax._data.digests import Digests
from mmjax._data.module import Module, replaced
from mmjax._data.views import Views, main_view


class Data(Module):
    """All but the `views` have a row for each document.

    Attributes:
        responses: The labels, tags and targets that there are, as `RESPONSES` encodes them.
        placed: A photograph's codewords, counted in each cell of it.
        digests: None for traced counts.
        coverage: The share of each text's tokens that the encoder kept, for training.
        rows: Each document's row in the user's corpus, if this is a piece of that.
    """

    views: Views
    features: dict[str, Float[Array, "documents _"]] = eqx.field(default_factory=dict)
    responses: dict[str, Any] = eqx.field(default_factory=dict)
    covariates: Float[Array, "documents covariates"] | None = None
    weights: Float[Array, "documents"] | None = None
    placed: Float[Array, "documents cells words"] | None = None
    num_classes: int = eqx.field(static=True, default=0)
    digests: Digests | None = None
    rows: Int[Array, "documents"] | None = None
    coverage: Float[Array, "documents"] | None = None

    @property
    def blocks(self) -> Blocks:
        return self.views.main

    def replace(self, **fields: Any) -> "Data":
        return replaced(self, **fields)

    def with_blocks(self, blocks: Blocks) -> "Data":
        return self.replace(views=Views(self.views.blocks | {main_view(self.views.blocks): blocks}))

    def has_places(self) -> bool:
        return len(self.views.blocks) == 1 and (
            self.placed is not None or getattr(self.blocks, "cells", None) is not None
        )

    def at(self, rows: Any, views: Views) -> "Data":
        """These rows of everything that has one for each document, beside other tokens."""
        return jax.tree.map(lambda column: take(column, rows), self.replace(views=None)).replace(views=views)
