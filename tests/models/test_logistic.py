import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from sonomatch.models.fitting.kernel_mean import Block, fit_kernel_mean
from sonomatch.models.fitting.logistic import fit_linear_head


@given(st.integers(0, 99), st.sampled_from([3, 200]), st.sampled_from([0.01, 1, 100]))
def test_the_fit_is_the_optimum_of_the_class_weighted_loss(seed, width, c):
    random = np.random.default_rng(seed)
    labels = (np.arange(45) % 3 == 0).astype(int)
    features = random.normal(size=(45, width)) + 0.4 * labels[:, None]
    head = fit_linear_head(features, labels, c)
    pull = c * np.where(labels, 1.5, 0.75) * (labels - expit(head(features)))
    assert pull.sum() == pytest.approx(0, abs=1e-4 * c)
    assert head.layers[0][0][:, 0] == pytest.approx(pull @ head.scaler(features), abs=1e-4 * c)


def test_constant_features_give_even_odds():
    rows, features = np.arange(60), np.ones((60, 4))
    blocks, labels = {"a": Block(features, features[:, None], 1)}, (rows % 3 == 0).astype(int)
    fit = fit_kernel_mean(blocks, labels, rows * 0, (1,), [(rows[:30], rows[30:])])
    assert fit.heads["a"](features) == pytest.approx(0)
    assert fit_linear_head(features, labels, 1)(features) == pytest.approx(0)


def test_repeating_a_blocks_features_does_not_raise_its_say():
    random, rows = np.random.default_rng(0), np.arange(60)
    labels = rows % 2
    first, second = random.normal(size=(2, 60, 5)) + 0.5 * labels[:, None]
    splits = [(rows[:30], rows[30:]), (rows[30:], rows[:30])]

    def scores(blocks):
        weighed = {k: Block(x, x[:, None], {"a": 1, "b": 0.5}[k]) for k, x in blocks.items()}
        fit = fit_kernel_mean(weighed, labels, np.zeros(60, int), (0.3, 3), splits)
        return sum(head(blocks[name]) for name, head in fit.heads.items())

    assert scores({"a": first, "b": np.tile(second, 7)}) == pytest.approx(
        scores({"a": first, "b": second})
    )


def fitted(copies, labels, sets):
    rows = np.arange(len(labels))
    splits = [(rows[rows % 4 < 2], rows[rows % 4 >= 2])]
    block = Block(copies[:, 0], copies, 1)
    head = fit_kernel_mean({"a": block}, labels, sets, (0.01,), splits).heads["a"]
    return head.gradient(head.scaler.centre)


def test_a_feature_that_augmentation_moves_counts_for_less():
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    copies = np.repeat(random.normal(size=(400, 1, 2)) + labels[:, None, None], 4, axis=1)
    copies[:, :, 1] += [1, -1, 2, -2]
    steady, moved = fitted(copies, labels, np.zeros(400, int))
    assert 0 < moved < 0.7 * steady


def test_a_sets_look_does_not_stand_in_for_its_share_of_cancers():
    random, sets = np.random.default_rng(0), np.arange(600) // 300
    labels = (random.random(600) < np.where(sets, 0.8, 0.2)).astype(int)
    features = np.c_[random.normal(size=600) + labels, sets]
    sign, look = fitted(features[:, None], labels, sets)
    assert abs(look) < 0.3 * sign
