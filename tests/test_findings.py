"""Effects, the structural topic model, shares, and the columns that go with documents."""

import csv
import dataclasses
import io
import json
import pickle
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpyro import handlers
from scipy import optimize, special, stats

import mmjax
from mmjax import Corpus, InputError, MmjaxWarning
from mmjax._findings.shares import share_draws
from mmjax._training.resolve import resolve
from mmjax.inference._updates.normal import best_regression, regression_statistics
from mmjax.models import CovariateNormal
from tests import made

SIZE, PLANTED = 300, np.array([[1.5, 0, 0], [0, 1.0, 0]])
TOPICS = np.eye(3).repeat(10, 1) * 0.097 + 0.001


def sampled(seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({"author": generator.integers(0, 12, SIZE), "year": generator.uniform(1990, 2020, SIZE)})
    frame["party"] = np.where(frame.author % 2, "Whig", "Tory")
    logits = np.c_[frame.party == "Whig", (frame.year - 2005) / 15] @ PLANTED + generator.normal(0, 0.7, (SIZE, 3))
    return generator.multinomial(60, special.softmax(logits, 1) @ TOPICS), frame, special.softmax(logits, 1)


COUNTS, FRAME, MIXES = sampled()
CORPUS = Corpus.from_counts(COUNTS)


def order_of(fitted):
    return optimize.linear_sum_assignment(-TOPICS @ fitted.topic_word.T)[1]


@pytest.fixture(scope="module")
def lda():
    return mmjax.fit(mmjax.LDA(3, weighting="none"), CORPUS)


@pytest.fixture(scope="module")
def stm():
    return mmjax.fit(mmjax.STM(3), CORPUS.with_covariates(FRAME[["party", "year"]]))


@pytest.fixture(scope="module")
def classifier():
    return mmjax.fit(mmjax.MMLDA(made.TOPICS), Corpus.from_counts(COUNTS, FRAME.party))


@pytest.mark.parametrize("cluster", [None, "author"])
def test_errors_are_the_jackknifes_and_the_guides(lda, cluster):
    weights = np.random.default_rng(0).uniform(0.5, 2, SIZE)
    found = lda.effects(CORPUS, "party + year", columns=FRAME.assign(w=weights), cluster=cluster, weights="w")
    assert found.terms == ("Intercept", "party[T.Whig]", "year")
    design, mixes = np.c_[np.ones(SIZE), FRAME.party == "Whig", FRAME.year], np.float64(lda.transform(CORPUS))

    def solver(kept):
        return np.linalg.pinv(design * np.sqrt(weights * kept)[:, None]) * np.sqrt(weights * kept)

    whole, groups = solver(1), FRAME.author.to_numpy() if cluster else np.arange(SIZE)
    np.testing.assert_allclose(found.estimate, (whole @ mixes).T, 1e-4)
    moves = np.stack([(solver(groups != group) - whole) @ mixes for group in np.unique(groups)])
    of_guides = whole**2 @ np.stack(
        [stats.dirichlet.var(np.float64(row)) for row in lda.variational_params(CORPUS)["gamma"]]
    )
    jackknife = (moves**2).sum(0) * (11 / 12 if cluster else 1)
    half = stats.t.ppf(0.975, 11 if cluster else SIZE - 3) * np.sqrt(jackknife + of_guides).T
    np.testing.assert_allclose(found.high - found.estimate, half, 0.015)
    assert (of_guides / jackknife).max() > 0.05


def test_planted_effects_are_found_and_drawn(lda, tmp_path):
    named = lda.with_names({int(order_of(lda)[0]): "tax $ <b>"})
    dated = FRAME.assign(day=pd.to_datetime((FRAME.year - 1970) * 365.2425, unit="D"))
    found, rows = named.effects(CORPUS, "party * bs(day, df=4)", columns=dated), order_of(lda)
    difference = MIXES[FRAME.party == "Whig"].mean(0) - MIXES[FRAME.party == "Tory"].mean(0)
    axis = found.plot("party", rows[:1].tolist()).axes[0]
    assert axis.lines[0].get_xdata() == pytest.approx([100 * difference[0]], abs=5)
    assert "Whig less Tory" in axis.get_xlabel()
    curve = found.plot("day", rows[1:2].tolist()).axes[0].lines[0]
    assert curve.get_ydata()[-1] > curve.get_ydata()[0] + 20
    assert str(curve.get_xdata()[0])[:4] == "1990"
    found.plot("day").savefig(tmp_path / "a.svg")
    assert "tax $ <b>" in {row["name"] for row in found.table}
    merged = lda.merged([0, 1]).effects(CORPUS, "party", columns=pl.from_pandas(FRAME))
    np.testing.assert_allclose(
        merged.estimate[0], lda.effects(CORPUS, "party", columns=FRAME).estimate[:2].sum(0), 1e-4
    )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ party", {}, "left side"),
        ("party +", {}, "cannot be read"),
        ("colour", {}, "columns are"),
        ("party + C(author)", {}, "follow from the others"),
        ("C(author)", {"cluster": "author"}, "one cluster alone"),
        ("party", {"cluster": "nobody"}, "no column 'nobody'"),
        ("party", {"columns": FRAME[:5]}, "5 rows for 300"),
        ("party", {"columns": None}, "has no columns"),
        ("party", {"level": 95}, "level is 95"),
    ],
)
def test_what_cannot_be_regressed_is_refused(lda, formula, options, message):
    with pytest.raises(InputError, match=message):
        lda.effects(CORPUS, formula, **{"columns": FRAME} | options)


def test_a_table_is_never_run_and_its_gaps_are_counted(lda, tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    frame = FRAME.assign(**{code: 1, "the party": FRAME.party.map({"Whig": code, "Tory": "Tory"})})
    frame.loc[:6, "the party"] = None
    with pytest.warns(MmjaxWarning, match="Left out 7 documents"):
        assert lda.effects(CORPUS, "`the party`", columns=frame).documents == SIZE - 7
    assert not (tmp_path / "ran").exists()


def test_an_effect_of_the_label_on_its_training_documents_is_refused(classifier):
    labelled, frame = Corpus.from_counts(COUNTS, FRAME.party), FRAME.assign(whig=FRAME.author % 2)
    for data, formula in ((CORPUS, "party"), (labelled, "year + whig"), (labelled, "C(author)")):
        with pytest.raises(InputError, match="never saw, or fit topics without labels"):
            classifier.effects(data, formula, columns=frame, held_out=True)
    assert classifier.effects(labelled, "year", columns=frame).documents == SIZE
    counts, new = sampled(1)[:2]
    assert classifier.effects(counts, "party", columns=new).documents == SIZE
    passed_on = pickle.loads(pickle.dumps(classifier))
    with pytest.raises(InputError, match="held_out=True"):
        passed_on.effects(counts, "party", columns=new)
    assert passed_on.effects(counts, "party", columns=new, held_out=True).documents == SIZE


def test_the_regression_of_the_prior_is_the_optimum_of_its_program():
    generator, prior = np.random.default_rng(0), CovariateNormal(3, 4.0, 5.0, 1.5)
    covariates, weights = generator.normal(size=(40, 2)), generator.uniform(0, 2, (40, 1))
    nu, tau2 = (
        generator.normal(size=(40, 1, 3)) + (covariates @ PLANTED)[:, None],
        generator.uniform(0.1, 0.5, (40, 1, 3)),
    )
    best = best_regression(prior, regression_statistics({"nu": nu, "tau2": tau2}, weights, covariates))

    def objective(params):
        model = handlers.substitute(prior.model, params | {"logits": nu[:, 0]})
        site = handlers.trace(model).get_trace(np.zeros(40, int), 1, covariates)["logits"]
        spread = tau2[:, 0] @ jax.numpy.linalg.inv(params["covariance"][0]).diagonal()
        factors = handlers.trace(handlers.seed(prior.factors, 0)).get_trace(params).values()
        return weights[:, 0] @ (site["fn"].log_prob(nu[:, 0]) - spread / 2) + sum(
            each["fn"].log_factor for each in factors
        )

    slopes = jax.jit(jax.grad(objective))(best)
    slopes["covariance"] += slopes["covariance"].mT
    assert max(np.abs(each).max() for each in slopes.values()) < 2e-3


def test_an_stm_finds_its_effects_and_keeps_the_coding_of_its_covariates(stm, tmp_path):
    tory, whig, year = stm.params["effects"][:, order_of(stm)]
    design = np.c_[np.ones(SIZE), FRAME.party == "Whig", FRAME.year / (2 * FRAME.year.std())]
    logits = np.log(MIXES) - np.log(MIXES).mean(1, keepdims=True)
    for found, expected in zip((whig - tory, year), np.linalg.lstsq(design, logits)[0][1:], strict=True):
        np.testing.assert_allclose(found - found.mean(), expected, atol=0.25)
    stm.save(tmp_path / "m")
    again, is_whig = mmjax.load(tmp_path / "m"), (FRAME.party == "Whig").to_numpy()
    whole = stm.transform(CORPUS.with_covariates(FRAME[["party", "year"]]))
    whigs = Corpus.from_counts(COUNTS[is_whig], covariates=FRAME[is_whig][["year", "party"]])
    np.testing.assert_allclose(again.transform(whigs), whole[is_whig], atol=1e-3)
    with pytest.warns(MmjaxWarning, match=r"never saw party\[Green\]"):
        again.transform(CORPUS.with_covariates(FRAME[["party", "year"]].assign(party="Green")))
    drawn = stm.sample(SIZE, 60, covariates=FRAME[["party", "year"]]).counts.toarray()
    np.testing.assert_allclose(*(each[is_whig, :10].sum(1).mean() for each in (drawn, COUNTS)), 0.1)
    with pytest.raises(InputError, match="covariate-columns"):
        mmjax.fit(mmjax.STM(3), CORPUS)


def test_a_learned_prior_starves_no_topic_of_sparse_words():
    corpus = Corpus.from_counts(made.sparse_counts()[0])
    smoothings = [resolve(model, corpus).chosen["smoothing"] for model in (mmjax.CTM(3), mmjax.LDA(3))]
    assert 10 * smoothings[0] < smoothings[1]


def test_the_draws_of_shares_are_the_exact_posteriors():
    confusion, counts = np.array([[80.0, 20], [10, 40]]), np.array([130, 70])
    generator = np.random.default_rng(0)
    draws = share_draws(confusion, counts, generator)[:, 0]
    # Rejection sampling from the same prior.
    rows, size = confusion + 6 * np.array([[121, 31], [31, 121]]) / 152, 400_000
    first = generator.binomial(200, generator.beta(1 + 2 * 101 / 152, 1 + 2 * 51 / 152, size))
    said = generator.binomial(first, generator.beta(*rows[0], size)) + generator.binomial(
        200 - first, generator.beta(*rows[1], size)
    )
    exact = first[said == 130] / 200
    np.testing.assert_allclose(*(np.quantile(each, [0.05, 0.5, 0.95]) for each in (draws, exact)), atol=0.015)


def joined(seeds):
    counts, frames, _ = zip(*map(sampled, seeds), strict=True)
    return np.vstack(counts), pd.concat(frames)


def test_shares_are_corrected_and_wider_from_few_labels():
    (known, about), (counts, frame) = joined(range(5, 9)), joined(range(1, 5))
    classifier = mmjax.fit(mmjax.MMLDA(made.TOPICS), labelled := Corpus.from_counts(known, about.party))
    kept = ((frame.party == "Whig") | (np.arange(len(frame)) % 10 == 0)).to_numpy()
    truth, found = np.mean(frame.party[kept] == "Whig"), classifier.shares(counts[kept], training=labelled, level=0.99)
    assert found.low[1] < truth < found.high[1]
    assert abs(found.estimate[1] - truth) < abs(found.counted[1] - truth) / 2
    assert found.estimate.sum() == pytest.approx(1)
    few = mmjax.fit(mmjax.MMLDA(made.TOPICS), Corpus.from_counts(COUNTS, FRAME.party.where(FRAME.index < 16)))
    assert few._result.confusion.sum() == pytest.approx(16)
    wide, narrow = (each.shares(counts) for each in (few, classifier))
    assert (wide.high - wide.low)[1] > 1.5 * (narrow.high - narrow.low)[1]
    grouped = classifier.shares(counts, by="party", columns=frame)
    assert grouped.groups == ("Tory", "Whig")
    assert (grouped.estimate.diagonal() > grouped.counted.diagonal()).all()
    with pytest.raises(InputError, match="training="):
        dataclasses.replace(classifier, _result=dataclasses.replace(classifier._result, confusion=None)).shares(counts)


def test_a_class_of_one_training_document_still_gets_its_share():
    """No fold can hold that document out, so its class's mistakes are the prior's."""
    parties = FRAME.party.where(FRAME.index > 0, "Green")
    classifier = mmjax.fit(mmjax.MMLDA(made.TOPICS, calibrate=False), labelled := Corpus.from_counts(COUNTS, parties))
    found = classifier.shares(COUNTS, training=labelled)
    assert found.classes == ("Green", "Tory", "Whig")
    assert found.estimate.sum() == pytest.approx(1)
    assert found.estimate[0] < 0.1


def test_what_is_kept_for_each_class_follows_the_order_of_the_classes():
    """The loop numbers classes as they appear."""
    matrix, labels = made.counts(180)
    rows = np.r_[np.flatnonzero(labels == 2), np.flatnonzero(labels == 0)[:10], np.flatnonzero(labels == 1)[:20]]
    result = mmjax.fit(mmjax.MMLDA(made.TOPICS), Corpus.from_counts(matrix[rows], labels[rows]))._result
    np.testing.assert_allclose(result.class_shares, np.array([10, 20, 60]) / 90, 1e-5)
    np.testing.assert_allclose(result.confusion.diagonal(), np.array([10, 20, 60]) / 4, atol=3.5)


def table(output):
    return list(csv.DictReader(io.StringIO(output.stdout)))


def test_the_commands_on_a_table(cli):
    words = np.array([f"{theme}{letter}" for theme in ("tax", "war", "art") for letter in "abcdefghij"])
    frame = FRAME.assign(text=[" ".join(words.repeat(row)) for row in COUNTS], label=FRAME.party, note="=1+1 <i>")
    frame["day"] = pd.to_datetime((FRAME.year - 1970) * 365.2425, unit="D").dt.strftime("%Y-%m-%d")
    frame.assign(sent=np.where(FRAME.index < 100, "2024-01-05", "2024-02-11")).to_csv("t.csv", index=False)
    options = "--topics", 3, "--ngrams", 1, "--stem-length", 0
    cli("fit", "t.csv", "--model", "stm", "--covariate-columns", "party,day", *options, "--out", "m")
    assert mmjax.load("m").params["effects"].shape == (3, 3)
    rows = table(cli("effects", "m", "t.csv", "party + day", "--cluster", "author", "--plot", "day", "d.pdf"))
    (tax,) = (row for row in rows if row["name"].startswith("tax") and row["term"] == "party[T.Whig]")
    assert 0.2 < float(tax["low"]) < float(tax["high"]) < 0.45
    assert Path("d.pdf").read_bytes().startswith(b"%PDF")
    frame[frame.party == "Whig"].to_csv("whigs.csv", sep=";", decimal=",", index=False)
    mixes = table(cli("transform", "m", "whigs.csv", "--keep-columns", "author,note"))
    assert list(mixes[0])[:4] == ["input", "author", "note", "topic_0"]
    assert [(row["author"], row["note"]) for row in mixes] == [
        (str(each), "'=1+1 <i>") for each in frame.author if each % 2
    ]
    topics = json.loads(cli("topics", "m", "--data", "t.csv", "--keep-columns", "party", "--json").stdout)
    assert [row["typical"][0][:13] for row in topics if row["words"][0].startswith("tax")] == ["[party: Whig]"]
    cli("report", "m", "t.csv", "--keep-columns", "note", "--out", "r.html")
    assert "[note: =1+1 &lt;i&gt;]" in Path("r.html").read_text()
    assert "no column 'colour'" in cli("predict", "m", "t.csv", "--keep-columns", "colour", code=2).stderr

    cli("fit", "t.csv", *options, "--out", "c")
    assert "by construction" in cli("effects", "c", "t.csv", "party", code=2).stderr
    assert [row["input_label"] for row in table(cli("predict", "c", "t.csv", "--keep-columns", "label"))] == list(
        frame.party
    )
    months = table(cli("shares", "c", "t.csv", "--by", "sent", "--training", "t.csv"))
    assert [(row["group"], row["documents"]) for row in months[::2]] == [("2024-01", "100"), ("2024-02", "200")]


def test_the_commands_on_counts_beside_a_table(cli, stm):
    Path("c.ldac").write_text(made.ldac(COUNTS))
    FRAME.to_csv("about.csv", index=False)
    data = "c.ldac", "--columns", "about.csv"
    cli("fit", *data, "--covariate-columns", "party,year", "--topics", 3, "--out", "m")
    expected = stm.effects(CORPUS.with_covariates(FRAME[["party", "year"]]), "party", columns=FRAME).estimate
    found = [float(row["estimate"]) for row in table(cli("effects", "m", *data, "party"))]
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-3)
    assert [row["party"] for row in table(cli("predict", "m", *data, "--keep-columns", "party"))] == list(FRAME.party)
    assert "--columns" in cli("predict", "m", "c.ldac", code=2).stderr
    cli("effects", "m", *data, "party", "--out", "about.csv", code=2)
    # As for a table of texts, a column that was chosen by position is known by its name afterwards.
    by_position = mmjax.read("c.ldac", columns="about.csv", covariate_columns=list(FRAME).index("party") + 1)
    assert by_position._columns.covariates == ("party",)


@pytest.mark.parametrize("day", ["2024-07-02", "2024/7/2", "2024-07-02 00:30:00", "2024-07-02T02:00:00+02:00"])
def test_a_date_counts_in_years_and_an_accent_is_one_category(write, day):
    path = write("t.csv", f"text,day,party\nab,{day},Verd\u00e9\nab,2020-01-01,Verde\u0301\n")
    covariates = mmjax.read(path, covariate_columns="day,party").covariates
    np.testing.assert_allclose(covariates, [[2024.5, 1], [2020, 1]], atol=3e-3)


@pytest.mark.parametrize("day", ["01/02/2024", "1.2.24", "1 Feb 2024", "February 1, 2024", "2024-02-30"])
def test_other_dates_are_not_taken_for_categories(write, lda, classifier, day):
    with pytest.raises(InputError, match=r"line 2: .* year first"):
        mmjax.read(write("t.csv", f'text,day\nab,"{day}"\nab,"{day}"\n'), covariate_columns="day")
    with pytest.raises(InputError, match="year first"):
        lda.effects(CORPUS, "day", columns=FRAME.assign(day=day))
    with pytest.raises(InputError, match="year first"):
        classifier.shares(CORPUS, by=[day] * SIZE)
