"""Topics that are tied to tags: in training, a document may use only its own tags' topics and the free ones."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int

from mmjax._data.arrays import module_for
from mmjax.models._emissions import Vectors
from mmjax.models._program import TopicModel

# A free topic takes a token only where its cosine beats the tags' by this much. Else it would take the tags' own.
_FREE_HANDICAP = 0.15
# A token whose cosine with each of its document's tags is below this may show something that no tag names.
LEAST_COSINE = 0.15
_FORBIDDEN = -30.0


def names_topics(model: TopicModel) -> bool:
    return isinstance(model.emission, Vectors) and model.emission.named and "tags" in model._responses()


def confinement(
    tags: Int[Array, "documents tags"], frequencies: Float[Array, "tags"], owner: np.ndarray, concentration: Any
) -> Float[Array, "documents topics"]:
    """What each topic adds to the logits of φ. A rare tag's weighs less, or it would take what it stands beside."""
    xp = module_for(tags, frequencies, concentration)
    weights = xp.where(tags == 0, _FORBIDDEN, xp.log(frequencies / (frequencies.max() + 1e-30) + 1e-4))
    return xp.where(owner >= 0, weights[:, owner], -_FREE_HANDICAP * concentration)
