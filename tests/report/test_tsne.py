import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from pct_tf.errors import InputError
from pct_tf.report.tsne import language_mixing, plot_mask_states


@pytest.fixture(autouse=True)
def one_thread():
    """On so few points, t-SNE's threads only wait for each other."""
    with threadpool_limits(1):
        yield


def states_of(table, apart=()):
    states = np.random.default_rng(0).normal(size=(len(table), 16))
    for axis, language in enumerate(apart):
        states[table["group"] == language, axis] += 30
    return states


def test_mixing_is_one_for_like_languages_and_zero_for_one_apart(make_table):
    table = make_table(["en", "fr", "ar"], pairs=300).iloc[200:]
    groups = table["group"].to_numpy()
    assert language_mixing(states_of(table), groups) == pytest.approx({"en": 1, "fr": 1, "ar": 1}, abs=0.06)
    assert language_mixing(states_of(table, apart=["ar"]), groups)["ar"] == 0


def test_translations_alone_do_not_count_as_mixing():
    # Each row is nearest to its own 11 translations, and next to the other rows of its language.
    pair, language = np.eye(20)[np.tile(np.arange(20), 12)], np.eye(12).repeat(20, axis=0)
    mixing = language_mixing(np.hstack([2 * pair, language]), language.argmax(axis=1))
    assert list(mixing.values()) == [0] * 12


def test_six_panels_show_their_numbers(tmp_path, make_table, labels):
    table = make_table(["en", "ar", "ur", "fr"], pairs=15)
    panels = [("DP", table, states_of(table, apart=["ar", "ur"])), ("$_$", table, states_of(table))]
    summaries = plot_mask_states(panels, labels, tmp_path / "figure.svg", 0)["panels"]
    assert [each["languages"] for each in summaries] == [["en", "ar", "ur", "fr"], ["en", "ar"], ["en", "ur"]] * 2
    assert summaries[1]["mixing"] == 0 and summaries[4]["mixing"] > 0.8
    figure = (tmp_path / "figure.svg").read_text()
    assert "(f) $_$: en and ur" in figure
    assert all(f"language mixing {each['mixing']:.2f}" in figure for each in summaries)


@pytest.mark.parametrize(("languages", "views"), [(["de", "ja"], [["de", "ja"]] * 2), (["en"], [["en"]])])
def test_a_small_task_without_arabic_or_urdu_is_drawn(tmp_path, make_table, labels, languages, views):
    table = make_table(languages, pairs=3)
    summaries = plot_mask_states([("run", table, states_of(table))], labels, tmp_path / "figure.png", 0)["panels"]
    assert [each["languages"] for each in summaries] == views
    assert (summaries[0]["mixing"] is None) == (len(languages) == 1)
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("figure.txt", lambda states: states, "ends in .png"),
        ("figure.png", lambda states: states[1:], "a state for each"),
        ("figure.png", lambda states: states * np.nan, "diverged"),
    ],
)
def test_bad_input_is_refused(tmp_path, make_table, labels, name, spoil, message):
    table = make_table()
    with pytest.raises(InputError, match=message):
        plot_mask_states([("run", table, spoil(states_of(table)))], labels, tmp_path / name, 0)
    assert not list(tmp_path.iterdir())
