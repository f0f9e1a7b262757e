"""One export from end to end: capture, lower, verify, deliver."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import onnx
import onnx_ir as ir
import torch

from suture.exporter import (
    axis_names,
    checked_preconditions,
    fusable_forms,
    graph_check,
    precision,
    progress,
    trees,
)
from suture.exporter.dynamic_axes import capture_with_dynamic_axes, dynamic_axes
from suture.exporter.errors import ExportError, Site, summarize, user_site_of
from suture.exporter.graph import Program, Require, subblocks, walk
from suture.exporter.layout_flags import export_with_fixed_layout
from suture.exporter.lower import opsets
from suture.exporter.lower.liveness import live_nodes_and_values
from suture.exporter.lower.model import Lowered, lower
from suture.exporter.options import Options
from suture.exporter.output_file import Destination, add_metadata, open_destination, save
from suture.exporter.result import ExportResult, Port, Precondition
from suture.exporter.signature import Signature, apply_names, entry_site, read_examples
from suture.exporter.ties import required_by
from suture.exporter.verify import coverage, instrumentation, shortcuts
from suture.exporter.verify.comparison import at_precision
from suture.exporter.verify.eager import BudgetExceeded, Case, Reference
from suture.exporter.verify.hints import hints_in
from suture.exporter.verify.input_generation import InputGenerator
from suture.exporter.verify.runtime import RuntimeFailure, Session
from suture.exporter.verify.search import Search


def run(model: Any, examples: Any, path: Any, options: Options) -> ExportResult:
    model, dtype = _unwrap_model(model), precision.read_dtype(options.dtype)
    try:
        with precision.converted(model, examples, dtype) as converted, at_precision(dtype):
            export = partial(_export, model, converted, path, dtype=dtype)
            read = partial(read_examples, model, converted, options.static, options.input_names)
            return export_with_fixed_layout(export, options, read)
    except ExportError as error:
        is_runtime_error = error.reason.startswith("onnxruntime")
        if is_runtime_error and dtype is None and precision.has_bfloat16(model, examples):
            error.advice = "onnxruntime cannot compute in bfloat16: set dtype to float32 or float16"
        raise


def _export(
    model: Any, examples: Any, path: Any, options: Options, dtype: torch.dtype | None
) -> ExportResult:
    opset = _validate_opset(options.opset)
    signature = read_examples(model, examples, options.static, options.input_names)
    signature = axis_names.name_input_axes(signature, options.dynamic_axes)
    with open_destination(path) as target, Reference(model, signature) as reference:
        progress.begin("running the examples")
        cases = _run_examples(reference, dtype)
        progress.begin("capturing")
        program = capture_with_dynamic_axes(reference)
        progress.begin("writing the graph")
        fusable_forms.divide_by_square_roots(program)
        checked_preconditions.connect(program)
        names = _output_names(program, signature, options.output_names)
        lowered = lower(program, names, opset)
        requirements = [node for node in walk(program.main) if isinstance(node, Require)]
        if options.dynamic_axes:
            axis_names.label(lowered.model.graph, program, signature, options.dynamic_axes)
        save(lowered.model, target.draft)
        dynamic, notes = dynamic_axes(program), list(_notes(program, names))
        notes += axis_names.notes_on(program, signature)
        ties = required_by(program, signature)
        generator = InputGenerator(signature, dynamic, hints_in(program), ties)
        with ExitStack() as sessions:
            progress.begin("loading it in onnxruntime")
            search = _load_for_verification(reference, program, lowered, target, opset, sessions)
            if options.dynamic_axes:
                search.file.after_run = partial(axis_names.check_sizes, lowered.model.graph)
            progress.begin("verifying")
            search.run(cases, generator, requirements)
        preconditions = coverage.preconditions_of(requirements, search.unconfirmed)
        matched = [case for case, _ in search.matched]
        ties = [*ties, *shortcuts.ties_broken_by(search.misfits, matched, signature)]
        equations = tuple(dict.fromkeys(map(str, ties)))
        add_metadata(target.draft, _metadata(preconditions, equations))
        return ExportResult(
            path=target.path,
            opset=opset,
            inputs=_ports(lowered.model.graph.inputs),
            outputs=_ports(lowered.model.graph.outputs),
            branches=coverage.branches_of(search),
            preconditions=preconditions,
            compared=len(search.matched),
            largest_error=search.largest_error,
            notes=(*notes, *coverage.notes_on(search, dynamic)),
            ties=equations,
            data_path=target.commit(),
        )


def _metadata(preconditions: Sequence[Precondition], ties: Sequence[str]) -> dict[str, str]:
    listed = [
        {"line": x.site and x.site.text, "error": x.error, "verified": x.verified}
        for x in preconditions
    ]
    entries = {"suture.preconditions": listed, "suture.ties": ties}
    return {key: json.dumps(items) for key, items in entries.items() if items}


def _unwrap_model(model: Any) -> Any:
    """Check the model's type, and remove any DataParallel and torch.compile wrappers."""
    if isinstance(model, type) or not callable(model):
        what = f"the class {model.__name__}" if isinstance(model, type) else type(model).__name__
        raise ExportError(f"the model must be a torch.nn.Module or a function, not {what}")
    if isinstance(model, torch.jit.ScriptModule):
        raise ExportError(
            "the model is TorchScript", advice="pass the Python module it was made from"
        )
    parallel = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
    while isinstance(model, parallel) or "_orig_mod" in getattr(model, "_modules", ()):
        model = model.module if isinstance(model, parallel) else model._orig_mod
    return model


def _validate_opset(opset: int | None) -> int:
    if opset is not None and opset not in range(opsets.OLDEST, opsets.NEWEST + 1):
        raise ExportError(f"opset must be from {opsets.OLDEST} to {opsets.NEWEST}, not {opset!r}")
    return int(opset or opsets.NATIVE)


def _run_examples(reference: Reference, dtype: torch.dtype | None) -> list[Case]:
    """Run the eager model on each example, which also sets the limits for derived inputs."""
    cases = [Case(row, f"example {n}") for n, row in enumerate(reference.signature.examples, 1)]
    for case in cases:
        try:
            if case is cases[0]:
                reference.keep_lazy_settings(case)
            else:
                reference.run(case, is_example=True)
        except BudgetExceeded:
            raise ExportError(
                "this model uses rejection sampling, which does not terminate under the fixed "
                "noise that verification uses",
                entry_site(reference.model),
                "give the loop a maximum number of iterations",
            ) from None
        except Exception as error:
            site = user_site_of(error) or entry_site(reference.model)
            if "does not require grad" in str(error):
                advice = "write the derivative out with ordinary operators"
                raise ExportError("ONNX cannot take gradients", site, advice) from error
            reason = f"the model itself fails on {case.label}: {summarize(error)}"
            hint = "if it names a dtype in its code, take that of an input or a weight instead"
            raise ExportError(reason, site, hint if dtype else None) from error
        if dtype == torch.float16:
            precision.refuse_overflow(reference.run(case, is_example=True), case.label)
    return cases


def _output_names(program: Program, signature: Signature, given: Sequence[str] | None) -> list[str]:
    inputs = [each.name for each in signature.inputs]
    defaults: list[str] = []
    for output in program.outputs:
        name = trees.name_of(output.path)
        name = name if name[:1].isalpha() else f"output_{name}".rstrip("_")
        defaults.append(trees.unique_name(name, inputs + defaults))
    names = apply_names(defaults, given, "output")
    if duplicates := set(names) & set(inputs):
        raise ExportError(f"{min(duplicates)!r} cannot name both an input and an output")
    return names


def _sampling_sites(program: Program) -> list[Site | None]:
    live = live_nodes_and_values(program.main)
    return list(
        dict.fromkeys(
            x.site for x in walk(program.main) if instrumentation.is_sampler(x) and x in live
        )
    )


def _notes(program: Program, names: Sequence[str]) -> Iterator[str]:
    for name, value in zip(names, program.main.outputs, strict=True):
        if value.rank_varies:
            yield f"the rank of {name} depends on the input: onnx.checker objects to that"
    if sites := _sampling_sites(program):
        yield (
            f"the model samples at {', '.join(map(str, sites))}. It was compared with the same "
            "fixed noise on both sides; the file draws its own, so its results vary"
        )


def _load_for_verification(
    reference: Reference,
    program: Program,
    lowered: Lowered,
    target: Destination,
    opset: int,
    sessions: ExitStack,
) -> Search:
    """Check and load the file, and an instrumented copy if it has control flow or sampling.

    `program` is instrumented in place.
    """
    names = [value.name for value in lowered.model.graph.outputs]
    is_stochastic = bool(_sampling_sites(program))
    instrumented, counters = None, []
    try:
        if not any(value.rank_varies for value in program.main.outputs):
            try:
                graph_check.check(lowered.model)
            except onnx.checker.ValidationError as error:
                raise RuntimeFailure(str(error), lowered.sites) from error
        file = sessions.enter_context(Session(target.draft, lowered.sites, optimised=True))
        if is_stochastic or any(node.site and subblocks(node) for node in walk(program.main)):
            counters = instrumentation.instrument(program, is_stochastic)
            labels, copy_opset = [instrumentation.COUNTS_OUTPUT], opsets.NATIVE
            if is_stochastic:  # The copy's outputs are compared in place of the file's.
                labels = [*names, *labels]
                if opset >= instrumentation.OLDEST_FIXED_NOISE_OPSET:
                    copy_opset = opset
            copy = lower(program, labels, copy_opset)
            copy_path = target.scratch / "instrumented.onnx"
            save(copy.model, copy_path)
            instrumented = sessions.enter_context(
                Session(copy_path, copy.sites, optimised=is_stochastic)
            )
    except RuntimeFailure as failure:
        raise ExportError(
            f"onnxruntime cannot load the translation of this line: {failure}",
            failure.site or entry_site(reference.model),
            "try float32 or int64 tensors here, other torch operators, or the default opset",
        ) from failure
    return Search(reference, program.outputs, names, file, instrumented, counters, is_stochastic)


def _ports(values: Iterable[ir.Value]) -> tuple[Port, ...]:
    def port(value: ir.Value) -> Port:
        sizes = value.shape
        shape = None if sizes is None else tuple(getattr(size, "value", size) for size in sizes)
        is_sequence = isinstance(value.type, ir.SequenceType)
        is_optional = isinstance(value.type, ir.OptionalType)
        return Port(value.name, str(value.dtype.numpy()), shape, is_sequence, is_optional)

    return tuple(map(port, values))
