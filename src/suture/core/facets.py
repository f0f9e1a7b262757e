"""The facets in which two runs can differ, and how a repair declares those that it may change."""

from __future__ import annotations

import enum
from dataclasses import dataclass


class Facet(str, enum.Enum):
    WEIGHTS = "weights"  # which weights there are, and their shapes
    FROZEN = "frozen"  # which weights are frozen, and which layers are kept in evaluation mode
    TRAINED = "trained"  # which weights change
    OPTIMISERS = "optimisers"  # which optimiser holds which weights, and its settings
    SHARED = "shared"  # which weights more than one optimiser updates
    LOSS = "loss"  # the loss functions, and their settings
    LOSS_TERMS = "loss terms"  # which terms reach which weights
    SCALING = "scaling"  # the factor of each term
    APPLIED = "applied"  # which terms' gradients the next step applies, and does not clear first
    STALE = "stale"  # which terms' gradients a later step applies, as they were not cleared
    ACCUMULATION = "accumulation"  # batches for each step
    CLIPPING = "clipping"
    RATE = "rate"
    LAYERS = "layers"  # which layers run, in training and in evaluation
    TRAINING_MODES = "modes in training"  # which of them are in training mode
    EVALUATION_MODES = "modes in evaluation"
    BATCH_SIZE = "batch size"
    SHAPES = "shapes"  # of the models' outputs
    PROBABILITIES = "probabilities"  # which lines that use a model's output get probabilities
    PREDICTIONS = "predictions"  # from the same weights and inputs
    LABELS_IN_INPUTS = "labels in inputs"
    SAVED = "saved"
    LOADED = "loaded"
    EXPORTED = "exported"
    # Only `suture prove` compares the rest, since a right repair may change any of them.
    DATA = "data"  # how many rows, whether they are shuffled, and the scale of the inputs
    LENGTH = "length"  # of training, as it would be without a rehearsal's cuts
    LAYER_SETTINGS = "layer settings"
    EVALUATED = "evaluated"  # where and how often
    LOSS_VALUES = "loss values"  # the first ones, from the same seed


class Direction(str, enum.Enum):
    """What the second run has of a facet, compared with the first."""

    GAINED = "gained"
    LOST = "lost"
    CHANGED = "changed"


class Parts(enum.Enum):
    """The weights or layers for which a facet may change."""

    ANY = enum.auto()
    OF_FINDING = enum.auto()  # the weights that the finding names
    WEIGHTLESS = enum.auto()  # layers with no weights, such as activations


@dataclass(frozen=True)
class Permit:
    """A repair may change this facet, for these parts: in one direction, or with None in any."""

    facet: Facet
    direction: Direction | None = None
    parts: Parts = Parts.ANY


def gains(*facets: Facet, of: Parts = Parts.ANY) -> tuple[Permit, ...]:
    return tuple(Permit(facet, Direction.GAINED, of) for facet in facets)


def loses(*facets: Facet, of: Parts = Parts.ANY) -> tuple[Permit, ...]:
    return tuple(Permit(facet, Direction.LOST, of) for facet in facets)


def alters(*facets: Facet, of: Parts = Parts.ANY) -> tuple[Permit, ...]:
    """What there is may be different afterwards. Nothing may be gained or lost."""
    return tuple(Permit(facet, Direction.CHANGED, of) for facet in facets)


def changes(*facets: Facet, of: Parts = Parts.ANY) -> tuple[Permit, ...]:
    """The facets may change in any way."""
    return tuple(Permit(facet, None, of) for facet in facets)
