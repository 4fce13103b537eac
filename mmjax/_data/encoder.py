"""Encoders: from texts or photographs to the tokens of a view. One is learned on training data, and is stored."""

import abc
import dataclasses
import inspect
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mmjax._data.blocks import Blocks
from mmjax._data.collection import Collection
from mmjax._data.labels import Label
from mmjax._errors import refuse_options


class Encoded(NamedTuple):
    """`object_pixels` and `coverage` are an origin's, and the others a corpus's."""

    blocks: Blocks
    features: dict[str, Any] | None = None
    placed: np.ndarray | None = None
    object_names: tuple[Label, ...] = ()
    object_pixels: np.ndarray | None = None
    coverage: np.ndarray | None = None
    vocabulary: tuple[str, ...] | None = None


class Encoder(abc.ABC):
    """A subclass is a frozen dataclass, whose fields a model file keeps under the name that it is `stored_as`.

    Attributes:
        kind: That of the collections that it reads.
        by_line: Whether its training texts were the lines of a file, so that a new file is read by line too.
        chosen_by: The keyword that asks for it, if it is not the default for its kind.
    """

    kind: ClassVar[str]
    by_line: ClassVar[bool] = False
    chosen_by: ClassVar[str | None] = None
    stored_as: ClassVar[str]
    _stored: ClassVar[dict[str, type["Encoder"]]] = {}

    def __init_subclass__(cls, stored_as: str) -> None:
        cls.stored_as, Encoder._stored[stored_as] = stored_as, cls

    @classmethod
    @abc.abstractmethod
    def learn(cls, collection: Collection, *options: Any, **keywords: Any) -> Self:
        """Its keywords are those of `mmjax.read` that it takes."""

    @abc.abstractmethod
    def encode(self, collection: Collection) -> Encoded: ...

    @property
    @abc.abstractmethod
    def fingerprint(self) -> str:
        """Equal for encoders that give equal tokens."""

    def words_of(self, text: str) -> dict[str, list[tuple[str, tuple[int, int]]]]:
        """For each token of a text, the words that it stands for, each time with their place."""
        return {}

    def word_rows(self, words: list[str], texts: list[str]) -> np.ndarray:
        """For an encoder of texts: each word's tokens, as counts or as their mean vector; 0 if it is unknown."""
        raise NotImplementedError

    def repeats(self, token: str, other: str) -> bool:
        """Whether a list of tokens would show a word twice with both."""
        return False

    def as_given(self, vectors: np.ndarray) -> np.ndarray:
        """One document's vectors as plain numbers, from the form in which a corpus holds them."""
        return vectors.astype(np.float32)

    def warm_up(self) -> None:  # noqa: B027 - most have nothing to compile
        """Compiles what one example may not have."""

    def features(self) -> tuple[str, ...]:
        """What heads see beside the topics, unless the model says otherwise."""
        return ()

    def arguments(self) -> dict[str, Any]:
        own: Any = self
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(own)}

    @classmethod
    def from_arguments(cls, **arguments: Any) -> Self:
        return cls(**arguments)

    def described(self) -> dict[str, Any]:
        return {"kind": self.stored_as, "arguments": self.arguments()}

    @staticmethod
    def restored(kind: str, arguments: dict[str, Any]) -> "Encoder":
        return Encoder._stored[kind].from_arguments(**arguments)

    @staticmethod
    def learned(collection: Collection, features: Any = None, **options: Any) -> "Encoder":
        """`features` are those that a model wants, which an encoder makes if it can."""
        own = [each for each in Encoder._stored.values() if each.kind == collection.kind]
        asked = [each for each in own if options.get(each.chosen_by or "") is not None]
        kind = next(iter(asked or (each for each in own if each.by_line == collection.by_line and not each.chosen_by)))
        taken, reason = inspect.signature(kind.learn).parameters, f"These are {collection.kind}"
        others = {name: value for name, value in options.items() if name not in taken}
        refuse_options(others, f"The tokens come from the {kind.chosen_by}" if asked else reason)
        options["features"] = features
        return kind.learn(collection, **{name: value for name, value in options.items() if name in taken})
