"""A fitted model: what users predict with, read and save."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mmjax._arguments import positive_integer
from mmjax._data.arrays import is_traced
from mmjax._data.columns import Columns, as_array, column_names
from mmjax._data.corpus import Corpus
from mmjax._data.covariates import coded, in_order_of
from mmjax._data.digests import Digests, distinct
from mmjax._data.encoder import Encoder
from mmjax._data.labels import Label
from mmjax._data.module import Module
from mmjax._data.origin import Coding
from mmjax._data.pieces import every_shape
from mmjax._data.responses import RESPONSES
from mmjax._data.views import ONLY, main_view, site_name
from mmjax._errors import InputError
from mmjax._findings import asking, correcting
from mmjax._findings.effects import Effects
from mmjax._findings.shares import Shares
from mmjax._fitted import inferring, merging, scoring, stability, word_lists
from mmjax._fitted import novelty as _novelty
from mmjax._fitted import topics as _topics
from mmjax._fitted.alignment import warn_of_unknown
from mmjax._fitted.annotation import Annotator
from mmjax._fitted.assignments import assignments
from mmjax._fitted.baseline import Baseline
from mmjax._fitted.coherence import npmi, shown_counts
from mmjax._fitted.evaluation import all_scores, headline_scores, with_given_truth
from mmjax._fitted.explain import Explanation, explain
from mmjax._fitted.inputs import inputs_for, warn_of_empty, warn_of_scale
from mmjax._fitted.ldavis import ldavis
from mmjax._fitted.names import Names, renamed
from mmjax._fitted.new_data import corpus_for
from mmjax._fitted.painters import painter_for, painter_of
from mmjax._fitted.perplexity import completion_perplexity
from mmjax._fitted.sampling import sample_corpus
from mmjax._fitted.segmentation import Segmenter
from mmjax._fitted.stored import described, restored
from mmjax._io.language.encoder import VectorEncoder
from mmjax._io.locating import looks_like_path
from mmjax._io.read import with_weights
from mmjax._io.request import Purpose
from mmjax._keys import as_key
from mmjax._storage import migrations, model_file
from mmjax._storage.atomic import replacing
from mmjax._storage.container import Opener
from mmjax.inference import History, Status
from mmjax.inference._predict import Result
from mmjax.models import TopicModel


class Fitted(Module):
    """What `mmjax.fit` returns. It is a pytree.

    `data` below is a corpus, a matrix, a data frame, a path or a list of image paths, or for a model of text any
    sequence of strings. Where one text would do, such a model takes a bare string for a text and never opens it, so
    give a `Path` to read a file. `transform`, `decision_function` and `score` can be traced, and differentiated in
    dense counts.

    With several views, `data` may lack some. What reads the topics' words takes the view "words", or else the first
    by name; `view` gives the others.

    Attributes:
        topic_names: What `with_names` has called each topic, or None; empty if it has named none.
        class_names: Likewise for `classes`.
    """

    _result: Result
    classes: tuple[Label, ...] = eqx.field(static=True)
    tag_names: tuple[Label, ...] = eqx.field(static=True)
    _codings: tuple[tuple[str, Coding], ...] = eqx.field(static=True, default=((ONLY, Coding()),))
    _annotator: Annotator | Segmenter | None = None
    topic_names: Names = eqx.field(static=True, default=())
    class_names: Names = eqx.field(static=True, default=())
    _columns: Columns = eqx.field(static=True, default=Columns())
    _baseline: Baseline | None = None
    _trained_on: Digests | None = None

    # `jax.jit(fitted.decision_function)` hashes the model, which its arrays would not allow.
    __hash__ = object.__hash__

    def __getstate__(self) -> dict[str, Any]:
        """A pickle is made to be passed on, and the digests would tell whether a document was trained on."""
        return vars(self) | {"_trained_on": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "recipe" not in vars(self._result):
            stored = migrations.migrated(migrations.as_records(self), 1)
            present = restored(stored, self._result.model)
            vars(self).clear()
            vars(self).update(vars(present))

    def __repr__(self) -> str:
        model = self.model
        return f"Fitted({type(model).__name__}, {self.num_topics} topics, features={list(model.features or ())})"

    @property
    def model(self) -> TopicModel:
        """The model as it was trained, with its defaults and feature blocks resolved."""
        return self._result.model

    @property
    def num_topics(self) -> int:
        """The number of topics that are shown, which `merged` lowers."""
        return self._result.num_shown_topics

    @property
    def vocabulary(self) -> tuple[str, ...] | None:
        return self._coding.vocabulary

    @property
    def _coding(self) -> Coding:
        return dict(self._codings)[main_view(dict(self._codings))]

    @property
    def _encoder(self) -> Encoder | None:
        return self._coding.encoder

    def _with_coding(self, **fields: Any) -> "Fitted":
        return dataclasses.replace(self, _codings=((ONLY, self._coding._replace(**fields)),))

    def _with_weights(self, dino: Any, encoder: Any) -> "Fitted":
        """With pretrained weights that have moved."""
        codings = dict(self._codings)
        name = next((name for name, own in self._codings if isinstance(own.encoder, VectorEncoder)), main_view(codings))
        codings[name] = codings[name]._replace(encoder=with_weights(codings[name].encoder, dino, encoder))
        return dataclasses.replace(self, _codings=tuple(codings.items()))

    def view(self, name: str | None = None) -> "Fitted":
        """The model of one view alone, with the same topics. It takes that view's data as a model of one view does."""
        codings = dict(self._codings)
        if (name := main_view(codings) if name is None else name) not in codings:
            raise InputError(f"The model has no view {name!r}. Its views: {', '.join(codings) or 'none'}.")
        if name == ONLY:
            return self
        annotator = self._annotator if name == self._result.program.leading_view.recipe.name else None
        return dataclasses.replace(
            self,
            _result=self._result.view(name),
            _codings=((ONLY, codings[name]),),
            _annotator=annotator,
            _trained_on=None,
        )

    def _alone(self, data: Any, name: str | None = None) -> tuple[Result, Corpus]:
        """One view of the model and of the data."""
        corpus, name = self._corpus(data), main_view(dict(self._codings)) if name is None else name
        return self._result.view(name), corpus.view(name) if name else corpus

    def _to_annotate(self, data: Any) -> tuple[Result, Corpus]:
        return self._alone(data, self._result.program.leading_view.recipe.name)

    @property
    def tau(self) -> Float[Array, ""] | None:
        """The τ of the first head."""
        return self.model.heads[0].tau if self.model.heads else None

    @property
    def chosen(self) -> dict[str, Any]:
        """The values that were not given, by name. `tau` and `smoothing` are in raw tokens."""
        chosen = self._result.chosen
        if is_traced(chosen) or np.ndim(self._result.status):
            return chosen
        values = {
            name: float(f"{value:.6g}") if value.dtype.kind == "f" else value.item() for name, value in chosen.items()
        }
        for name, view in self._result.preparation.views.items():
            if getattr(self.model._emissions[name], "weighting", None) == "auto":
                values[site_name(name, "weighting")] = "tfidf" if view.is_tfidf else "length"
        return values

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
        """β, over the real words even where they were weighted; for vectors without words, each topic's direction.

        For regions, the distributions of each feature type and of the codewords stand side by side.
        """
        return _topics.topic_word(self.view()._result)

    @property
    def object_names(self) -> tuple[Label, ...]:
        """The objects that `annotate` can give."""
        return () if (painter := painter_of(self)) is None else painter.names

    @property
    def unlocated_tags(self) -> tuple[Label, ...]:
        """The tags that are predicted but never painted: nearly every training photograph had them, and no mask did."""
        tags = self.tag_names if isinstance(self._annotator, Segmenter) else ()
        return tuple(tag for tag in tags if tag not in self.object_names)

    def assignments(self, data: Any, *, view: str | None = None) -> list[Float[np.ndarray, "tokens topics"]]:
        """For each document, each token's probability of each topic.

        The tokens are the corpus's `vectors`, its regions, or its different words in the order of their ids.
        """
        return assignments(*self._alone(data, view))

    def transform(self, data: Any) -> Float[Array, "documents topics"]:
        """Each document's topic mix: the mean z̄ of its tokens' assignments."""
        return self._result.summed(self._measure(self._corpus(data), settled=True)["topics"])

    def variational_params(self, data: Any) -> dict[str, Array]:
        """The guide's parameters for each document, such as "gamma". A prior per category gives them an axis for it.

        An amortised guide has none of its own, so the arguments of its distributions stand in, as "site/loc".
        """
        return self._measure(self._corpus(data), inferring.variational_params, settled=True)["guide"]

    def decision_function(self, data: Any, response: str | None = None) -> Float[Array, "documents outputs"]:
        """Scores for `classes`, or for `tag_names` with 0 as the threshold. `response` picks among several heads."""
        response = self._response(response)
        return self._measure(self._corpus(data))[response]

    def predict(self, data: Any, abstain: float | None = None) -> Any:
        """Each document's class, tags or target; from a model without heads, its main topic.

        Args:
            abstain: Gives None where the novelty is above 1 less this, and so for this share of ordinary documents.
        """
        responses = self.model._responses()
        decide = (
            self._scoring(responses[0]).predict if responses else lambda mixes: self._result.summed(mixes).argmax(-1)
        )
        if abstain is None:
            return decide(self._measure(self._corpus(data))[(*responses, "topics")[0]])
        scores, novelty = self._scores_and_novelty(data)
        if is_traced(scores):
            raise InputError("None cannot leave compiled code. Use novelty under jit and vmap.")
        return _novelty.declining(decide(scores), _novelty.are_declined(novelty, abstain))

    def _scores_and_novelty(self, data: Any) -> tuple[Array, Array]:
        """From one inference. Without heads, the topic mixes stand in for the scores."""
        corpus = self._corpus(data)
        measured = self._measure(corpus, inferring.with_bounds)
        return measured[(*self.model._responses(), "topics")[0]], _novelty.novelty(self._result, corpus, measured)

    def novelty(self, data: Any) -> Float[Array, "documents"]:
        """From 0 to 1: the share of held-out training documents that are more ordinary. It can be traced."""
        return self._scores_and_novelty(data)[1]

    @property
    def uncovered_topics(self) -> list[int]:
        """The topics of unlabelled training documents that fit none of the classes."""
        return (
            []
            if self._result.uncovered is None
            else np.flatnonzero(self._result.summed(self._result.uncovered)).tolist()
        )

    def predict_proba(self, data: Any, response: str | None = None) -> Float[Array, "documents outputs"]:
        """The probability of each of `classes`, or of each of `tag_names` apart. It can be traced."""
        response, corpus = self._response(response), self._corpus(data)
        return self._probabilities(response, corpus)(self._measure(corpus)[response])

    def _probabilities(self, response: str, corpus: Corpus) -> Callable[[Any], Any]:
        if self._scoring(response).noun and not self._is_calibrated(response):
            raise InputError(
                "This model has no calibration: it was fitted with calibrate=False, without any label, or by an "
                "earlier release. Fit it again, or continue it with mmjax.fit(model, corpus, start=fitted)."
            )
        return functools.partial(self._scoring(response).probabilities, result=self._result, corpus=corpus)

    def _is_calibrated(self, response: str) -> bool:
        return self._scoring(response).is_calibrated(self._result)

    def predict_tags(self, data: Any, top: int | None = None) -> list[list[Label]]:
        """Each document's tags, best first: those above their validated thresholds, or the `top` best."""
        return scoring.Tags(self.tag_names).predict(self.decision_function(data, "tags"), top)

    def score(self, data: Any, truth: Any = None) -> ArrayLike:
        """Accuracy, micro-F1 or R², by the main head; without heads, the bound per token.

        `truth` has the labels, tags or targets of `data` that carries none, such as a list of texts.
        """
        needs_labelled_data = truth is None and self.model._responses()
        corpus = self._data_set(data, "scoring") if needs_labelled_data else self._corpus(data, "scoring")
        return headline_scores(self, with_given_truth(self, corpus, truth), 1)[0]

    def evaluate(self, data: Any, truth: Any = None) -> dict[str, Any]:
        """Every score that the model and the data allow, as plain numbers.

        "documents" counts those that were scored. "trained_on" counts those of them that training had too, which
        only the process or the account that trained the model knows.
        """
        corpus = with_given_truth(self, (self._data_set if truth is None else self._corpus)(data, "scoring"), truth)
        return all_scores(self, corpus, self._measure(corpus, inferring.with_bounds))

    def _also_trained_on(self, digests: Digests | None) -> "Fitted":
        known = [each for each in (self._trained_on, digests) if each is not None]
        return dataclasses.replace(self, _trained_on=distinct(*known) if known else None)

    def annotate(self, data: Any) -> list[list[Label | None]]:
        """The object of each image's regions, or of its patches row by row, with None for what no tag names."""
        corpus = self._corpus(data)
        return painter_for(self, corpus).named(*self._to_annotate(corpus))

    def top_words(self, count: int = 10, ranking: str = "plain", *, view: str | None = None) -> list[list[Any]]:
        """Each topic's top words, or their ids where there is no vocabulary.

        Args:
            ranking: "plain" for the most probable, or "distinctive" for those that set it apart from the others,
                without stop words, numbers and stems. A topic that training left unused has no distinctive words.
        """
        own = self.view(view)
        ids = word_lists.top_word_ids(own._result, count, ranking, own._coding).tolist()
        if ranking == "distinctive":
            ids = [[] if unused else row for row, unused in zip(ids, _topics.unused_topics(own._result), strict=True)]
        return own._as_words(ids)

    def topic_order(self) -> list[int]:
        """The used topics as the commands list them: by number, but repeats and those of function words last.

        The `uncovered_topics` come first. One of function words that a head relies on, as on "not, no, never",
        keeps its place.
        """
        is_unused = _topics.unused_topics(self.view()._result)
        is_covered = ~np.isin(np.arange(len(is_unused)), self.uncovered_topics)
        order = np.lexsort((self._are_shown_last(), is_covered))
        return [int(topic) for topic in order if not is_unused[topic] or is_unused.all()]

    def _are_shown_last(self) -> np.ndarray:
        return word_lists.are_listed_last(self.view()._result, self.vocabulary)

    def likely_words(self, data: Any, count: int = 5, *, view: str | None = None) -> list[list[Any]]:
        """Each document's most probable words, given its topic mix. `data` need not have that view."""
        own, mixes = self.view(view), np.asarray(self._unmerged().transform(data))
        return own._as_words(_topics.likely_word_ids(own._result.unmerged(), mixes, count))

    def _as_words(self, ids: list[list[int]]) -> list[list[Any]]:
        vocabulary = self.vocabulary
        return ids if vocabulary is None else [[vocabulary[word] for word in row] for row in ids]

    def typical_documents(self, data: Any, count: int = 3) -> Int[np.ndarray, "topics count"]:
        """For each topic, the rows of `data` that have the most of it."""
        corpus = self._data_set(data)
        return _topics.typical_rows(np.asarray(self.transform(corpus)), corpus._data.blocks, count)

    def with_names(self, topics: Any = None, classes: Any = None) -> "Fitted":
        """A copy that shows these names in the commands, plots and report, and saves them. Labels stay as they are.

        Each argument is a name for all, in order, or a dict for some: by a topic's number, or by a class's label.
        """
        topic_names = renamed(self.topic_names, topics, range(self.num_topics), "topics")
        class_names = renamed(self.class_names, classes, self.classes, "classes")
        return dataclasses.replace(self, topic_names=topic_names, class_names=class_names)

    def merged(self, topics: Iterable[int], name: str | None = None) -> "Fitted":
        """A copy that shows these topics as one, under the first one's number. Later topics move up.

        Their shares add up, and their words and weights are averaged by their sizes. Predictions stay the same.
        """
        result, names = merging.merged(self._result, self.topic_names, topics, name)
        return dataclasses.replace(self, _result=result, topic_names=names)

    def _unmerged(self) -> "Fitted":
        return (
            dataclasses.replace(self, _result=self._result.unmerged(), topic_names=()) if self._result.merged else self
        )

    def stability(self, data: Any, runs: int = 3, key: Array | int | None = None) -> Float[np.ndarray, "topics"]:
        """From 0 to 1: the mean share of each topic's ten distinctive words that come back in other fits.

        Each of the `runs` fits this model to a random four fifths of `data`, with a key of its own. For topics without
        words, the correlation of their shares of the documents stands in.
        """
        return stability.in_other_fits(self, self._data_set(data, "training"), positive_integer("runs", runs), key)

    def topic_weights(self, response: str | None = None) -> Float[np.ndarray, "outputs topics"]:
        """How strongly each topic speaks for each class, each tag or the target."""
        weights = _topics.topic_weights(self._result, self._response(response))
        if weights is None:
            raise InputError("This head has no linear weights on the topics. See `params` for its own.")
        return weights

    def topic_correlations(self, data: Any = None) -> Float[np.ndarray, "topics topics"]:
        """The correlations of the topic mixes of `data`, or without it those of a logistic normal prior."""
        return _topics.correlations(self._result, None if data is None else self.transform(self._data_set(data)))

    def perplexity(self, data: Any, seed: int = 0) -> float:
        """Held-out perplexity by document completion: half of each document's words predict the other half."""
        return completion_perplexity(*self._alone(self._corpus(data, "scoring")), seed)

    def coherence(self, data: Any, count: int = 10, ranking: str = "plain") -> Float[np.ndarray, "topics"]:
        """The mean NPMI of each topic's top words, by their co-occurrence in the documents of `data`."""
        result, corpus = self._alone(self._data_set(data))
        ids = word_lists.top_word_ids(result, count, ranking, self._coding)
        return npmi(ids, shown_counts(corpus, self.vocabulary, int(ids.max()) + 1))

    def explain(self, data: Any, response: str | None = None) -> list[Explanation]:
        """Why each document got its prediction: each block's, topic's and word's part of the margin."""
        response, corpus = self._response(response), self._corpus(data)
        found = explain(self._result.unmerged(), self._scoring(response), dict(self._codings), corpus, self._measure)
        return [why._merged(self._result) for why in found] if self._result.merged else found

    def effects(
        self,
        data: Any,
        formula: str,
        *,
        columns: Any = None,
        cluster: str | None = None,
        weights: Any = None,
        level: float = 0.95,
        held_out: bool = False,
    ) -> Effects:
        """Regresses each topic's share of a document on a formula. It needs the extra `effects`.

        Args:
            formula: In formulaic's notation, such as "party * bs(year, df=5)". It is Python code, so use only your own.
            columns: A frame or a table with a row for each document. Default: the table that `data` was read from.
            cluster: A column, such as the author, whose documents are not independent of each other.
            weights: A column, or a weight for each document.
            level: That of the intervals.
            held_out: Says that a model of labels was not trained on `data`, where the model cannot tell.
        """
        return asking.effects(self, data, formula, columns, cluster, weights, level, held_out)

    def shares(
        self,
        data: Any,
        *,
        by: Any = None,
        columns: Any = None,
        level: float = 0.95,
        training: Any = None,
        key: Array | int | None = None,
    ) -> Shares:
        """Each class's share of `data`, corrected for the mistakes that the model made on held-out documents.

        Args:
            by: The name of a column of `data` or of `columns`, or a value for each document. Dates count by month.
            training: The data that the model was fitted on. Four more fits then measure its mistakes afresh, which
                is more exact for a weak model.
        """
        return correcting.shares(self, data, by, columns, level, training, key)

    def sample(
        self, num_documents: int, length: int = 100, key: Array | int | None = None, *, covariates: Any = None
    ) -> Corpus:
        """New documents of `length` tokens, drawn from the NumPyro model. Its prior may need their `covariates`."""
        values, names = coded(covariates)
        if (own := names or column_names(covariates)) and (known := dict(self._columns.blocks).get(None)):
            covariates = in_order_of(known, own, np.asarray(as_array(values, "covariates")))
        return sample_corpus(
            self._result, self.classes, dict(self._codings), num_documents, length, as_key(key), covariates
        )

    def to_ldavis(self, data: Any, **options: Any) -> Any:
        """The model and `data` prepared for pyLDAvis. `options` go to `pyLDAvis.prepare`."""
        corpus = self._data_set(data)
        result, alone = self._alone(corpus)
        return ldavis(result, self.vocabulary, alone, self.transform(corpus), options)

    def warm_up(self, example: Any) -> None:
        """Compiles `predict`, `predict_proba`, `decision_function` and `novelty` for batches of any size.

        `example` is one or more documents, as they will be given.
        """
        corpus = self._corpus(example)
        for encoder in filter(None, (coding.encoder for _, coding in self._codings)):
            encoder.warm_up()
        inputs = inputs_for(self._result, corpus)
        for measure in (inferring.outputs, inferring.with_bounds)[: 1 + (self._result.novelty is not None)]:
            inferring.measure_documents(measure, self._result, inputs, len(corpus), split=every_shape)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, with its codebook or vocabulary. An earlier file survives a failure."""
        self._save(path, replacing)

    def _save(self, path: str | os.PathLike[str], opener: Opener) -> None:
        model_file.write(path, described(self), self._trained_on, opener)

    def _response(self, response: str | None) -> str:
        available = self.model._responses()
        if not available or response not in (None, *available):
            raise InputError(
                f"{type(self.model).__name__} predicts no {response or 'labels'}. Fit a model with such a head."
            )
        return response or available[0]

    def _scoring(self, response: str) -> scoring.Scoring:
        return scoring.SCORINGS[response](RESPONSES[response].names_in(self) or ("target",))

    def _names(self, response: str) -> tuple[Label, ...]:
        return self._scoring(response).names

    def _words_shown(self, count: int) -> list[list[Any]]:
        """What the commands and the report show of each topic. Vectors have no words."""
        return self.top_words(count, "distinctive") if self._has_words else [[]] * self.num_topics

    @property
    def _has_words(self) -> bool:
        return _topics.shows_words(self.view()._result)

    def _data_set(self, data: Any, purpose: Purpose = "applying") -> Corpus:
        """For what needs many documents or their truth, so that a bare string may name a file."""
        return self._corpus(Path(data) if isinstance(data, str) and looks_like_path(data) else data, purpose)

    def _corpus(self, data: Any, purpose: Purpose = "applying") -> Corpus:
        return corpus_for(self, data, purpose)

    def _measure(
        self, corpus: Corpus, measure: inferring.Measure = inferring.outputs, settled: bool = False
    ) -> dict[str, Any]:
        result, views = self._result, corpus._data.views
        measured = inferring.measure_documents(measure, result, inputs_for(result, corpus), len(corpus), settled)
        if not is_traced((measured, views)):
            for name, blocks in views.items():
                warn_of_unknown(blocks, np.asarray(result.preparation.known_words[name]))
                warn_of_scale(result.preparation.views[name], blocks, measured["lengths"])
            warn_of_empty(int((measured["lengths"] == 0).sum()))
        return measured


def load(path: str | os.PathLike[str], model: TopicModel | None = None, *, encoder: Any = None) -> Fitted:
    """Reads a model that `Fitted.save` wrote. It never runs code from the file.

    Args:
        model: For a model with parts of your own, the model as it was given to `fit`.
        encoder: The text encoder that it was trained with, if that is a function or a folder that has moved.
    """
    return model_file.read(path, lambda stored: restored(stored, model))._with_weights(None, encoder)
