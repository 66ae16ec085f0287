"""The Keras side, against the saved model's own arithmetic."""

import numpy as np
import pytest

from sonomatch.models.backbones import get_backbone, vgg19
from sonomatch.models.features.matching import MatchingLayer
from sonomatch.models.features.pooling import pool, pooling_weights
from sonomatch.models.fitting.heads import DenseHead, Scaler
from sonomatch.models.runner.network import configure, keras, named_variables, tf
from sonomatch.models.training.fine_tuner import FineTuner
from sonomatch.models.training.gradients import value_and_gradients
from sonomatch.models.training.trainable_layers import Matching
from sonomatch.models.weights import Weights, fetch_weights

TINY = get_backbone("tiny")
RANDOM = np.random.default_rng
GREY = RANDOM(0).random((6, 64, 64), np.float32)
OUTLINE = np.pad(np.ones((20, 40), bool), ((10, 34), (12, 12)))
LABELS, EVEN = np.arange(6) % 2, np.ones(6)
HEAD = DenseHead.linear(
    Scaler(centre=np.full(384, 0.1), gain=np.full(384, 1.5)), RANDOM(1).normal(size=384)
)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    configure()
    return fetch_weights(TINY, tmp_path_factory.mktemp("weights"))


def started(weights, *parts, paper=False):
    tuner = FineTuner("tiny", weights, parts, paper=paper)
    tuner.start(None if paper else HEAD, seed=0)
    return tuner


def activations(tuner):
    """The inputs that the cache would hold for this tuner."""
    maps = tuner.trunk(MatchingLayer.usual(tuner.backbone)(GREY))
    maps |= tuner.tail(maps[tuner.backbone.cut])
    crops = [{stage: x[index].numpy() for stage, x in maps.items()} for index in range(len(GREY))]
    given = [("box_regions", TINY, each, OUTLINE) for each in crops]
    blocks = {"grey": GREY, "cut": maps[TINY.cut], "pooled": [pool(*each) for each in given]}
    blocks |= {s: [pooling_weights(*each)[s] for each in given] for s in TINY.stages}
    return {name: np.array(blocks[name], np.float32) for name in tuner.inputs}


def values(tuner):
    network = named_variables(tuner.trunk) | named_variables(tuner.tail)
    head = tuner.head.export()
    return {name: variable.numpy() for name, variable in network.items()} | {
        "matching": np.array(list(tuner.matching.export().model_dump().values())),
        "head": head.layers[0][0],
        "scaler": np.array([head.scaler.centre, head.scaler.gain]),
    }


@pytest.mark.parametrize("paper", [False, True])
def test_the_arms_are_one_network_at_step_zero(weights, paper):
    matched = started(weights, "matching", "tail", "head", paper=paper)
    plain = started(weights, "tail", "head", paper=paper)
    cached = activations(plain)
    scores = plain.scores([cached])
    assert matched.matching.export() == MatchingLayer.usual(TINY)
    assert np.ptp(scores) > 1e-3
    assert matched.scores([activations(matched)]) == pytest.approx(scores, abs=2e-5)
    if not paper:
        assert HEAD(cached["pooled"]) == pytest.approx(scores, abs=2e-5)


@pytest.mark.parametrize(
    ("parts", "moved"),
    [
        (("matching",), {"matching"}),
        (("tail", "head"), {"stage3.kernel", "stage3.bias", "head"}),
        (("matching", "tail", "head"), {"matching", "stage3.kernel", "stage3.bias", "head"}),
    ],
)
def test_frozen_layers_stay_frozen(weights, parts, moved):
    tuner = started(weights, *parts)
    before = values(tuner)
    inputs = activations(tuner)
    losses = [tuner.train([(inputs, LABELS, EVEN)], 1e-4, RANDOM(0)) for _ in range(3)]
    after = values(tuner)
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == moved | {"scaler"}
    assert losses[2] < losses[0]
    assert np.all(before["matching"] != after["matching"]) == ("matching" in moved)


def test_sgd_moves_the_papers_layer_as_it_moves_a_plain_convolution():
    vgg = get_backbone("vgg19")
    ours = Matching(vgg, plain=True)
    plain = keras.layers.Conv2D(3, 1)
    plain.build((None, 64, 64, 1))
    plain.set_weights([np.ones((1, 1, 1, 3)), np.array(vgg.offset)])
    for layer, images in (ours, GREY), (plain, 255 * GREY[..., None]):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(layer(images) ** 2)
        gradients = tape.gradient(loss, layer.trainable_variables)
        keras.optimizers.SGD(1e-5).apply(gradients, layer.trainable_variables)
    kernel, bias = plain.get_weights()
    assert np.abs(bias - vgg.offset).min() > 1e-5
    assert ours.export().a == pytest.approx(255 * kernel.ravel(), rel=1e-5)
    assert ours.export().b == pytest.approx(bias, abs=2e-5)


def test_the_loss_is_the_weighted_cross_entropy_of_the_standardised_batch(weights):
    tuner, shares = started(weights, "tail", "head"), RANDOM(0).random(6)
    inputs = activations(tuner)
    scores = HEAD.model_copy(update={"scaler": Scaler.fit(inputs["pooled"])})(inputs["pooled"])
    expected = np.mean(shares * (np.logaddexp(0, scores) - LABELS * scores))
    assert tuner.train([(inputs, LABELS, shares)], 1e-3, RANDOM(0)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("paper", [False, True])
def test_a_restored_trial_carries_on_exactly_whatever_ran_between(weights, paper):
    tuner = started(weights, "tail", "head", paper=paper)
    inputs = activations(tuner)

    def epoch(number):
        tuner.train([(inputs, LABELS, EVEN)] * 2, 1e-3, RANDOM(number))
        return tuner.scores([inputs]).tolist()

    first, state, second = epoch(1), tuner.state(optimiser=True), epoch(2)
    tuner.start(None if paper else HEAD, seed=0)
    assert epoch(1) == first != second
    assert (epoch(3) != second) == paper  # Only the paper's head has dropout, which the seed sets.
    tuner.restore(state)
    assert epoch(2) == second


@pytest.mark.parametrize(
    ("side", "window", "stride", "padding"),
    [
        (7, (3, 3), 1, "SAME"),
        (8, (1, 7), 1, "SAME"),
        (7, (2, 2), 1, "SAME"),
        (9, (3, 3), 2, "VALID"),
    ],
)
def test_gradients_are_tensorflows_own(side, window, stride, padding):
    maps = tf.Variable(RANDOM(0).normal(size=(2, side, side, 3)), dtype="float32")
    kernel = tf.Variable(RANDOM(1).normal(size=(*window, 3, 5)), dtype="float32")

    def loss():
        return tf.reduce_sum(tf.sin(tf.nn.conv2d(maps, kernel, stride, padding)))

    with tf.GradientTape() as tape:
        value = loss()
    _, found = tf.function(lambda: value_and_gradients(loss, [maps, kernel]), autograph=False)()
    for ours, theirs in zip(found, tape.gradient(value, [maps, kernel]), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
def test_the_paper_trains_only_vgg19s_fifth_block_head_and_matching_layer(monkeypatch):
    random, tensors = RANDOM(0), {}
    for name, _, shape in vgg19.layers():
        fan_in = np.prod(shape[:-1])
        kernel = np.zeros(shape, "f") if name == "fc1" else random.standard_normal(shape, "f")
        tensors[f"{name}.kernel"] = kernel if name == "fc1" else kernel * float(2 / fan_in) ** 0.5
        tensors[f"{name}.bias"] = np.zeros(shape[-1], "f")
    monkeypatch.setattr(Weights, "read", lambda _: tensors)  # Spares writing half a gigabyte.
    tuner = FineTuner("vgg19", Weights((), False), ("matching", "tail", "head"), paper=True)
    tuner.start(None, seed=0)
    assert [tuple(k.shape) for k in tuner.head.kernels] == [(25088, 4096), (4096, 256), (256, 1)]
    assert np.abs(tuner.head.kernels[1].numpy()).max() == pytest.approx((6 / 4352) ** 0.5, 1e-3)

    batch = {"grey": random.random((2, 224, 224), "f")}, LABELS[:2], EVEN[:2]
    assert np.isfinite(tuner.train([batch], 1e-3, random))
    network = named_variables(tuner.trunk) | named_variables(tuner.tail)
    moved = {name[:6] for name, x in network.items() if not np.array_equal(x, tensors[name])}
    assert moved == {"block5"}
    layer, usual = tuner.matching.export(), MatchingLayer.usual(tuner.backbone)
    assert np.all(np.r_[layer.a, layer.b] != np.r_[usual.a, usual.b])
