"""The comparisons of the trial. Each is set against the same variant with no layer."""

from dataclasses import replace

from training import Variant

USUAL = Variant(layer_rate=0.01)
PAPER = Variant(head="dense", rate=1e-3, layer_rate=1e-3, patience=4)

COMPARISONS = {
    "Planted: a network blind to grey": replace(USUAL, plant="grey-blind"),
    "The same with the MP head": replace(USUAL, plant="grey-blind", head="mp"),
    "Planted: faint greys": replace(USUAL, plant="faint", layer_rate=0.1),
    "ResNet-18, greys as scanned": USUAL,
    "Equalised greys": replace(USUAL, normalise="equalise"),
    "Features scaled as at the start": replace(USUAL, follows=False),
    "Head from zero": replace(USUAL, fitted=False),
    "Layer's rate of 0.05": replace(USUAL, layer_rate=0.05),
    "Layer starts in colour": replace(USUAL, start="colour"),
    "Layer starts at random": replace(USUAL, start="random"),
    "Trained with BUSI": replace(USUAL, with_busi=True, patience=2),
    "DINOv2": replace(USUAL, network="dinov2_small", rate=2e-5, patience=3),
    "The paper's head and SGD": PAPER,
}


def without_layer(variant: Variant) -> Variant:
    return replace(variant, layer_rate=0, start="usual")
