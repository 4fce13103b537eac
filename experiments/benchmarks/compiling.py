"""The programs that a default fit and a prediction compile in a new process: their kernels and their seconds."""

import collections
import re
import time
from pathlib import Path
from typing import Any

import click
import jax

import mmjax
from experiments import common, data_sets

_PHASES = {"jaxpr_trace": "trace", "jaxpr_to_mlir_module": "lower", "backend_compile": "compile"}
# What XLA's CPU backend compiles code for. Copies, tuples and most products call its runtime instead.
_KERNEL = re.compile(r" = \S+ (fusion|reduce|reduce-window|scatter|gather|sort|select-and-scatter)\(")


@click.command(help=__doc__)
@common.data_option
@click.option("--set", "name", default="banking77", show_default=True)
def main(data: Path, name: str) -> None:
    common.start(compilation_cache=False)
    train, scored = data_sets.parts(data, name, False)
    seconds: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)

    def note(event: str, duration_secs: float, fun_name: str = "", **_: Any) -> None:
        if phase := _PHASES.get(event.rpartition("/")[2].removesuffix("_duration")):
            seconds[fun_name.removeprefix("jit(").removesuffix(")")][phase] += duration_secs  # type: ignore[assignment]

    jax.monitoring.register_event_duration_secs_listener(note)  # type: ignore[arg-type]
    started = time.perf_counter()
    fitted = mmjax.fit(mmjax.MMLDA(), train.corpus())
    fitted.predict(scored.documents)
    first = time.perf_counter() - started
    again = common.timed(lambda: mmjax.fit(mmjax.MMLDA(), train.corpus()).predict(scored.documents))[1]
    kernels, programs = collections.Counter[str](), collections.Counter[str]()
    for executable in jax.devices()[0].client.live_executables():
        (module,) = executable.hlo_modules()
        # A fused computation is one kernel, whatever it holds.
        text = re.sub(r"(?m)^%?(fused|wrapped)_\S* .*?\{\n(.+\n)*?\}", "", module.to_string())
        kernels[module.name.removeprefix("jit_")] += len(_KERNEL.findall(text))
        programs[module.name.removeprefix("jit_")] += 1
    rows = [
        [each, programs[each], kernels[each], *(f"{seconds[each][phase]:.2f}" for phase in _PHASES.values())]
        for each in seconds
        if kernels[each]
    ]
    common.print_table(["Program", "Compiled", "Kernels", "Tracing", "Lowering", "Compiling"], rows)
    click.echo(f"{kernels.total()} kernels. The first fit and prediction took {first:.1f} s, the second {again:.1f} s.")


if __name__ == "__main__":
    main()
