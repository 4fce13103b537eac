"""The command line. JAX is imported only once a command runs."""

import click

from mmjax import __version__
from mmjax._cli import auditing, check, demo, findings, naming, options, reading, training, using
from mmjax._cli.process import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="mmjax")
def main() -> None:
    """Max-margin topic models for classifying and annotating images, texts and counts.

    DATA is an LDA-C or SVMlight file, a saved matrix, a folder of images or texts with a sub-folder for each
    class, or a CSV index. Results go to standard output, progress to standard error.
    """


for command in (
    demo.demo,
    training.fit,
    training.sweep,
    auditing.audit,
    using.predict,
    using.transform,
    using.evaluate,
    reading.topics,
    reading.explain,
    reading.report,
    naming.name,
    findings.effects,
    findings.shares,
    check.check,
):
    main.add_command(options.cores(command))
