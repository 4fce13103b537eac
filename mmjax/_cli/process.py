"""What surrounds every command: JAX's settings, warnings as plain lines, and exit codes."""

import contextlib
import io
import os
import sys
import warnings
from typing import Any

import click

from mmjax._errors import InputError, MmjaxWarning
from mmjax._paths import cache_folder
from mmjax._progress import progress

_BAD_INPUT, _INTERRUPTED = 2, 130


def start_jax() -> None:
    """Uses every core, and keeps compiled programs for the next run."""
    import jax

    from mmjax._cores import use_cpu_cores

    if jax.__version_info__ < (0, 11):
        # Compiling is most of a small run, and these nearly halve it. XLA aborts on a flag that it no longer has.
        os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1")
    use_cpu_cores()
    folder = cache_folder("compiled")
    if folder is not None and jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def say(message: str) -> None:
    click.echo(message, err=True)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        said: set[str] = set()
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A terminal that lacks a character shows its code.
            sys.stdout.reconfigure(errors="backslashreplace")

        def show(message: Any, category: type, *_: Any) -> None:
            if issubclass(category, MmjaxWarning) and str(message) not in said:
                said.add(str(message))
                say(f"Warning: {message}")

        try:
            with warnings.catch_warnings(), progress():
                warnings.showwarning = show  # type: ignore[assignment]
                warnings.simplefilter("always", MmjaxWarning)
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            say(f"Error: {error}")
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
                raise
            say("Error: out of memory. Use fewer topics, or train on a count file with --stream.")
        except KeyboardInterrupt:
            say(f"\nStopped. {ctx.meta.get('resume', '')}".rstrip())
            sys.stderr.flush()
            # A normal exit would wait for the compiled code that is still running.
            os._exit(_INTERRUPTED)
        ctx.exit(_BAD_INPUT)
        return None
