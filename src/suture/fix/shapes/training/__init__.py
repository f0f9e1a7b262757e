"""The shapes of repairs that change which weights train, the step, a mode or a pass over data."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from suture.fix.proposal import Proposal
from suture.fix.shapes.program import Shape
from suture.fix.shapes.training import (
    datasets,
    discarded_results,
    epoch_order,
    gradient_cuts,
    graph_reuse,
    inplace_writes,
    loss_scaling,
    metrics,
    mode_switches,
    new_weights,
    repeated_code,
    schedules,
    step_counts,
    steps,
)
from suture.source.syntax import last_name


def _same_step_function(proposal: Proposal) -> Iterator[str]:
    """The public method that makes a Keras step may return it, and the private one never does."""
    for source, statement in proposal.new_statements:
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            is_used = not isinstance(source.parents[call], ast.Expr)
            if is_used and last_name(call) in ("_make_train_function", "_make_test_function"):
                yield f"the result of `{last_name(call)}` is used, and would be None"


SHAPES: dict[str, Shape] = {
    "data-runs-out": repeated_code.doubts_of_repeating,
    "discarded-operation": discarded_results.doubts_of_operation,
    "dropout-always-on": mode_switches.doubts_of_dropout,
    "gradient-cut": gradient_cuts.doubts,
    "gradients-not-cleared": steps.doubts,
    "gradients-unapplied": steps.doubts,
    "graph-kept": graph_reuse.doubts_of_keeping,
    "graph-reused": graph_reuse.doubts_of_reuse,
    "held-out-trained": datasets.doubts_of_split,
    "ids-differ": datasets.doubts_of_ids,
    "inference-in-training-mode": mode_switches.doubts_of_evaluation,
    "inplace-edit": inplace_writes.doubts,
    "layer-made-in-forward": new_weights.doubts_of_hoisting,
    "loss-scaling": loss_scaling.doubts,
    "metric-not-reset": metrics.doubts,
    "repeated-order": epoch_order.doubts,
    "schedule-mismatch": schedules.doubts,
    "shared-optimiser": repeated_code.doubts_of_a_new_optimiser,
    "step-function": _same_step_function,
    "training-in-eval-mode": mode_switches.doubts_of_training,
    "training-not-passed": mode_switches.doubts_of_flag,
    "unoptimised-weight": new_weights.doubts_of_optimiser,
    "untracked-weight": new_weights.doubts_of_registering,
    "unused-result": discarded_results.doubts_of_layer,
    "zero-steps": step_counts.doubts,
}
