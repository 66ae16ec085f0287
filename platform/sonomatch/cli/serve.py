"""`sonomatch serve`."""

from pathlib import Path
from typing import Any

import click

from sonomatch.cli.options import collect, flags
from sonomatch_serve.options import ServeOptions


@click.command("serve")
@click.argument("model", type=click.Path(path_type=Path))
@flags(ServeOptions)
def command(model: Path, **given: Any) -> None:
    """Serve MODEL over HTTP, until Ctrl-C.

    If SONOMATCH_API_KEY is set, requests must carry that key.
    """
    options = collect(ServeOptions, given)
    from sonomatch_serve.launch import launch

    launch(model, options)
