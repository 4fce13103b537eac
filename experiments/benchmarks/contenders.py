"""One contender on one data set, in a process of its own. A peer's process never imports JAX or mmjax."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from experiments.common import count_files, peak_megabytes, start, timed, warm_time

TOPICS, ALPHA, SMOOTHING = 40, 0.1, 0.05
EM_ITERATIONS, SWEEPS = 20, 200
# tomotopy's slower samplers and plain SVI stop after this long.
SECONDS_ALLOWED = 60
CORES = len(os.sched_getaffinity(0))
TEST_DOCUMENTS = 2_000
_REPEATS = 7


class Trained(NamedTuple):
    topics: np.ndarray
    transform: Callable[[Any], np.ndarray]
    work: str
    training_mixes: Callable[[], np.ndarray] | None = None


def load(data: Path, name: str, part: str) -> tuple[sp.csr_matrix, np.ndarray]:
    counts, labels = count_files(data, name, part)
    if labels is None:
        from sklearn.datasets import load_svmlight_file

        return load_svmlight_file(str(counts), zero_based=True)
    rows = [np.array(line.replace(":", " ").split()[1:], int) for line in counts.read_text().splitlines()]
    pairs, ends = np.concatenate(rows), np.cumsum([0, *map(len, rows)]) // 2
    return sp.csr_matrix((pairs[1::2].astype(float), pairs[::2], ends)), np.loadtxt(labels)


def _scikit_learn(counts: Any, labels: np.ndarray, iterations: int = EM_ITERATIONS, inner_steps: int = 100) -> Trained:
    from sklearn.decomposition import LatentDirichletAllocation

    priors = {"doc_topic_prior": ALPHA, "topic_word_prior": SMOOTHING}
    work = {"max_iter": iterations, "max_doc_update_iter": inner_steps}
    lda = LatentDirichletAllocation(TOPICS, n_jobs=CORES, random_state=0, **priors, **work).fit(counts)
    return Trained(lda.components_, lda.transform, f"{iterations} iterations of up to {inner_steps} steps")


def _gensim(counts: Any, labels: np.ndarray, passes: int = 10) -> Trained:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaMulticore

    def bags(matrix: Any) -> list[Any]:
        return list(Sparse2Corpus(matrix, documents_columns=False))

    words = {word: str(word) for word in range(counts.shape[1])}
    options = {"chunksize": min(2_000, counts.shape[0] // (2 * CORES)), "alpha": [ALPHA] * TOPICS, "eta": SMOOTHING}
    lda = LdaMulticore(bags(counts), TOPICS, words, CORES, passes=passes, eval_every=None, random_state=0, **options)
    return Trained(lda.get_topics(), lambda matrix: lda.inference(bags(matrix))[0], f"{passes} passes")


def _tomotopy(kind: str) -> Callable[..., Trained]:
    def train(counts: Any, labels: np.ndarray, sweeps: int = SWEEPS) -> Trained:
        import tomotopy

        names, classes = np.arange(counts.shape[1]).astype(str).astype(object), np.unique(labels)

        def tokens(matrix: Any) -> list[list[str]]:
            return [np.repeat(names[row.indices], row.data.astype(int)).tolist() for row in matrix]

        options: Any = {
            "LDAModel": {"alpha": ALPHA},
            "SLDAModel": {"alpha": ALPHA, "vars": "b" * len(classes)},
        }
        model = getattr(tomotopy, kind)(k=TOPICS, eta=SMOOTHING, seed=0, **options[kind])
        for words, label in zip(tokens(counts), labels, strict=True):
            model.add_doc(words, *([(classes == label).astype(float).tolist()] if kind == "SLDAModel" else []))
        deadline, step = time.perf_counter() + SECONDS_ALLOWED, sweeps if kind == "LDAModel" else 5
        while model.global_step < sweeps and time.perf_counter() < deadline:
            model.train(step, workers=CORES)
        topics = np.zeros((TOPICS, counts.shape[1]))
        topics[:, [int(word) for word in model.used_vocabs]] = [model.get_topic_word_dist(k) for k in range(TOPICS)]

        def transform(matrix: Any) -> np.ndarray:
            documents = [model.make_doc(words) for words in tokens(matrix)]
            return np.array(model.infer(documents, iterations=30, workers=CORES)[0])

        work = f"{model.global_step} sweeps"
        return Trained(topics, transform, work, lambda: np.array([doc.get_topic_dist() for doc in model.docs]))

    return train


def _numpyro(counts: Any, labels: np.ndarray) -> Trained:
    """LDA as one would write it directly: z summed out, point estimates of β, and Adam."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import SVI, Trace_ELBO

    first = np.random.default_rng(0).dirichlet(np.full(counts.shape[1], 10.0), TOPICS)

    def model(size: int, rows: Any, words: Any, values: Any, topics: Any) -> None:
        topics = numpyro.param("topics", first, constraint=dist.constraints.simplex) if topics is None else topics
        with numpyro.plate("documents", size):
            mix = numpyro.sample("mix", dist.Dirichlet(jnp.full(TOPICS, ALPHA)))
        likelihood = jnp.log(jnp.einsum("ek,ek->e", mix[rows], topics.T[words]) + 1e-30)
        numpyro.factor("words", values @ likelihood + SMOOTHING * jnp.log(topics).sum())

    def guide(size: int, *_: Any) -> None:
        gamma = numpyro.param("gamma", jnp.ones((size, TOPICS)), constraint=dist.constraints.positive)
        with numpyro.plate("documents", size):
            numpyro.sample("mix", dist.Dirichlet(gamma))

    def descend(matrix: Any, topics: Any, seconds: float) -> tuple[Any, int]:
        entries, svi = matrix.tocoo(), SVI(model, guide, numpyro.optim.Adam(0.2), Trace_ELBO())
        arguments = matrix.shape[0], entries.row, entries.col, entries.data, topics
        update = jax.jit(svi.update, static_argnums=1)
        state, steps, deadline = svi.init(jax.random.key(0), *arguments), 0, time.perf_counter() + seconds
        while steps < 1_000 and time.perf_counter() < deadline:
            state, steps = jax.block_until_ready(update(state, *arguments))[0], steps + 1
        return jax.device_get(svi.get_params(state)), steps

    params, steps = descend(counts, None, SECONDS_ALLOWED)
    return Trained(
        params["topics"],
        lambda matrix: descend(matrix, params["topics"], SECONDS_ALLOWED / 10)[0]["gamma"],
        f"{steps} steps",
        lambda: params["gamma"],
    )


PEERS: dict[str, Callable[..., Trained]] = {
    "scikit-learn LDA": _scikit_learn,
    "gensim LDA": _gensim,
    "tomotopy LDA": _tomotopy("LDAModel"),
    "tomotopy SLDA": _tomotopy("SLDAModel"),
    "NumPyro SVI LDA": _numpyro,
}
# From the cheapest up. A peer's fastest setting is the first whose cross-validated accuracy is within `_AS_GOOD`.
QUICKER: dict[str, list[tuple[int, ...]]] = {
    "scikit-learn LDA": [(5, 10), (10, 10), (20, 10), (10, 100)],
    "gensim LDA": [(1,), (3,), (6,)],
    "tomotopy LDA": [(25,), (50,), (100,)],
}
_AS_GOOD = 0.01
OURS, SVM = "mmjax MMLDA", "TF-IDF + LinearSVC"


def scored_rows(size: int) -> np.ndarray:
    """The slow peers would take minutes over a whole test set, so all are scored on the same sample."""
    return np.sort(np.random.default_rng(0).permutation(size)[:TEST_DOCUMENTS])


def _with_classifier(trained: Trained, counts: Any, labels: np.ndarray) -> Any:
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import LinearSVC

    known = trained.training_mixes() if trained.training_mixes else trained.transform(counts)
    return GridSearchCV(LinearSVC(), {"C": [0.3, 3.0]}, cv=3, n_jobs=1).fit(_rooted(known), labels)


def _rooted(mixes: np.ndarray) -> np.ndarray:
    return np.sqrt(mixes / mixes.sum(1, keepdims=True))


def _sample(data: Path, data_set: str, width: int) -> tuple[Any, np.ndarray]:
    test, truth = load(data, data_set, "test")
    test.resize(test.shape[0], width)
    return test[scored_rows(len(truth))], truth[scored_rows(len(truth))]


def _run_peer(name: str, data: Path, data_set: str, out: Path) -> dict[str, Any]:
    counts, labels = load(data, data_set, "train")
    trained, seconds = timed(lambda: PEERS[name](counts, labels))
    result = {"work": trained.work, "fit": seconds, "first": seconds, "memory": peak_megabytes()}
    np.save(out.with_suffix(".npy"), trained.topics / trained.topics.sum(1, keepdims=True))
    test, truth = _sample(data, data_set, counts.shape[1])
    new, predicting = timed(lambda: trained.transform(test))
    svm = _with_classifier(trained, counts, labels)
    result |= {"throughput": len(truth) / predicting, "accuracy": svm.score(_rooted(new), truth)}
    for setting in QUICKER.get(name, ()):
        quick, seconds = timed(functools.partial(PEERS[name], counts, labels, *setting))
        loss = svm.best_score_ - _with_classifier(quick, counts, labels).best_score_
        if loss <= _AS_GOOD and seconds < result["fit"]:
            return result | {"fastest": [quick.work, seconds]}
    return result | {"fastest": [result["work"], result["fit"]]}


def _run_classifier(name: str, data: Path, data_set: str) -> dict[str, Any]:
    """Both start from the same SciPy matrix, and end with a classifier."""
    counts, labels = load(data, data_set, "train")
    counts.indices, counts.indptr = counts.indices.astype(np.int32), counts.indptr.astype(np.int32)
    if name == OURS:
        import mmjax

        start(compilation_cache=False)
        fitted, first, seconds = warm_time(
            lambda: mmjax.fit(mmjax.MMLDA(TOPICS), mmjax.Corpus.from_counts(counts, labels)), _REPEATS
        )
        steps = int(fitted.chosen["inner_steps"])
        work = f"{len(fitted.history.bound)} iterations of up to {steps} steps"
    else:
        from sklearn.feature_extraction.text import TfidfTransformer
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        pipeline, work = make_pipeline(TfidfTransformer(sublinear_tf=True), LinearSVC()), "C = 1"
        fitted, first, seconds = warm_time(lambda: pipeline.fit(counts, labels), _REPEATS)
    result = {"work": work, "fit": seconds, "first": first, "memory": peak_megabytes()}
    test, truth = _sample(data, data_set, counts.shape[1])
    predicted, _, seconds = warm_time(lambda: fitted.predict(test))
    return result | {"throughput": len(truth) / seconds, "accuracy": float(np.mean(predicted == truth))}


if __name__ == "__main__":
    name, data, data_set, out = sys.argv[1:]
    given = name, Path(data), data_set
    Path(out).write_text(json.dumps(_run_peer(*given, Path(out)) if name in PEERS else _run_classifier(*given)))
