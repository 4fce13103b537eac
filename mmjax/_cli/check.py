"""The command that checks and times every model and method on this machine's default device."""

import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click

from mmjax._cli import output
from mmjax._cli.options import COUNT, MODELS, Values
from mmjax._cli.process import say, start_jax

# The model, the kind of data and the method.
_CASES: dict[str, tuple[str, str, str | None]] = {
    **{name: (model, "regions" if "scene" in name else "words", None) for name, model in MODELS.items()},
    "stm": ("STM", "with_covariates", None),
    "dense": ("MMLDA", "dense", None),
    "vectors": ("MMLDA", "vectors", None),
    "few-labels": ("MMLDA", "few_labels", None),
    "vectors-tags": ("MMLDATags", "vectors", None),
    **{method: ("MMLDA", "words", method) for method in ("collapsed", "end-to-end", "svi")},
}
_ENCODERS = ("sift", "dino", "bert")
_ALL = (*_CASES, "sweep", *_ENCODERS)
_CHECKED_TOKENS, _FEWEST_TIMED_TOKENS = 40_000, 1_000_000
# Training amplifies rounding, so two sound fits are compared early.
_CHECKED_ITERATIONS = 3
_MOST_DISTANCE, _MOST_SCORE_GAP = 0.02, 0.03
_MOST_ENCODER_ERROR = 1e-3


class _Case(NamedTuple):
    fit: Callable[..., Any]
    data: Callable[..., Any]


def _case(name: str) -> _Case:
    import mmjax
    from mmjax._data import generated

    model, kind, method = _CASES[name]

    def data(tokens: int, seed: int = 0) -> Any:
        return generated.words(tokens, seed, 200) if kind == "dense" else getattr(generated, kind)(tokens, seed)

    def fit(corpus: Any, **options: Any) -> Any:
        return mmjax.fit(getattr(mmjax, model)(generated.TOPICS), corpus, method=method, **options)

    return _Case(fit, data)


def _differences(case: _Case) -> tuple[float, float]:
    """From a fit in float64 on one CPU device: the mean distance of new documents' mixes, and that of the scores."""
    import jax

    def outcome(devices: Any) -> tuple[Any, float]:
        fitted = case.fit(case.data(_CHECKED_TOKENS), iterations=_CHECKED_ITERATIONS, devices=devices)
        new = case.data(_CHECKED_TOKENS, 1)
        return fitted.transform(new), float(fitted.score(new))

    mixes, score = outcome(jax.local_devices())
    with jax.default_device(jax.local_devices(backend="cpu")[0]), jax.enable_x64(True):
        wanted, wanted_score = outcome(())
    return float(abs(mixes - wanted).sum(1).mean() / 2), abs(score - wanted_score) / max(abs(wanted_score), 1)


def _sweep_gap() -> float:
    """Between the scores of a vmapped sweep and those of single fits."""
    import mmjax
    from mmjax._data import generated

    model, corpus = mmjax.MMLDA(generated.TOPICS, calibrate=False), generated.words(_CHECKED_TOKENS)
    options: dict[str, Any] = {"folds": 0.5, "iterations": _CHECKED_ITERATIONS, "refit": False}
    one, other = (mmjax.sweep(model, corpus, {"C": [0.01, 1.0]}, vectorise=how, **options) for how in (True, False))
    return float(abs(one.scores - other.scores).max())


def _checked(name: str) -> tuple[float | None, float | None, bool]:
    """The distance of the mixes or the vectors, the gap in the score, and whether they pass."""
    if name in _ENCODERS:
        from mmjax._cli.encoder_checks import ENCODERS

        return (error := ENCODERS[name]()), None, error < _MOST_ENCODER_ERROR
    if name == "sweep":
        return None, (gap := _sweep_gap()), gap < _MOST_SCORE_GAP
    distance, gap = _differences(_case(name))
    # SVI draws other random numbers in float64, so only its score can be compared.
    return distance, gap, (distance < _MOST_DISTANCE or name == "svi") and gap < _MOST_SCORE_GAP


def _timings(case: _Case, most_tokens: int, most_seconds: float) -> Iterator[list[str]]:
    import jax

    tokens = min(_FEWEST_TIMED_TOKENS, most_tokens)
    while tokens <= most_tokens:
        corpus, times = case.data(tokens), []
        for _ in range(2):
            started = time.perf_counter()
            case.fit(corpus, devices=jax.local_devices())
            times.append(time.perf_counter() - started)
        yield [f"{tokens:,}", f"{times[1]:.2f}", f"{max(times[0] - times[1], 0):.1f}", f"{tokens / times[1]:,.0f}"]
        if 10 * times[1] > most_seconds:
            return
        tokens *= 10


@click.command()
@click.option("--only", type=Values(click.Choice(_ALL)), metavar="LIST", help=f"Of {', '.join(_ALL)}.")
@click.option(
    "--tokens", type=COUNT, default=100_000_000, show_default=True, help="The largest size to time, from 40,000."
)
@click.option(
    "--seconds", type=click.FloatRange(0), default=60.0, show_default=True, help="Stop before a fit would take longer."
)
@click.option("--timings/--no-timings", default=True, help="--no-timings only checks.")
def check(only: list[str] | None, tokens: int, seconds: float, timings: bool) -> None:
    """Check every model, method and encoder on the default devices against the CPU in float64, and time the fits.

    The data is generated, so it needs no files and no network. The exit code is 1 if a check fails.
    """
    if tokens < _CHECKED_TOKENS:
        raise click.BadParameter(f"Give at least {_CHECKED_TOKENS:,}.", param_hint="--tokens")
    start_jax()
    import jax

    from mmjax._errors import MmjaxWarning

    # Of unknown words and of short fits, which is how the checks are meant.
    warnings.filterwarnings("ignore", category=MmjaxWarning)
    say(f"JAX {jax.__version__} on {jax.local_device_count()} × {jax.local_devices()[0].device_kind}")
    checks, times = [], []
    for name in only or _ALL:
        *sizes, passes = _checked(name)
        verdict = "ok" if passes else "FAILED"
        checks.append([name, *("-" if size is None else f"{size:.1e}" for size in sizes), verdict])
        say(f"{name}: {verdict}")
        times += [[name, *row] for row in _timings(_case(name), tokens, seconds)] if timings and name in _CASES else []
    output.print_table([["fit", "distance", "gap in score", "check"], *checks])
    if times:
        click.echo()
        output.print_table([["fit", "tokens", "seconds", "compilation", "tokens a second"], *times])
    if any(row[-1] != "ok" for row in checks):
        raise SystemExit(1)
