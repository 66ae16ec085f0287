"""The learning-rate search for one fold of the matching-layer arm, against one `fit` after another.

Both sides train ResNet-18's last stage, the matching layer and the same linear head from one start,
at the default rates, on the same views, and validate on all six views. The baseline is the Keras
guide's, with early stopping: a fit ends at its first epoch that is no better. Its clock stops
when it reaches sonomatch's validation AUC. Both start from decoded images and downloaded weights,
and fit that start. sonomatch is also charged for cropping, starting Ray, importing TensorFlow,
exporting the network and filling an empty cache.
"""

import argparse
import json
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sonomatch.cluster.options import ClusterOptions
from sonomatch.data.cohorts.folds import make_folds
from sonomatch.experiments.finetune.arm import START_C, FinetuneArm
from sonomatch.experiments.finetune.experiment import matched_arms, plain_arms
from sonomatch.experiments.finetune.search import search_rates
from sonomatch.experiments.finetune.settings import FinetuneSettings
from sonomatch.experiments.study import open_study
from sonomatch.models.backbones import get_backbone
from sonomatch.models.features.pooling import REGION_STAGES
from sonomatch.models.fitting.logistic import fit_linear_head
from sonomatch.models.weights import fetch_weights
from sonomatch.runs.cache import Cache

MASSES = 201  # The whole fold.


def write_fold(data: Path, path: Path, masses: int) -> None:
    """BrEaST's first fold, thinned to about `masses`; of its test masses, one of each class."""
    table = pd.read_csv(
        data / "data" / "breast_manifest.csv", usecols=["image", "mask", "label", "patient"]
    )
    labels = (table.label == "malignant").astype(int)
    fold = make_folds(pd.DataFrame({"group": table.patient, "label": labels}), 5, seed=0)[0]
    share = min(masses / (len(fold.train) + len(fold.validation)), 1)
    parts = [
        table.iloc[rows].groupby("label").sample(frac=share, random_state=0).assign(split=role)
        for role, rows in (("train", fold.train), ("validation", fold.validation))
    ]
    table = pd.concat([*parts, table.iloc[fold.test].groupby("label").head(1).assign(split="test")])
    for column in ("image", "mask"):
        table[column] = [(data / "data" / name).resolve() for name in table[column]]
    table.to_csv(path, index=False)


def one_fit_after_another(arm: FinetuneArm) -> list[dict[str, float]]:
    """Each epoch's rate and validation AUC, with the seconds since the first began."""
    from sonomatch.models.runner.network import build_network, keras, split_network
    from sonomatch.models.training.trainable_layers import Dense, Matching, region_pool

    settings, fold, backbone = arm.settings, arm.fold, get_backbone(arm.settings.backbone)
    stages = backbone.stages[-REGION_STAGES:]
    names = ["grey", *stages]

    def whole(rows: np.ndarray) -> dict[str, np.ndarray]:
        batches = list(arm.scoring_batches(names, rows))
        return {name: np.concatenate([batch[name] for batch in batches]) for name in names}

    training, held_out = whole(fold.train), whole(fold.validation)
    epochs = [list(arm.training_batches(names, fold.train, n + 1)) for n in range(settings.epochs)]
    history = []

    def pooled_network() -> tuple[Any, Any]:
        trunk, tail = split_network(backbone, build_network(backbone, arm.extractor.weights))
        trunk.trainable = False
        inputs = {name: keras.Input(block.shape[1:]) for name, block in held_out.items()}
        maps = trunk(Matching(backbone)(inputs["grey"]))
        maps |= tail(maps[backbone.cut])
        pooled = [region_pool(maps[stage], inputs[stage]) for stage in stages]
        return inputs, keras.ops.concatenate(pooled, axis=1)

    began = time.perf_counter()
    views = keras.Model(*pooled_network()).predict(training, verbose=0)
    features = views.reshape(len(fold.train), -1, views.shape[1]).mean(axis=1, dtype=float)
    head = fit_linear_head(features, arm.labels[fold.train], START_C / features.shape[1])
    for rate in settings.learning_rates:
        inputs, pooled = pooled_network()
        dense = Dense((features.shape[1], 1))
        dense.load(head)
        model = keras.Model(inputs, keras.ops.expand_dims(dense(pooled), -1))
        model.compile(
            keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True)
        )

        def validate(epoch: int, logs: Any, model: Any = model, rate: float = rate) -> None:
            scores = arm.by_mass(fold.validation, model.predict(held_out, verbose=0))
            logs["auc"] = arm.validate(scores)["validation_auc"]
            history.append({"rate": rate, "auc": logs["auc"], "s": time.perf_counter() - began})

        model.fit(
            (batch for batches in epochs for batch in batches),
            epochs=settings.epochs,
            steps_per_epoch=len(epochs[0]),
            shuffle=False,
            callbacks=[
                keras.callbacks.LambdaCallback(on_epoch_end=validate),
                keras.callbacks.EarlyStopping("auc", patience=1, mode="max"),
            ],
            verbose=0,
        )
    return history


def measure(data: Path, quick: bool = False, masses: int = MASSES) -> dict:
    settings = FinetuneSettings(backbone="tiny", epochs=2) if quick else FinetuneSettings()
    with tempfile.TemporaryDirectory() as scratch:
        manifest, cache = Path(scratch, "manifest.csv"), Cache(Path(scratch, "cache"))
        write_fold(data, manifest, 20 if quick else masses)
        fetch_weights(get_backbone(settings.backbone), cache.weights)

        with open_study(
            "finetune",
            manifest,
            Path(scratch, "run"),
            settings,
            ClusterOptions(storage=cache.root),
            plan=lambda cohort: make_folds(cohort.masses, settings.folds, settings.seed),
            preprocessing=settings.preprocessing,
        ) as study:
            began = time.perf_counter()
            (plain,) = plain_arms(study, settings, study.folds)
            (search,) = search_rates(study.session, matched_arms(study, [plain])[0])
            ours = time.perf_counter() - began
            # Kept, so that the baseline can run once Ray has gone.
            kept = shutil.copytree(plain.features.folder, Path(scratch, "crops"))
        arm = replace(plain, features=replace(plain.features, folder=kept))
        history = one_fit_after_another(arm)

    trial, epoch = search.choice()
    reached = [each["s"] for each in history if each["auc"] >= epoch["validation_auc"]]
    theirs = min(reached, default=history[-1]["s"])
    return {
        "ratios": {"lr_search": theirs / ours},
        "seconds": {"sonomatch": ours, "keras_fit": theirs},
        "validation_auc": {
            "sonomatch": epoch["validation_auc"],
            "keras_fit": max(each["auc"] for each in history),
        },
        "chosen": {"learning_rate": trial and trial.rate, "epoch": epoch["epoch"]},
        "sonomatch_trials": search.trial_rows(),
        "keras_fit_epochs": history,
        "masses": {"train": len(arm.fold.train), "validation": len(arm.fold.validation)},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that holds data/.")
    parser.add_argument("--masses", type=int, default=MASSES, help="Fewer thin the fold.")
    parser.add_argument("--quick", action="store_true")
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
