"""What a model would be worth in the clinic: net benefit, and biopsies spared.

References:
    Vickers and Elkin, Med Decis Making 26:565 (2006), for decision curves.
"""

from typing import Any

import numpy as np
from scipy.special import logit

from sonomatch.stats.birads import BIOPSY_RANK, RANKS
from sonomatch.stats.intervals import proportion
from sonomatch.stats.panel import Panel
from sonomatch.stats.roc import has_both_classes

RISKS = np.arange(1, 51) / 100  # The risk of cancer at which one would biopsy.


def decision_curve(panel: Panel, *, prevalence: float | None = None) -> dict[str, Any]:
    """Net benefit (Vickers and Elkin) at each of `RISKS`; biopsying nobody has none.

    A model biopsies from that risk up, a reader by their call. All are weighted to one
    prevalence, the cohort's unless given, and a model's odds are moved to it by Bayes' rule.
    """
    observed = float(panel.labels.mean())
    share = observed if prevalence is None else prevalence
    harm = (1 - share) * RISKS / (1 - RISKS)
    benefit = {}
    for name in [*panel.models, *panel.one_a_reader("sensitivity")]:
        rater = panel.raters[name]
        labels, scores, _ = panel.scored(name)
        if not has_both_classes(labels):
            continue
        if rater.kind == "reader" and rater.calls is not None:
            calls = np.repeat(rater.calls[rater.rated, None], len(RISKS), axis=1)
        elif rater.gives_probabilities:
            calls = (logit(scores) + (logit(share) - logit(observed)))[:, None] >= logit(RISKS)
        else:
            continue
        found, false = calls[labels].mean(axis=0), calls[~labels].mean(axis=0)
        benefit[name] = (share * found - harm * false).tolist()
    return {
        "prevalence": share,
        "thresholds": RISKS.tolist(),
        "biopsy_all": (share - harm).tolist(),
        "net_benefit": benefit,
    }


def downgrades(panel: Panel) -> list[dict[str, Any]]:
    """What would follow if each reader's 4a masses that a model calls benign were not biopsied."""
    table = []
    for model, rater in panel.models.items():
        calls = rater.calls
        for reader, ratings in panel.birads_readers.items():
            candidates = rater.rated & (ratings.scores == RANKS["4a"])
            if calls is None or not candidates.any():
                continue
            biopsied = rater.rated & (ratings.scores >= BIOPSY_RANK)
            spared = candidates & rater.answered & ~calls
            benign, malignant = biopsied & ~panel.labels, biopsied & panel.labels
            table.append(
                {
                    "model": model,
                    "reader": reader,
                    "rated_4a": int(candidates.sum()),
                    "benign_biopsies": int(benign.sum()),
                    "biopsies_avoided": int(spared[benign].sum()),
                    **proportion("avoided_share", spared[benign], panel.groups[benign]),
                    "cancers_biopsied": int(malignant.sum()),
                    "cancers_missed": int(spared[malignant].sum()),
                    **proportion("missed_share", spared[malignant], panel.groups[malignant]),
                }
            )
    return table
