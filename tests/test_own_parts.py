"""The NumPyro program drives the fit: whatever a part says takes effect everywhere, or is refused by name."""

import itertools

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.distributions import constraints
from numpyro.infer import Trace_ELBO
from scipy import optimize, special

import mmjax
from mmjax import InputError, MmjaxWarning
from mmjax import models as m
from mmjax._training.resolve import resolve
from mmjax.inference import CoordinateAscent
from mmjax.inference._reading.reading import read_program
from mmjax.models._linalg import cholesky, invert_lower
from tests import made, parts

K = made.TOPICS
pytestmark = pytest.mark.filterwarnings("ignore:No part of")


def with_covariates(size=90, seed=0):
    corpus = made.corpus(size, seed)
    return corpus.with_covariates(np.eye(made.CLASSES)[corpus.labels])


TRAIN, TEST = with_covariates(), with_covariates(seed=1)


def classifier(prior=None, emission=None, head=None):
    return mmjax.TopicModel(prior or m.Dirichlet(K), emission, [head or m.MulticlassHinge()])


CHANGED = {
    "concentration": (classifier(parts.Lopsided(K)), "dirichlet", "closed"),
    "covariates": (classifier(parts.Regression(K)), "dirichlet", "closed"),
    "mean": (classifier(parts.Structural(K)), "normal", "closed"),
    "link": (classifier(parts.Sharpened(K)), "other", "closed"),
    "guide": (classifier(parts.Amortised(K)), "other", "closed"),
    "topics": (classifier(emission=parts.Embedded()), "dirichlet", "closed"),
    "model": (classifier(emission=parts.Background()), "dirichlet", "table"),
    "log_likelihood": (classifier(emission=parts.BackgroundLikelihood()), "dirichlet", "table"),
    "counts": (classifier(emission=parts.Saturating()), "dirichlet", "density"),
    "marginal": (classifier(m.LogisticNormal(K), parts.Annealed()), "other", "closed"),
    "head": (classifier(head=parts.Biased()), "dirichlet", "closed"),
}


@pytest.fixture(scope="module")
def own_fit():
    fits = {}
    return lambda name: fits.get(name) or fits.setdefault(name, mmjax.fit(CHANGED[name][0], TRAIN, iterations=12))


@pytest.mark.parametrize("name", CHANGED)
def test_a_changed_program_changes_the_fit_and_survives_storage(name, own_fit, tmp_path):
    (model, mix, tokens), fitted = CHANGED[name], own_fit(name)
    assert (fitted._result.recipe.mix, fitted._result.recipe.view().likelihood) == (mix, tokens)
    is_normal = isinstance(model.prior, m.LogisticNormal | parts.Structural)
    plain = mmjax.fit(
        classifier(m.LogisticNormal(K) if is_normal else None),
        TRAIN,
        method="svi" if mix == "other" else None,
        iterations=12,
    )
    assert np.abs(fitted.topic_word - plain.topic_word).max() > 5e-3
    assert np.abs(fitted.decision_function(TEST) - plain.decision_function(TEST)).max() > 0.1
    assert fitted.score(TEST) > 0.7
    fitted.save(tmp_path / "own")
    np.testing.assert_array_equal(mmjax.load(tmp_path / "own", model).transform(TEST), fitted.transform(TEST))


@pytest.mark.parametrize("name", ["model", "log_likelihood", "counts", "concentration"])
def test_prediction_infers_under_the_program_that_was_trained(name, own_fit):
    fitted, counts = own_fit(name), TEST.counts.toarray()
    beta, alpha = np.float64(fitted.params["beta_0"]), np.full(K, float(fitted.model.prior.alpha))
    log_likelihood = {
        "counts": np.log(beta.T) / np.sqrt(counts.clip(1))[..., None],
        "concentration": np.log(beta.T),
    }.get(name, np.log(beta.T / 2 + 0.5 / made.WORDS))
    alpha *= 3.0 ** np.arange(K) / 9 if name == "concentration" else 1
    gamma = alpha + np.full((90, 1), 40 / K)
    for _ in range(30):
        gamma = alpha + np.einsum(
            "dw,dwk->dk", counts, special.softmax(special.digamma(gamma)[:, None] + log_likelihood, -1)
        )
    assert np.abs(fitted.variational_params(TEST)["gamma"] - gamma).mean() < 0.04


def test_a_likelihood_gives_one_model_however_it_is_written(own_fit):
    np.testing.assert_allclose(own_fit("model").topic_word, own_fit("log_likelihood").topic_word, atol=2e-3)
    fitted = own_fit("model")
    np.testing.assert_allclose(fitted.topic_word, fitted.params["beta_0"] / 2 + 0.5 / made.WORDS, rtol=1e-4)
    drawn = fitted.sample(200, 100).counts.sum(0) / 20_000
    np.testing.assert_allclose(drawn, fitted.topic_word.mean(0), atol=0.01)


def test_a_changed_region_emission_is_trained_and_predicted_with():
    model = mmjax.TopicModel(m.LogisticNormal(4, per_category=True), parts.PatchesAlone(), [m.SceneLikelihood()])
    fitted, test = mmjax.fit(model, made.regions(with_objects=True), iterations=6), made.regions(seed=1)
    assert fitted.score(test) > 0.7
    blind = eqx.tree_at(lambda c: c._data.blocks.counts, test, replace_fn=lambda c: c * (np.arange(24) >= 12))
    np.testing.assert_allclose(fitted.decision_function(blind), fitted.decision_function(test), atol=1e-4)


class Gaussian(m.Emission):
    """Each word is a point in the plane, and a topic is a normal distribution there."""

    points: jax.Array

    def topics(self, num_topics, segments):
        return numpyro.param("topics", jnp.zeros((num_topics, 2)))

    def model(self, topics, z, tokens):
        noise = numpyro.param("noise", 1.0, constraint=constraints.positive)
        numpyro.sample("point", dist.Normal(topics[z], noise).to_event(1), obs=self.points[tokens.observed])


def test_a_gaussian_emission_recovers_planted_topics():
    generator, planted = np.random.default_rng(0), np.array([[2.0, 0], [-1, 2], [-1, -2]])
    z = np.concatenate([generator.choice(3, 20, p=mix) for mix in generator.dirichlet([0.3] * 3, 100)])
    points = planted[z] + 0.5 * generator.normal(size=(2000, 2))
    counts = np.repeat(np.eye(100), 20, 1)
    fitted = mmjax.fit(
        mmjax.TopicModel(m.Dirichlet(3), Gaussian(points)), counts, method=mmjax.inference.CoordinateAscent(200, 0.0)
    )
    distances = np.linalg.norm(planted[:, None] - fitted.params["topics"], axis=-1)
    order = optimize.linear_sum_assignment(distances)[1]
    assert distances[range(3), order].max() < 0.1
    assert fitted.params["noise"] == pytest.approx(0.5, abs=0.04)
    assert np.abs(fitted.transform(counts)[:, order] - counts @ np.eye(3)[z] / 20).mean() < 0.01


def test_embedded_topics_have_the_rank_of_their_space():
    fitted = mmjax.fit(classifier(m.Dirichlet(12), parts.Embedded()).replace(dimensions=4), TRAIN, iterations=12)
    values = np.linalg.svd(np.log(np.float64(fitted.topic_word)), compute_uv=False)
    assert values[5] < 1e-5 * values[0] < values[3] / 100


def test_topics_that_stay_identical_get_a_warning():
    with pytest.warns(MmjaxWarning, match="identical. Start 'places', 'rho'"):
        mmjax.fit(mmjax.TopicModel(m.Dirichlet(K), parts.Embedded()).replace(start=0.0), TRAIN, iterations=2)


@pytest.mark.parametrize("prior", [parts.Regression(K), parts.Structural(K)], ids=["dirichlet", "normal"])
def test_optax_ends_at_a_peak_of_numpyros_elbo(prior):
    method = CoordinateAscent(iterations=150, tolerance=0.0, learning_rate=0.02)
    fitted = mmjax.fit(mmjax.TopicModel(prior), TRAIN, method=method)
    model, guide = mmjax.programs(fitted, TRAIN)
    shared = {name: value for name, value in fitted.params.items() if name != "beta_0"}

    @jax.jit
    def elbo(values):
        return -Trace_ELBO(400).loss(jax.random.key(0), values, model, guide)

    value = elbo(shared)
    for name, factor in itertools.product(shared, (0.8, 1.25)):
        assert elbo(shared | {name: factor * shared[name]}) < value, name
    # Summing the tokens' topics out can only raise the bound.
    assert 0 < value / 3600 - fitted.history.bound[-1] < 0.12


def test_a_factor_on_parameters_counts_once_on_any_number_of_devices():
    model, corpus = mmjax.TopicModel(parts.Regression(K, ridge=20.0)), with_covariates(600)
    one, four = (mmjax.fit(model, corpus, iterations=12, devices=devices) for devices in (None, jax.devices()))
    np.testing.assert_allclose(four.params["effects"], one.params["effects"], atol=5e-3)
    free = mmjax.fit(model.replace(ridge=0.0), corpus, iterations=12)
    assert np.abs(free.params["effects"]).mean() > 1.1 * np.abs(one.params["effects"]).mean()


def test_covariates_reach_prediction_and_sampling(own_fit):
    fitted = own_fit("covariates")
    assert np.abs(fitted.transform(TEST.with_covariates(TEST.covariates[::-1])) - fitted.transform(TEST)).max() > 0.05
    for work in (lambda: fitted.predict(made.corpus()), lambda: fitted.sample(3)):
        with pytest.raises(InputError, match="reads 3 covariates, and the data has none"):
            work()
    drawn = fitted.sample(90, 40, covariates=TEST.covariates)
    assert (fitted.predict(drawn.with_covariates(0 * TEST.covariates)) == TEST.labels).mean() > 0.55


def test_an_amortised_guide_predicts_with_its_trained_parameters(own_fit):
    fitted = own_fit("guide")
    weights, bias = fitted.params["encoder"]
    found = fitted.variational_params(TEST)
    np.testing.assert_allclose(found["logits/loc"], np.sqrt(TEST.counts.toarray()) @ weights + bias, atol=1e-4)
    np.testing.assert_allclose(found["logits/scale"], np.full((90, K), 0.3), rtol=1e-6)
    assert np.abs(bias).max() > 0.01


def test_variational_params_have_the_guides_own_names_and_form(own_fit):
    found = own_fit("mean").variational_params(TEST)
    assert {name: value.shape for name, value in found.items()} == {"place": (90, K), "deviation": (90, K)}
    spread, mix = own_fit("mean").params["spread"], special.softmax(found["place"] + found["deviation"] ** 2 / 2, -1)
    np.testing.assert_allclose(found["deviation"], (spread**-2.0 + 40 * mix) ** -0.5, rtol=0.03)


@pytest.mark.parametrize("name", ["covariates", "topics", "guide"])
def test_own_parts_stream(name):
    batches = [with_covariates(seed=seed) for seed in range(2, 5)]
    streamed = mmjax.fit_stream(CHANGED[name][0], batches, batch_size=90, epochs=2)
    assert streamed.score(TEST) > (0.93 if name == "covariates" else 0.72)


@pytest.mark.parametrize("vectorise", [False, True])
def test_own_hyperparameters_are_swept_and_may_be_negative(vectorise):
    model, grid = mmjax.TopicModel(parts.Regression(K)), {"ridge": [-0.01, 1e4]}
    swept = mmjax.sweep(model, TRAIN, grid, validation=TEST, iterations=12, vectorise=vectorise, refit=False)
    assert swept.scores[0, 0] > swept.scores[1, 0] + 0.005
    with pytest.raises(InputError, match="alpha is -1"):
        model.replace(alpha=-1)


def test_the_derivatives_of_the_matrix_factors_are_those_of_jax():
    roots = np.float32(np.random.default_rng(0).normal(size=(2, 4, 4)))

    def through(factor, invert):
        return jax.grad(lambda r: (jnp.sin(invert(factor(r @ r.mT + jnp.eye(4)))) * roots).sum())(roots)

    np.testing.assert_allclose(through(cholesky, invert_lower), through(jnp.linalg.cholesky, jnp.linalg.inv), atol=1e-4)


def part(base, **methods):
    return type("Own", (base,), methods)


def mix(self, *_):
    return numpyro.sample("mix", dist.Dirichlet(jnp.ones(self.num_topics)))


def global_scale(self, category, num_categories):
    return numpyro.sample("mix", dist.Dirichlet(numpyro.sample("scale", dist.Gamma(1, 1)) * jnp.ones(self.num_topics)))


def guide_with_global(self, num_documents):
    numpyro.sample("scale", dist.LogNormal(numpyro.param("centre", 0.0), 0.1))
    m.Dirichlet.guide(self, num_documents)


def standardised(self, category, num_categories, covariates):
    return numpyro.sample("mix", dist.Dirichlet(jnp.exp(covariates - covariates.mean(0))[:, :1] * jnp.ones(K)))


def own_alphas(self, category, num_categories):
    return numpyro.sample("mix", dist.Dirichlet(numpyro.param("alphas", jnp.ones((len(category), K)))))


def latent_topics(self, num_topics, segments):
    return numpyro.sample("beta", dist.Dirichlet(jnp.ones((num_topics, segments[0]))).to_event(1))


def by_company(self, topics, z, tokens):
    numpyro.factor("words", jnp.log(topics)[z, tokens.observed] / tokens.counts.sum(-1, keepdims=True))


class Sized(m.Words):
    size: int

    def __init__(self):
        super().__init__()
        self.size = 3

    def topics(self, num_topics, segments):
        return jax.nn.softmax(
            numpyro.param("a", jnp.ones((num_topics, self.size))) @ jnp.ones((self.size, segments[0]))
        )


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        (part(m.Dirichlet, model=global_scale)(K), "samples 'scale'.*numpyro.param"),
        (part(m.Dirichlet, model=global_scale, guide=guide_with_global)(K), "'scale' of Own is global"),
        (part(m.LogisticNormal, model=mix)(K), "samples 'mix', but its guide has only 'logits'.*same name"),
        (part(m.Dirichlet, model=lambda self, c, n: jnp.ones((len(c), K)) / K)(K), "guide samples 'mix'"),
        (part(m.Dirichlet, model=lambda self, *_: mix(self)[0])(K), "Return documents × topics"),
        (part(m.Dirichlet, model=standardised)(K), "'mix' depends on the other documents"),
        (part(m.Dirichlet, model=own_alphas)(K), "'alphas' of Own.model grows with the documents"),
        (part(m.Dirichlet, model=lambda self, c, n, counts: mix(self))(K), "Read them in the guide"),
        (part(m.Dirichlet, factors=lambda self, _: numpyro.param("lost", 1.0))(K), "'lost', which no document sees"),
        (part(m.Words, topics=latent_topics)(), "samples 'beta', a global latent site"),
        (part(m.Words, model=lambda *_: None)(), "observes nothing"),
        (part(m.Words, model=lambda *_: numpyro.sample("u", dist.Normal()))(), "samples 'u', which has no guide"),
        (part(m.Words, model=lambda self, t, *_: numpyro.factor("all", t.sum()))(), "'all'.*for each token"),
        (part(m.Words, model=by_company)(), "'words' depends on the other tokens"),
        (part(parts.Background, log_likelihood=lambda self, t, x: jnp.log(t).T[x.observed])(), "Delete it"),
        (part(m.Dirichlet, model=lambda self, *_: 2 * mix(self))(K), "no distributions over the topics"),
        (Sized(), r"emission.size is traced.*static=True"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_site_and_the_remedy(own, reason):
    with pytest.raises(InputError, match=reason):
        mmjax.fit(classifier(own) if isinstance(own, m.Prior) else classifier(emission=own), TRAIN)


def test_a_subclass_that_changes_nothing_keeps_every_closed_form():
    same = mmjax.TopicModel(part(m.LogisticNormal)(K), part(m.Words)())
    assert resolve(same, TRAIN).program.recipe == resolve(mmjax.CTM(K), TRAIN).program.recipe


def test_a_prior_that_reads_covariates_needs_them():
    with pytest.raises(InputError, match="Regression reads covariates"):
        mmjax.fit(CHANGED["covariates"][0], made.corpus())


@pytest.mark.parametrize(
    ("name", "given", "reason"),
    [
        ("topics", CHANGED["topics"][0].replace(dimensions=3), r"'places' has the shape \(6, 3\), and the file has"),
        ("topics", CHANGED["topics"][0].replace(start=0.5), "stored with start=0.1"),
        ("topics", classifier(), "site 'beta_0'"),
        ("topics", CHANGED["topics"][0].replace(heads=()), "site 'head_0/weights'"),
        ("concentration", classifier(parts.Lopsided(4)), "site 'beta_0'"),
        ("link", classifier(part(m.Dirichlet, model=mix)(K)), "site '(mix|logits)'"),
        ("head", classifier(parts.Lopsided(K), head=parts.Biased()), "has a Dirichlet where the model has Lopsided"),
    ],
)
def test_load_refuses_a_model_that_is_not_the_stored_one(own_fit, tmp_path, name, given, reason):
    own_fit(name).save(tmp_path / "own")
    with pytest.raises(InputError, match=reason):
        mmjax.load(tmp_path / "own", given)


class ByGroup(m.Words):
    """Each group of documents has a shift of its own on every word."""

    group: jax.Array

    def __init__(self, group):
        super().__init__()
        self.group = group

    def model(self, topics, z, tokens):
        shifts = numpyro.param("shifts", jnp.zeros((2, topics.shape[1])))[self.group[tokens.document]]
        numpyro.sample("words", dist.Categorical(logits=jnp.log(topics[z]) + shifts[:, None]), obs=tokens.observed)


def test_an_emission_sees_each_tokens_row_in_the_corpus():
    group = np.random.default_rng(0).integers(0, 2, 700)
    counts = np.c_[made.counts(700)[0], 10 * np.eye(2)[group]]
    model, corpus = mmjax.TopicModel(m.Dirichlet(1), ByGroup(group)), mmjax.Corpus.from_counts(counts, layout="sparse")
    fitted = mmjax.fit(model, corpus, iterations=12)
    marks = fitted.params["shifts"][:, -2:]
    assert min(marks[0, 0] - marks[1, 0], marks[1, 1] - marks[0, 1]) > 2
    logs = special.log_softmax(np.log(fitted.params["beta_0"]) + fitted.params["shifts"][group], 1)
    assert fitted.score(corpus) == pytest.approx((counts * logs).sum() / counts.sum(), rel=1e-4)
    with pytest.raises(InputError, match=r"reads tokens\.document.*covariates"):
        mmjax.sweep(model, corpus, {"alpha": [1.0]})


@pytest.mark.parametrize("method", ["coordinate", "collapsed"])
def test_a_tiny_concentration_forbids_a_topic(method):
    def labeled(self, category, num_categories, covariates):
        return numpyro.sample("mix", dist.Dirichlet(self.alpha * jnp.tile(covariates, 2) + 1e-12))

    fitted = mmjax.fit(mmjax.TopicModel(part(m.Dirichlet, model=labeled)(K)), TRAIN, method=method, iterations=12)
    assert (fitted.transform(TEST) * np.tile(1 - TEST.covariates, 2)).max() < 1e-6


def clipped(limit):
    def model(self, category, num_categories):
        return jax.nn.softmax(jnp.clip(numpyro.sample("logits", dist.Normal().expand([K]).to_event(1)), -limit, limit))

    return mmjax.TopicModel(part(m.LogisticNormal, model=model)(K))


@pytest.mark.parametrize(("limit", "step"), [(0.5, "other"), (8.0, "other"), (40.0, "other"), (np.inf, "normal")])
def test_a_clipped_softmax_is_not_taken_for_the_plain_one(limit, step):
    assert read_program(clipped(limit), {"": (30,)}, 0).recipe.mix == step


def test_a_prior_is_tried_again_at_the_values_that_it_was_fitted_with():
    def model(self, category, num_categories):
        logits = numpyro.sample("logits", dist.Normal().expand([K]).to_event(1))
        return jax.nn.softmax(jnp.where(self.variance < 9, logits, logits / 2))

    own = part(m.LogisticNormal, model=model)
    with pytest.raises(InputError, match="At the fitted values"):
        mmjax.fit(mmjax.TopicModel(own(K, variance=10.0)), TRAIN, iterations=2)


class Cox(m.Head):
    predicts, raw_targets = "targets", True

    def __call__(self, documents):
        risk, time = documents.linear(1)[:, 0], documents.targets
        numpyro.factor("partial", risk - jax.nn.logsumexp(jnp.where(time >= time[:, None], risk, -jnp.inf), 1))
        return risk[:, None]


def spread(documents):
    numpyro.factor("spread", ((documents.topics - documents.topics.mean(0)) ** 2).sum(-1))


@pytest.mark.parametrize("head", [Cox(), m.Penalty(spread)], ids=["head", "penalty"])
def test_a_head_that_couples_documents_is_refused(head):
    with pytest.raises(InputError, match="depends on the other documents"):
        mmjax.fit(classifier(head=head), TRAIN)


class Ordinal(m.Head):
    predicts = "labels"

    def __call__(self, documents):
        cuts = numpyro.param("cuts", jnp.arange(documents.num_classes - 1.0), constraint=constraints.ordered_vector)
        answer = dist.OrderedLogistic(documents.linear(1)[:, 0], cuts)
        numpyro.sample("label", answer, obs=documents.labels)
        return jnp.log(answer.probs + 1e-20)


def test_scores_that_are_not_linear_are_not_explained(own_fit):
    with pytest.raises(InputError, match="scores of Ordinal"):
        mmjax.fit(classifier(head=Ordinal()).replace(calibrate=False), TRAIN, iterations=2).explain(TEST)
    assert len(own_fit("head").explain(TEST)) == len(TEST)


def test_covariates_that_no_part_reads_are_pointed_out():
    with pytest.warns(MmjaxWarning, match="No part of LDA reads the covariates"):
        mmjax.Trainer(mmjax.LDA(K), TRAIN)


def test_targets_of_several_columns_need_a_head_that_takes_them():
    with pytest.raises(InputError, match="raw_targets"):
        mmjax.fit(mmjax.MedLDARegression(K), mmjax.Corpus.from_counts(TRAIN.counts, targets=np.ones((90, 2))))


@pytest.mark.parametrize("method", [None, "coordinate", "svi"])
def test_a_student_prior_per_category_has_one_remedy(method):
    def student(self, category, num_categories):
        centre = numpyro.param("centre", jnp.zeros((num_categories, K)))[category]
        return jax.nn.softmax(numpyro.sample("logits", dist.StudentT(4.0, centre).to_event(1)))

    model = mmjax.TopicModel(part(m.LogisticNormal, model=student)(K, True), m.Regions(), [m.SceneHinge()])
    with pytest.raises(InputError, match=r"no method trains Own\. Use such a prior, or drop per_category"):
        mmjax.fit(model, made.regions(), method=method)
