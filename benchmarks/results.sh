#!/usr/bin/env bash
# The runs behind docs/results.md: benchmarks/results.sh DATA RUNS [NAME...]
# DATA holds data/breast, busi, busi_normal and oasbud_bmode. With no NAME, all are made.
set -euo pipefail
here=$(dirname "$0") shared=$1 runs=$2
breast=$shared/data/breast busi=$shared/data/busi oasbud=$shared/data/oasbud_bmode
shift 2
mkdir -p "$runs"
echo 'preprocessing: {shifts_px: [0]}' >"$runs/two-views.yaml"
fewer=(--gain-db -4 --gain-db 4 --gamma 0.8 --gamma 1.25 --jitters 2)
ends=(--threshold-db 45 --threshold-db 55 --gain-db 0 --gamma 0.8 --gamma 1.25 --jitters 0)

# BrEaST with its first fold as a split, for the runs that are too slow for five. Two manifests
# count as sharing their ids, so OASBUD's get a prefix for use with those runs' layers.
python - "$shared/data" "$runs" <<'END'
import sys
from pathlib import Path

import pandas as pd

from sonomatch.data.cohorts.folds import ROLES, make_folds


def read(manifest):
    table, folder = pd.read_csv(manifest, dtype=str), manifest.resolve().parent
    return table.assign(**{c: [folder / name for name in table[c]] for c in ("image", "mask")})


data, runs = map(Path, sys.argv[1:])
table = read(data / "breast_manifest.csv")
masses = pd.DataFrame({"group": table.patient, "label": (table.label == "malignant").astype(int)})
for role in ROLES:
    table.loc[getattr(make_folds(masses, 5, seed=0)[0], role), "split"] = role
table.to_csv(runs / "breast-split.csv", index=False)
table = read(data / "oasbud_bmode" / "manifest.csv")
table.assign(patient="oasbud-" + table.patient).to_csv(runs / "oasbud.csv", index=False)
END

all=(finetune finetune-paper finetune-dinov2 svm svm-oasbud svm-oasbud-paper svm-oasbud-dinov2
  backbones sweep defences sweep-oasbud audit sweep-rf train train-age pretrained)
for name in ${*:-${all[@]}}; do
  out=(--out "$runs/$name")
  case $name in
  finetune) sonomatch finetune --data "$breast" "${out[@]}" ;;
  finetune-paper)
    sonomatch finetune --data "$runs/breast-split.csv" --preset paper --backbone resnet18 \
      --epochs 4 "${out[@]}"
    ;;
  finetune-dinov2)
    sonomatch finetune --data "$runs/breast-split.csv" --backbone dinov2_small \
      --learning-rates 2e-5 --epochs 1 --config "$runs/two-views.yaml" "${out[@]}"
    ;;
  svm) sonomatch svm --data "$breast" --matching-layer "$runs/finetune" "${out[@]}" ;;
  svm-oasbud) sonomatch svm --data "$oasbud" --matching-layer "$runs/finetune" "${out[@]}" ;;
  svm-oasbud-paper)
    sonomatch svm --data "$runs/oasbud.csv" --preset paper --backbone resnet18 \
      --matching-layer "$runs/finetune-paper" "${out[@]}"
    ;;
  svm-oasbud-dinov2)
    sonomatch svm --data "$runs/oasbud.csv" --backbone dinov2_small \
      --matching-layer "$runs/finetune-dinov2" --config "$runs/two-views.yaml" "${out[@]}"
    ;;
  backbones)
    sonomatch svm --data "$breast" --backbone resnet50 --backbone inception_v3 \
      --backbone inception_resnet_v2 --backbone dinov2_small \
      --config "$runs/two-views.yaml" "${out[@]}"
    ;;
  sweep) sonomatch sweep --data "$breast" "${fewer[@]}" "${out[@]}" ;;
  defences) sonomatch sweep --data "$breast" --defence all "${ends[@]}" "${out[@]}" ;;
  sweep-oasbud)
    sonomatch sweep --data "$oasbud" --preset paper --backbone inception_v3 \
      --backbone inception_resnet_v2 --defence none --defence equalise --gamma 1 "${out[@]}"
    ;;
  audit)
    sonomatch sweep --data "$oasbud" --model pretrained --threshold-db 45 --threshold-db 55 \
      --gain-db 0 --gamma 1 --jitters 0 "${out[@]}"
    ;;
  sweep-rf) sonomatch sweep --gain-db 0 --gamma 0.8 --gamma 1.25 --jitters 0 "${out[@]}" ;;
  train) sonomatch train --data "$breast" "${out[@]}" ;;
  train-age) sonomatch train --data "$breast" --covariates age "${out[@]}" ;;
  pretrained)
    sonomatch pretrained rebuild --data "$breast" --data "$busi" \
      --normal "$shared/data/busi_normal" --test "$oasbud" "${out[@]}"
    ;;
  *) echo "There is no run named $name." >&2 && exit 2 ;;
  esac
done
