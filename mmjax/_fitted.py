"""A fitted model: what users predict with, read and save."""

import os
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mmjax import _scoring, _topics, metrics
from mmjax._alignment import in_terms_of, warn_of_unknown
from mmjax._annotation import Annotator
from mmjax._arguments import positive_integer
from mmjax._data.blocks import RegionBlocks
from mmjax._data.collection import Collection, Encoder, Item
from mmjax._data.corpus import Corpus, Data, is_traced
from mmjax._data.labels import Label, label_array
from mmjax._errors import InputError
from mmjax._explain import Explanation, explain
from mmjax._inferring import Measure, measure_documents, outputs
from mmjax._plan import as_key, check_tokens, feature_blocks, responses_of, warn_of_empty
from mmjax._read import encode, is_path, read
from mmjax._sampling import sample_corpus
from mmjax.inference import History, Status
from mmjax.inference._em import topic_word
from mmjax.inference._predict import Result
from mmjax.models import TopicModel


class Fitted(eqx.Module):
    """What `mmjax.fit` returns. It is a pytree.

    `data` below is a corpus, a count matrix, a path or a list of image paths, or for a model of raw text a list
    of texts. `transform`, `decision_function` and `score` can be traced.
    """

    _result: Result
    classes: tuple[Label, ...] = eqx.field(static=True)
    tag_names: tuple[Label, ...] = eqx.field(static=True)
    vocabulary: tuple[str, ...] | None = eqx.field(static=True)
    _encoder: Encoder | None = eqx.field(static=True)
    _annotator: Annotator | None

    def __repr__(self) -> str:
        model = self.model
        return f"Fitted({type(model).__name__}, {model.num_topics} topics, features={list(model.features or ())})"

    @property
    def model(self) -> TopicModel:
        """The model as it was trained, with τ and the feature blocks resolved."""
        return self._result.model

    @property
    def tau(self) -> Float[Array, ""] | None:
        """The τ of the first head."""
        return self.model.heads[0].tau if self.model.heads else None

    @property
    def status(self) -> Any:
        """A `Status`, or an array of their values under or after `jax.vmap`."""
        status = self._result.status
        return status if is_traced(status) or status.ndim else Status(int(status))

    @property
    def history(self) -> History:
        """The iterations that ran. Under or after `jax.vmap`, a fit that stopped early repeats its last values."""
        history, count = self._result.history, self._result.iterations
        return history if is_traced(count) or count.ndim else jax.tree.map(lambda row: row[: int(count)], history)

    @property
    def params(self) -> dict[str, Any]:
        """The fitted values of the NumPyro parameter sites. Those of head i are under "head_i/"."""
        heads = {
            f"head_{i}/{name}": value for i, sites in enumerate(self._result.heads) for name, value in sites.items()
        }
        return self._result.params | heads

    @property
    def topic_word(self) -> Float[Array, "topics words"]:
        """β. For regions, the distributions of each feature type and of the codewords stand side by side."""
        return topic_word(self.model, self._result.params, self._result.segments)

    @property
    def object_names(self) -> tuple[Label, ...]:
        """The objects that `annotate` can give."""
        return () if self._annotator is None else self._annotator.names

    def transform(self, data: Any) -> Float[Array, "documents topics"]:
        """Each document's topic mix: the mean z̄ of its tokens' assignments."""
        return self._measure(self._corpus(data))["topics"]

    def decision_function(self, data: Any, response: str | None = None) -> Float[Array, "documents outputs"]:
        """Scores for `classes`, or for `tag_names` with 0 as the threshold. `response` picks among several heads."""
        response = self._response(response)
        return self._measure(self._corpus(data))[response]

    def predict(self, data: Any) -> Any:
        """Each document's class, tags or target; from a model without heads, its main topic."""
        response, measured = next(iter(responses_of(self.model)), "topics"), self._measure(self._corpus(data))
        scores = measured[response]
        if response == "topics":
            return scores.argmax(-1)
        if response == "targets":
            return scores[:, 0]
        if is_traced(scores):
            if response == "tags" or any(isinstance(label, str) for label in self.classes):
                raise InputError("Names cannot leave compiled code. Use decision_function under jit and vmap.")
            return jnp.array(self.classes)[scores.argmax(-1)]
        return self._tag_lists(scores) if response == "tags" else label_array(self.classes)[scores.argmax(-1)]

    def predict_tags(self, data: Any, top: int | None = None) -> list[list[Label]]:
        """Each document's tags, best first: those above their validated thresholds, or the `top` best."""
        return self._tag_lists(self.decision_function(data, "tags"), top)

    def score(self, data: Any) -> ArrayLike:
        """Accuracy, micro-F1 or R², by the main head; without heads, the bound per token."""
        corpus = self._corpus(data)
        measured = self._measure(corpus)
        for response in responses_of(self.model):
            return _scoring.headline(response, *self._compare(response, measured, corpus)[:3])
        return measured["bounds"].sum() / measured["lengths"].sum()

    def evaluate(self, data: Any) -> dict[str, Any]:
        """Every score that the model and the data allow, as plain numbers."""
        corpus = self._corpus(data)
        measured, responses = self._measure(corpus), responses_of(self.model)
        given = [response for response in responses if getattr(corpus._data, response) is not None]
        has_masks = self._annotator is not None and bool(corpus.object_names)
        scores: dict[str, Any] = {"documents": len(corpus)}
        for response in given or ([] if has_masks else responses[:1]):
            scores |= _scoring.summarise(response, self._compare(response, measured, corpus))
        if self._annotator is not None and has_masks:
            scores |= self._annotator.evaluate(self._result, corpus)
        if not responses and not isinstance(corpus._data.blocks, RegionBlocks):
            scores["perplexity"] = self.perplexity(corpus)
        return scores

    def annotate(self, data: Any) -> list[list[Label]]:
        """The object of each region of each image, from a scene model that was trained with objects."""
        corpus = self._corpus(data)
        names = self._trained_annotator().names
        codes = self._trained_annotator().annotate(self._result, corpus)
        return [[names[code] for code in row if code >= 0] for row in codes]

    def top_words(self, count: int = 10) -> list[list[Any]]:
        """Each topic's most probable words, or their ids where there is no vocabulary."""
        ids = _topics.top_word_ids(self._result, positive_integer("count", count)).tolist()
        return ids if self.vocabulary is None else [[self.vocabulary[word] for word in row] for row in ids]

    def topic_weights(self, response: str | None = None) -> Float[np.ndarray, "outputs topics"]:
        """How strongly each topic speaks for each class, each tag or the target."""
        weights = _topics.topic_weights(self._result, self._response(response))
        if weights is None:
            raise InputError("This head has no linear weights on the topics. See `params` for its own.")
        return weights

    def topic_correlations(self, data: Any = None) -> Float[np.ndarray, "topics topics"]:
        """The correlations of the topic mixes of `data`, or without it those of a logistic normal prior."""
        return _topics.correlations(self._result, None if data is None else self.transform(data))

    def perplexity(self, data: Any, seed: int = 0) -> float:
        """Held-out perplexity by document completion: half of each document's words predict the other half."""
        return _topics.completion_perplexity(self._result, self._corpus(data), seed)

    def coherence(self, data: Any, count: int = 10) -> Float[np.ndarray, "topics"]:
        """The mean NPMI of each topic's top words, by their co-occurrence in the documents of `data`."""
        return _topics.npmi(_topics.top_word_ids(self._result, count), self._corpus(data)._data.blocks)

    def explain(self, data: Any, response: str | None = None) -> list[Explanation]:
        """Why each document got its prediction: each block's and each topic's part of the margin."""
        response, corpus = self._response(response), self._corpus(data)
        return explain(self._result, response, self._names(response), corpus, self._measure)

    def sample(self, num_documents: int, length: int = 100, key: Array | int | None = None) -> Corpus:
        """New documents of `length` tokens, drawn from the NumPyro model."""
        return sample_corpus(self._result, self.classes, self.vocabulary, num_documents, length, as_key(key))

    def to_ldavis(self, data: Any, **options: Any) -> Any:
        """The model and `data` prepared for pyLDAvis. `options` go to `pyLDAvis.prepare`."""
        corpus = self._corpus(data)
        return _topics.ldavis(self._result, self.vocabulary, corpus, self.transform(corpus), options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, with its codebook or vocabulary. An earlier file survives a failure."""
        from mmjax._storage.model_file import save

        if np.ndim(self._result.status):
            raise InputError("This holds a batch of models. Pick one with jax.tree.map(lambda x: x[i], fitted).")
        save(self, path)

    def _response(self, response: str | None) -> str:
        available = responses_of(self.model)
        if not available or response not in (None, *available):
            raise InputError(
                f"{type(self.model).__name__} predicts no {response or 'labels'}. Fit a model with such a head."
            )
        return response or available[0]

    def _names(self, response: str) -> tuple[Label, ...]:
        return {"labels": self.classes, "tags": self.tag_names, "targets": ("target",)}[response]

    def _speaks_for(self) -> list[list[Label]]:
        """For each topic, the few classes and tags with the largest weights on it."""
        names: list[list[Label]] = [[] for _ in range(self.model.num_topics)]
        for response in responses_of(self.model):
            weights = None if response == "targets" else _topics.topic_weights(self._result, response)
            if weights is None:
                continue
            # A weight counts if it is large both for its topic and for its class or tag.
            is_strong = weights > np.maximum(weights.max(0) / 2, weights.max(1, keepdims=True).clip(0) / 8)
            for found, column, strong in zip(names, weights.T, is_strong.T, strict=True):
                best = [self._names(response)[index] for index in np.argsort(-column)[:3] if strong[index]]
                found += [name for name in best if name not in found]
        return names

    def _compare(self, response: str, measured: dict[str, Any], corpus: Corpus) -> _scoring.Comparison:
        return _scoring.compare(response, measured[response], corpus, self._names(response))

    def _tag_lists(self, scores: Any, top: int | None = None) -> list[list[Label]]:
        chosen = scores > 0 if top is None else metrics.top_k(scores, positive_integer("top", top))
        order = np.argsort(-scores, axis=1, kind="stable")
        return [[self.tag_names[tag] for tag in row[:size]] for row, size in zip(order, chosen.sum(1), strict=True)]

    def _trained_annotator(self) -> Annotator:
        if self._annotator is None:
            raise InputError("This model cannot label regions. Fit a scene model on data with masks, outside jit.")
        return self._annotator

    def _corpus(self, data: Any) -> Corpus:
        """`data` in the model's own codewords or words."""
        is_texts = isinstance(data, list | tuple) and bool(data) and all(isinstance(text, str) for text in data)
        if is_texts and self._encoder is not None and self._encoder.kind == "texts":
            return encode(Collection("texts", tuple(Item(str(i), text) for i, text in enumerate(data))), self._encoder)
        if is_path(data):
            return read(data, like=self, response=next(iter(responses_of(self.model)), None))
        corpus = data if isinstance(data, Corpus) else Corpus.from_counts(data)
        return in_terms_of(corpus, self._encoder, self.vocabulary)

    def _measure(self, corpus: Corpus, measure: Measure = outputs) -> dict[str, Any]:
        result, blocks = self._result, corpus._data.blocks
        check_tokens(self.model, corpus)
        if isinstance(blocks, RegionBlocks) and blocks.segments != result.segments:
            raise InputError(f"The regions' vocabularies are {blocks.segments}, but the model has {result.segments}.")
        features = feature_blocks(self.model, corpus)
        for name, block in features.items():
            if block.shape[1] != (width := result.preparation.features[name].mean.shape[-1]):
                raise InputError(f"The feature block '{name}' has {block.shape[1]} columns, but training had {width}.")
        measured = measure_documents(measure, result, Data(blocks, features), len(corpus))
        if not is_traced((measured, blocks)):
            warn_of_unknown(blocks, np.asarray(result.preparation.known_words))
            warn_of_empty(int((measured["lengths"] == 0).sum()))
        return measured
