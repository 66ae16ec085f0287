"""The methods of a fine-tuning run, in sentences made from its settings."""

from sonomatch.experiments.finetune.settings import PAPER_DECAY, FinetuneSettings
from sonomatch.experiments.finetune.trials import TUNED_FOLDS, UNTUNED_FOLDS
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.pooling import REGION_STAGES


def describe(settings: FinetuneSettings, *, split: bool) -> list[str]:
    backbone, count = get_backbone(settings.backbone), settings.preprocessing.augmentations
    rates = ", ".join(f"{rate:g}" for rate in settings.learning_rates)
    searched = len(settings.learning_rates) > 1
    design = settings.hold_out_design or (
        "Patients were split into training, validation and test sets as the manifest gave them."
        if split
        else f"Each mass was tested once in {settings.folds}-fold cross-validation, grouped by "
        "patient and stratified by label, with about a fifth of each fold's other patients "
        "held out for validation."
    )
    training = (
        f"Training minimised class-weighted cross-entropy in batches of up to "
        f"{settings.batch_size} for at most {settings.epochs} epochs, each showing "
        f"{min(settings.views_per_epoch, count)} of every image's {count} augmentations."
    )
    if settings.patience < max(settings.epochs, 0 if settings.paper else settings.matching_epochs):
        training += f" It stopped after {settings.patience} epochs without a better validation AUC."
    choice = (
        f"Learning rates of {rates} were searched by successive halving within each fold and "
        "arm, stopping any that had not improved in a round; the rate and epoch"
        if searched
        else f"The learning rate was {rates}; the epoch"
    ) + f" with the best validation AUC {'were' if searched else 'was'} kept."
    threshold = f"and the threshold was set for a sensitivity of {settings.target_sensitivity:.0%}"
    if settings.paper:
        method = [
            "Its last map fed dense layers of 4096 units (ReLU, 80% dropout), 256 units (ReLU) "
            "and one sigmoid unit, with Xavier uniform initialisation.",
            "The matching layer was trained throughout, as a 1×1 convolution. The optimiser was "
            f"SGD with Nesterov momentum 0.9, its rate falling by {PAPER_DECAY:g} an epoch to "
            f"{PAPER_DECAY:g}.",
            training,
            choice,
            f"Scores were calibrated by Platt scaling, {threshold}, on the validation set.",
        ]
    else:
        method = [
            f"A linear head read the l2-normalised means of the last {REGION_STAGES} stages "
            "inside, on the rim of, outside and behind the ellipse that fills the mass's box. It "
            "started as a logistic regression on the untuned network, which counted as epoch 0, "
            "and was trained with batch normalisation of its inputs.",
            f"The matching layer was trained first, together with the last stage and the head, on "
            f"crops of half the side and for at most {settings.matching_epochs} epochs. The layer "
            "of the epoch with the best validation AUC was then fixed, and the rest trained anew. "
            "The optimiser was Adam.",
            training,
            choice,
            "The model was then fitted again with these settings on the training and validation "
            "patients together, and its training scores were brought to the mean and spread of "
            "the starting model's.",
            f"Scores were calibrated by Platt scaling, {threshold}, on scores from "
            f"cross-validating that same fit on those patients ({TUNED_FOLDS} folds, or "
            f"{UNTUNED_FOLDS} if it was left untuned).",
        ]
    return [
        design,
        settings.preprocessing.describe(),
        f"{settings.title_of(backbone)} was frozen up to {backbone.cut} and fine-tuned beyond it, "
        "with and without a matching layer (a * grey + b into three channels) that started as its "
        "usual preprocessing.",
        *method,
    ]
