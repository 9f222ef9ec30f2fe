import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoatria import console
from autoatria.datasets.labels import parse_labels
from autoatria.errors import UserError
from autoatria.planning.planner import load_planner
from autoatria.training.recipe import load_recipe
from autoatria.words import parse_words


def recipe(*words):
    return load_recipe("default", parse_words(words))


@given(st.integers(1, 10**6))
def test_any_printed_duration_parses_back(seconds):
    assert recipe(f"budget={console.duration(seconds)}").budget == seconds


@pytest.mark.parametrize(("text", "seconds"), [("1.5h", 5400), ("10 min", 600), ("2Hours", 7200)])
def test_budgets_as_people_type_them(text, seconds):
    assert recipe(f"budget={text}").budget == seconds


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["budgit=5m"], "Did you mean 'budget'"),
        (["budget=10"], "with its unit"),
        (["budget=5m", "steps=9"], "both are set"),
        (["fold=first"], "such as 0 or 0,1, or all"),
        (["fold"], "key=value"),
        (["fold=1", "Fold=2"], "set twice"),
        (["roi.augmentation.rotaton=3"], "Did you mean 'roi.augmentation.rotation'"),
        (["device=gpu0"], "device=gpu0 is not valid"),
        (["roi=3"], "roi=3 is not valid"),
    ],
)
def test_mistakes_are_explained(words, message):
    with pytest.raises(UserError, match=message):
        recipe(*words)


def test_a_setting_reaches_both_stages_unless_it_names_one():
    both, one = recipe("augmentation.scaling=0", "fold=0,2"), recipe("roi.batch-size=5", "fold=ALL")
    assert (both.locator.augmentation.scaling, both.roi.augmentation.scaling, both.fold) == (0, 0, [0, 2])
    assert (one.locator.batch_size, one.roi.batch_size, one.fold) == (2, 5, ["all"])


def test_a_trainer_file_states_only_what_differs(tmp_path):
    (tmp_path / "mine.yml").write_bytes("\ufeffSteps: 70\r\noptimiser:\r\n  Learning Rate: 1e-3\r\n".encode())
    mine = load_recipe(tmp_path / "mine.yml", {})
    assert (mine.steps, mine.roi.optimiser.learning_rate, mine.roi.optimiser.decay) == (70, 0.001, 0.7)
    assert load_recipe(tmp_path / "mine.yml", {"budget": "1m"}).steps is None
    (tmp_path / "mine.yml").write_text("steps: 70\nsteps: 80\n")
    with pytest.raises(UserError, match="'steps' is set twice"):
        load_recipe(tmp_path / "mine.yml", {})


@pytest.mark.parametrize("text", ["0.6,0.6,1.25", "0.6x0.6x1.25", "[0.6, 0.6, 1.25]"])
def test_spacings(text):
    assert load_planner("default", {"spacing": text}).spacing == (0.6, 0.6, 1.25)


@pytest.mark.parametrize(
    "settings", [{"spacing": "1,1"}, {"spacing": "0,6,0,6,1"}, {"spacing": "nan,1,1"}, {"orientation": "RLS"}]
)
def test_impossible_geometry_is_refused(settings):
    with pytest.raises(UserError, match="is not valid"):
        load_planner("default", settings)


@given(
    st.dictionaries(
        st.from_regex(r"[A-Za-z][\w.]{0,8}", fullmatch=True), st.sets(st.integers(1, 999), min_size=1), min_size=1
    )
)
def test_labels_parse_back(labels):
    text = " , ".join(f"{name}: {' + '.join(map(str, values))}" for name, values in labels.items())
    assert parse_labels(text, {}) == {name: tuple(values) for name, values in labels.items()}
