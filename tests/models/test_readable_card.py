import json
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from sonomatch.models.finder.ready_made import PACKAGED
from sonomatch.models.saved.folder import load_model, model_digest, save_model
from sonomatch.models.saved.readable_card import CARD_FILE, readable_card

FORMATS = Path(__file__).parents[1] / "format"
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def card_of(folder):
    return json.loads((folder / "model.json").read_bytes())["card"]


@pytest.mark.parametrize("name", ["v1/svm-model", "v1/run/model", "v2/svm-model"])
def test_an_old_folder_opens_without_a_page_and_is_saved_with_one(name, tmp_path):
    assert not (FORMATS / name / CARD_FILE).exists()
    model = load_model(FORMATS / name)
    save_model(model, tmp_path)
    page, held_out = (tmp_path / CARD_FILE).read_text(), model.card["held_out"]
    assert "**Caution: this model was made with simulated data.**" in page
    assert f"| {held_out['auc']:.3f} ({held_out['auc_low']:.3f}–" in page
    assert f"threshold of {model.classifiers[0].threshold:.3f}" in page
    (tmp_path / CARD_FILE).write_text("Notes of my own")
    assert model_digest(load_model(tmp_path)) == model_digest(model)


def test_a_folds_model_points_to_the_runs_model(tmp_path):
    model = load_model(FORMATS / "v2/svm-model")
    save_model(model.model_copy(update={"card": {}}), tmp_path / "fold")
    assert "has no results of its own" in (tmp_path / "fold" / CARD_FILE).read_text()


def test_the_packaged_page_is_current_and_gives_the_outside_results_first():
    page = (PACKAGED / CARD_FILE).read_text()
    assert page == readable_card("pretrained", card_of(PACKAGED))
    assert page.index("| OASBUD |") < page.index("| BrEaST |") < page.index("| No outline |")


def test_a_model_without_a_threshold_claims_no_sensitivity():
    card = card_of(FORMATS / "v2/svm-model") | {"threshold": None}
    card["held_out"] |= {"sensitivity": None, "specificity": None}
    page = readable_card("weak", card)
    assert "makes no calls" in page
    assert ") | – | – |" in page


def test_a_covariate_is_shown_with_its_training_range():
    card = card_of(FORMATS / "v2/svm-model") | {"covariate_limits": {"age": [10, 100]}}
    card["inputs"]["covariates"] = ["age"]
    assert "Covariates: age (40 to 70 in training)." in readable_card("aged", card)


@given(st.text("ab1 \n\\`*_[]()<>|&#~!-+=.:/;", min_size=1).filter(str.strip))
@example("<img src=x onerror=alert(1)> [a](http://b) | **c** &amp;\n# d")
@example("1. first")
@example("---")
def test_users_text_stays_text(words):
    def tokens(text):
        card = card_of(PACKAGED) | {"data_check": [text], "methods": [text]}
        card["outside_results"][0]["name"] = card["training_data"]["name"] = text
        card["inputs"]["covariates"] = [text]
        blocks = PARSER.parse(readable_card(text, card))
        return [each for block in blocks for each in (block.children or [block])]

    found, expected = tokens(words), tokens("PLAIN")
    assert [each.type for each in found] == [each.type for each in expected]
    shown = " ".join(words.split())
    assert [each.content for each in found] == [
        each.content.replace("PLAIN", shown) for each in expected
    ]
