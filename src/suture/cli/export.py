"""`suture export`."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import sys
from pathlib import Path

import click


def _read_axes(
    _context: click.Context, _option: click.Parameter, given: tuple[str, ...]
) -> dict[str, dict[int, str]] | None:
    found: dict[str, dict[int, str]] = {}
    for text in given:
        port, _, listed = text.rpartition("=")
        if not port or not listed:
            raise click.BadParameter(f"{text!r} is not like ids=batch,sequence")
        names = enumerate(name.strip() for name in listed.split(","))
        found.setdefault(port, {}).update({axis: x for axis, x in names if x not in ("", "_")})
    return found or None


@click.command("export")
@click.argument("factory", metavar="MODULE:FACTORY")
@click.option(
    "--output", "-o", required=True, type=click.Path(path_type=Path), help="The file to write."
)
@click.option(
    "--static",
    multiple=True,
    metavar="NAME",
    help="Fix an argument (top_k) or a size (x.shape[1]) at the example's value. Repeatable.",
)
@click.option("--input-name", "input_names", multiple=True, help="Name the next input.")
@click.option("--output-name", "output_names", multiple=True, help="Name the next output.")
@click.option(
    "--axes",
    multiple=True,
    callback=_read_axes,
    metavar="NAME=AXIS,...",
    help="Name the dynamic axes of an input or output, as in ids=batch,sequence; _ skips one. "
    "Axes with one name are tied, and those without a name are fixed. Repeatable.",
)
@click.option(
    "--dtype", type=click.Choice(["float32", "float16"]), help="Convert the model to this type."
)
@click.option(
    "--time-limit",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Give up after this long, and write nothing.",
)
@click.option("--opset", type=int, help="The ONNX operator set.  [default: 18]")
@click.option(
    "--format",
    "style",
    type=click.Choice(["terminal", "json"]),
    default="terminal",
    show_default=True,
)
@click.option("--strict", is_flag=True, help="Exit with 1 if an arm of your code was not reached.")
def export_command(
    factory: str,
    output: Path,
    static: tuple[str, ...],
    input_names: tuple[str, ...],
    output_names: tuple[str, ...],
    axes: dict[str, dict[int, str]] | None,
    dtype: str | None,
    time_limit: float | None,
    opset: int | None,
    style: str,
    strict: bool,
) -> None:
    """Write a PyTorch or Keras model, with its branches and loops, as one verified file.

    The file is ONNX. A Keras model is written as LiteRT if the output ends in .tflite.

    MODULE is a module's name or a file's path. FACTORY() returns (model, examples), where examples
    is a list of argument tuples. The exit status is 1 if the model is refused, and 2 when suture
    could not get as far as the model.
    """
    from suture.core.errors import SutureError
    from suture.exporter.api import check_installation, export
    from suture.exporter.errors import ExportError
    from suture.exporter.factory import load_factory

    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as stack:
        try:
            if importlib.util.find_spec("onnx_ir") is None:  # which every export needs
                advice = "pip install 'suture[onnx]', or for Keras 'suture[keras-export]'"
                raise ExportError("exporting needs the exporter's packages", advice=advice)
            model, examples = stack.enter_context(load_factory(factory))
            check_installation(model)
        except ExportError as error:
            raise SutureError(str(error)) from error
        try:
            result = export(
                model,
                examples,
                output,
                static=static,
                input_names=input_names,
                output_names=output_names,
                opset=opset,
                dynamic_axes=axes,
                dtype=dtype,
                time_limit=time_limit,
                verbose=False,
                progress=True,
            )
        except ExportError as error:
            result, refusal = None, error
    if style == "json":
        report = result.as_json() if result else refusal.as_json()
        click.echo(json.dumps({"version": 1, "exported": bool(result), **report}, indent=2))
    else:
        click.echo(result or f"error: {refusal}", err=result is None)
    sys.exit(1 if result is None or (strict and result.unreached_in_user_code) else 0)
