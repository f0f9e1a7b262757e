"""Reads from the name of a value, such as "val/acc", whether it is better high or low."""

from __future__ import annotations

import re

_SCORES = r"acc|accuracy|f1|auc|auroc|m?iou|psnr|bleu|dice_(score|coeff?)"
_LOSSES = r"loss|mse|mae|rmse|nll|error|perplexity|ppl|wer|cer"
_SCORE = re.compile(rf"(^|[_/])({_SCORES})([_/]|$)", re.IGNORECASE)
_LOSS = re.compile(rf"(^|[_/])({_LOSSES})(_epoch)?$", re.IGNORECASE)
_MAY_FALL = re.compile(r"loss|err|cost|neg|criterion|(^|[_/])(mse|mae|nll)", re.IGNORECASE)
# What is made of a score, and the score of an adversary, may be meant to fall.
_OF_A_SCORE = re.compile(r"(^|[_/])(gap|diff|drop|std|var|domain|disc\w*|attack\w*)([_/]|$)", re.I)
_MAY_RISE = re.compile(r"neg|minus|inv|score|gain", re.IGNORECASE)


def may_be_a_loss(name: str) -> bool:
    return _MAY_FALL.search(name) is not None


def is_better_high(name: str) -> bool:
    return _SCORE.search(name) is not None and not (may_be_a_loss(name) or _OF_A_SCORE.search(name))


def is_better_low(name: str) -> bool:
    return _LOSS.search(name) is not None and not _MAY_RISE.search(name)
