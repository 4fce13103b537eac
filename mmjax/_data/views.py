"""Views: named sets of tokens of the same documents. A document has the same slot in each, so one scan visits all."""

from collections.abc import Callable, Collection, ItemsView, Mapping

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from mmjax._data.arrays import is_traced
from mmjax._data.blocks import Blocks, RowBlocks
from mmjax._data.module import Module

# The name of the view of a corpus that has only one.
ONLY = ""


def main_view(names: Collection[str]) -> str:
    """The one that is meant where none is named."""
    return "words" if "words" in names else min(names)


def site_name(view: str, name: str) -> str:
    """What NumPyro's `scope` makes of a site's name in this view."""
    return f"{view}/{name}" if view else name


class Views(Module):
    blocks: dict[str, Blocks]

    @classmethod
    def aligned(cls, blocks: Mapping[str, Blocks]) -> "Views":
        """In the slots of the largest view whose documents were balanced among its blocks."""

        def rank(each: Blocks) -> tuple[bool, bool, int]:
            size = sum(array.nbytes for array in jax.tree.leaves(each))
            return isinstance(each, RowBlocks), not is_traced(each.document), size

        lead = max(blocks.values(), key=rank)
        return cls({name: own if own is lead else own.laid_out(lead.document) for name, own in sorted(blocks.items())})

    def __getitem__(self, name: str) -> Blocks:
        return self.blocks[name]

    def items(self) -> ItemsView[str, Blocks]:
        return self.blocks.items()

    @property
    def main(self) -> Blocks:
        return self.blocks[main_view(self.blocks)]

    @property
    def document(self) -> Int[Array, "blocks slots"]:
        return self.main.document

    def map(self, change: Callable[[Blocks], Blocks]) -> "Views":
        return Views({name: change(blocks) for name, blocks in self.items()})

    def lengths(self) -> Float[Array, "documents"]:
        first, *others = (blocks.lengths() for blocks in self.blocks.values())
        return sum(others, first)

    def has_objects(self) -> bool:
        return any(blocks.has_objects() for blocks in self.blocks.values())

    def num_empty(self) -> int:
        """How many documents have no tokens. On the host."""
        return int(((np.asarray(self.lengths()) == 0) & (np.ravel(self.document) >= 0)).sum())
