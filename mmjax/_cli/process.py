"""What surrounds every command: JAX's settings, warnings as plain lines, and exit codes."""

import atexit
import contextlib
import gc
import io
import os
import re
import sys
import warnings
from typing import Any

import click

from mmjax._errors import InputError, MmjaxWarning
from mmjax._paths import cache_folder
from mmjax._progress import progress

_BAD_INPUT, _INTERRUPTED = 2, 130
_DAMAGED_ENTRY = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


def start_jax() -> None:
    """Uses the cores, and keeps compiled programs for the next run."""
    # Importing and tracing make millions of lasting objects, which the collector would visit again and again.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    import jax

    from mmjax._cores import use_cpu_cores

    context = click.get_current_context(silent=True)
    use_cpu_cores(context.meta.get("cores") if context else None)
    if "JAX_TRACEBACK_IN_LOCATIONS_LIMIT" not in os.environ:
        jax.config.update("jax_traceback_in_locations_limit", 0)
    folder = cache_folder("compiled")
    if folder is not None and jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _forget_compiled(name: str) -> None:
    """JAX warns of a damaged entry and compiles anew, but writes only where there is no file."""
    folder = cache_folder("compiled")
    for path in folder.glob(f"{name}-*") if folder else ():
        with contextlib.suppress(OSError):
            path.unlink()


def say(message: str) -> None:
    click.echo(message, err=True)


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        said: set[str] = set()
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A terminal that lacks a character shows its code.
            sys.stdout.reconfigure(errors="backslashreplace")

        def show(message: Any, category: type, *_: Any) -> None:
            if damaged := re.match(_DAMAGED_ENTRY, str(message)):
                _forget_compiled(damaged[1])
            if issubclass(category, MmjaxWarning) and str(message) not in said:
                said.add(str(message))
                say(f"Warning: {message}")

        try:
            with warnings.catch_warnings(), progress():
                warnings.showwarning = show  # type: ignore[assignment]
                warnings.simplefilter("always", MmjaxWarning)
                warnings.filterwarnings("always", _DAMAGED_ENTRY)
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
