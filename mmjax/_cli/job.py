"""From the options of fit and sweep to a model and its data."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mmjax import models
from mmjax._arguments import feature_names
from mmjax._cli import guard
from mmjax._cli.options import MODELS, READING
from mmjax._cli.output import printable
from mmjax._cli.process import say
from mmjax._cli.unlabelled import with_unlabelled
from mmjax._data.collection import Collection
from mmjax._data.columns import TABLE_BLOCK
from mmjax._data.corpus import Corpus
from mmjax._data.digests import of_collection
from mmjax._data.labels import SettledLabels, ordered
from mmjax._data.recoding import with_truth
from mmjax._data.splits import held_out
from mmjax._data.summary import summary
from mmjax._errors import InputError, refuse_options
from mmjax._fitted.baseline import Baseline
from mmjax._fitted.fitted import Fitted
from mmjax._io.locating import locate
from mmjax._io.read import encode, learn_encoder
from mmjax._io.readers.count_files import CountFiles
from mmjax._io.seed_file import read_seed_words
from mmjax._io.tables.worksheet import Worksheet, read_worksheet
from mmjax._io.text import Encoding
from mmjax._training.checks import check_classes
from mmjax._training.stream_sources import fit_spool, spooled
from mmjax._training.tuning import default_grid

_DOCUMENTS_PER_READ = 16_384
_DEFAULT_MODELS = {"labels": "mmlda", "tags": "mmlda-tags", "targets": "medlda-regression"}
_FLAGS = {"labels": "label_column", "tags": "tag_columns", "targets": "target_column"}


def _with_typed(data: Corpus | Collection, sheet: Worksheet) -> Corpus | Collection:
    say(printable(f"Read {sum(map(sheet.is_typed, sheet.rows)):,} typed rows from {sheet.path}."))
    if isinstance(data, Collection):
        return data.with_values(sheet.joined(data.values, data.names(), data.texts()).values)
    column = sheet.joined({"labels": data.labels, "tags": data.tags}, data.names).values[sheet.response]
    return with_truth(data, sheet.response, SettledLabels(column) if sheet.response == "labels" else column)


class Job:
    def __init__(self, given: dict[str, Any], hyperparameters: dict[str, Any]) -> None:
        self.given, self.hyperparameters = given, hyperparameters
        # A worksheet may name the documents of --unlabelled too, so it is joined after those.
        self.worksheets = list(filter(None, [read_worksheet(given["labels"], given["encoding"])]))
        self.labels_file = None if self.worksheets else given["labels"]
        self.seed_words = given["seed_words"] and read_seed_words(given["seed_words"], Encoding(given["encoding"]))
        if given["name"]:
            # A bad option should be refused before any data is read.
            self._model(given["name"])

    def _model(self, name: str) -> models.TopicModel:
        switches = {
            key: self.given[key]
            for key in ("learn_alpha", "refit", "weighting", "places", "calibrate", "latent_labels")
            if self.given[key] is not None
        }
        model = getattr(models, MODELS[name])(**self.hyperparameters, **switches, seed_words=self.seed_words)
        if self.given["features"] is None or not model.heads:
            return model
        return model.replace(features=f"{self.given['features']},{TABLE_BLOCK * bool(self.given['feature_columns'])}")

    def _model_for(self, responses: dict[str, Any]) -> models.TopicModel:
        # A column that a flag chose wins over one that only has the name.
        order = [response for response, flag in _FLAGS.items() if self.given[flag]] + list(_DEFAULT_MODELS)
        suited = (_DEFAULT_MODELS[response] for response in order if responses.get(response) is not None)
        return self._model(self.given["name"] or next(suited, "stm" if self.given["covariate_columns"] else "mmlda"))

    def _locate(self, labels: Path | None) -> Any:
        given: dict[str, Any] = self.given | {"labels": labels}
        response = next(iter(self._model(given["name"])._responses()), None) if given["name"] else None
        source = locate(given["data"], response=response, **{name: given[name] for name in (*READING, "vocabulary")})
        if isinstance(source, CountFiles):
            refuse_options(
                self._text_options() | {name: given[name] for name in ("patches", "grid")}, "These are counts"
            )
        return source

    def _text_options(self) -> dict[str, Any]:
        return {
            name: self.given[name] for name in ("stop_words", "ngrams", "stem_length", "min_df", "max_df", "encoder")
        }

    def _unlabelled(self, path: Path, like: Any) -> Any:
        options = {name: self.given[name] for name in ("encoding", "skip_damaged")}
        source = locate(path, like=like, purpose="training", **options)
        found: Any = source.read() if isinstance(source, CountFiles) else source
        guard.check(found)
        say(printable(f"Added {len(found):,} unlabelled documents from {path}."))
        return found

    def load(self, holdout: float | None, baseline: bool = False) -> tuple[models.TopicModel, Corpus, Corpus | None]:
        """The model, the training corpus and the part held out, which no codebook or vocabulary has seen."""
        source = self._locate(self.labels_file)
        whole: Any = source.read() if isinstance(source, CountFiles) else source
        guard.check(whole)
        say(printable(f"Read {whole._summary() if isinstance(whole, Corpus) else whole.summary()}."))
        if self.seed_words:
            say(printable(f"Read seed words for {', '.join(map(str, self.seed_words))}."))
        if self.given["no_masks"] and not isinstance(whole, Corpus):
            whole = whole.without_masks()
        own = whole
        for path in self.given["unlabelled"]:
            whole = with_unlabelled(whole, self._unlabelled(path, own))
        for sheet in self.worksheets:
            whole = _with_typed(whole, sheet)
        responses = whole._data.responses | {"labels": whole.labels} if isinstance(whole, Corpus) else whole.responses()
        labels: Any = responses.get("labels")
        model = self._model_for(responses)
        check_classes(model, () if labels is None else labels)
        if baseline and not model.heads:
            raise InputError("This model predicts nothing, so it has no baseline. Leave --baseline out.")
        if baseline and model.seed_words and (labels is None or not ordered(labels)):
            raise InputError("A baseline learns from labels, and there are only seed words. Leave --baseline out.")
        parts: list[Any] = [whole]
        if holdout is not None:
            digests = own._data.digests if isinstance(own, Corpus) else of_collection(own)
            strata = [None] * len(own) if labels is None else labels[: len(own)]
            held = np.flatnonzero(held_out(strata, holdout, self.given["seed"], digests)[0])
            take = whole.__getitem__ if isinstance(whole, Corpus) else whole.subset
            parts = [take(np.setdiff1d(np.arange(len(whole)), held)), take(held)]
        if not isinstance(whole, Corpus):
            features = model.features if self.given["features"] is None else feature_names(self.given["features"])
            is_scene = model.prior.has_categories
            if is_scene and whole.kind == "texts":
                raise InputError("The scene model needs images, and these are texts. Try --model mmctm.")
            if not is_scene and "tags" not in model._responses():
                parts = [part.without_masks() for part in parts]
            encoder = learn_encoder(
                parts[0],
                features,
                codewords=self.given["codewords"],
                regions=is_scene,
                dino=self.given["dino"],
                patches=self.given["patches"],
                grid=self.given["grid"],
                **self._text_options(),
            )
            parts = [encode(part, encoder) for part in parts]
        if self.given["balanced"] and parts[0].classes:
            codes = np.asarray(parts[0]._data.responses["labels"])
            sizes = np.bincount(codes[codes >= 0])
            model = model.replace(class_weight=sizes.mean() / sizes)
        return model, parts[0], parts[1] if holdout is not None else None

    def default_grid(self, model: models.TopicModel, corpus: Corpus) -> list[dict[str, list[Any]]]:
        """What was given as a flag stays fixed."""
        return default_grid(model, corpus, {*self.hyperparameters, *(["method"] if self.given["method"] else [])})

    def fit_streamed(self) -> Fitted:
        source = self._locate(self.given["labels"])
        if not isinstance(source, CountFiles):
            raise InputError(f"These are {source.kind}, and only count files are streamed. Leave --stream out.")
        with spooled(source.stream(_DOCUMENTS_PER_READ)) as spool:
            guard.check()
            say(printable(f"Read {summary('document', len(spool), spool.responses, spool.columns.sources)}."))
            model = self._model_for(spool.responses)
            return fit_spool(model, spool, self.given["seed"], source.words(spool.num_words, spool.uses_word_zero))


def with_baseline(fitted: Fitted, corpus: Corpus, seed: int) -> Fitted:
    held = np.random.default_rng(seed).permutation(len(corpus))[corpus._first_duplicates()] % 5 == 4
    scoring, width = fitted._scoring(fitted._response(None)), fitted._result.recipe.view().segments[-1]
    return dataclasses.replace(
        fitted, _baseline=Baseline.learn(corpus, scoring, width, fitted.model.features or (), held)
    )
