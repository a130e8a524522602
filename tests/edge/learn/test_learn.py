import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits, load_wine, make_blobs, make_classification
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from bitlens.edge.errors import InputError, ModelError
from bitlens.edge.learn import ELM, SVC, NotFittedError, ParticleSwarmSearch, SaEELM

X, Y = load_digits(return_X_y=True)
X = X / 16
TRAIN, TEST = slice(600), slice(600, None)
LEARNERS = [
    ELM(200, random_state=0),
    SaEELM(100, generations=2, random_state=0),
    SVC(C=5),
    SVC(kernel="linear"),
    ParticleSwarmSearch(n_particles=3, max_iter=2, cv=2, max_samples=150, random_state=0),
]


@pytest.fixture(params=LEARNERS, ids=repr)
def learner(request):
    return clone(request.param)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": 30, "gamma": 0.3},
        {"C": 0.01, "gamma": "auto"},
        {"kernel": "linear", "C": 0.5},
        {"class_weight": "balanced"},
        {"class_weight": {0: 5}, "decision_function_shape": "ovo"},
        {"cache_size": 0.01},
    ],
    ids=str,
)
def test_the_svm_is_libsvms(options, classes):
    shares = [0.12] * (classes - 1)
    features, labels = make_classification(
        700, 12, n_informative=6, n_classes=classes, weights=shares, flip_y=0.05, random_state=1
    )
    features += 3
    ours, theirs = (
        kind(tol=1e-5, **options).fit(features[:500], labels[:500]) for kind in (SVC, svm.SVC)
    )
    unseen = features[500:]
    close = np.isclose(ours.decision_function(unseen), theirs.decision_function(unseen), atol=0.01)
    assert close.mean() > 0.995  # a vote can tip
    assert np.mean(ours.predict(unseen) == theirs.predict(unseen)) >= 0.995
    assert len({*ours.support_} ^ {*theirs.support_}) <= 3


def test_sample_weights_are_libsvms():
    weights = np.random.default_rng(0).choice([0.2, 1, 4], 600)
    ours, theirs = (kind().fit(X[TRAIN], Y[TRAIN], weights) for kind in (SVC, svm.SVC))
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=0.005)
    assert np.mean(ours.predict(X) == theirs.predict(X)) > 0.998


def test_the_svms_memory_is_bounded():
    features, labels = make_blobs(6000, 4, centers=2, cluster_std=4, random_state=0)
    tracemalloc.start()
    fitted = SVC(cache_size=5).fit(features, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6  # the whole kernel would be 144 MB
    assert fitted.score(features, labels) > 0.7


def test_an_elm_is_a_ridge_regression_on_its_hidden_layer():
    elm = ELM(80, alpha=3, activation="tanh", random_state=0).fit(X[TRAIN], Y[TRAIN])
    hidden = np.tanh(X @ elm.hidden_weights_[:-1] + elm.hidden_weights_[-1])
    ridge = Ridge(3 * hidden[TRAIN].var(axis=0).mean()).fit(hidden[TRAIN], np.eye(10)[Y[TRAIN]])
    np.testing.assert_allclose(elm.decision_function(X), ridge.predict(hidden), atol=2e-3)


def test_partial_fits_add_up_to_one_fit_even_across_a_file(tmp_path):
    order = np.argsort(Y, kind="stable")
    ELM(100, random_state=1).partial_fit(X[order[:50]], Y[order[:50]], range(10)).save(
        tmp_path / "elm.npz"
    )
    parts = ELM.load(tmp_path / "elm.npz")
    for rows in np.array_split(order[50:], 7):
        parts.partial_fit(X[rows], Y[rows])
    whole = ELM(100, random_state=1).fit(X, Y)
    np.testing.assert_allclose(parts.decision_function(X), whole.decision_function(X), atol=2e-3)
    with pytest.raises(InputError, match="11 is a new class"):
        parts.partial_fit(X[:1], [11])


def test_evolution_lowers_the_error_and_beats_a_plain_elm():
    evolved = SaEELM(40, generations=12, random_state=0).fit(X[TRAIN], Y[TRAIN])
    plain = ELM(40, random_state=0).fit(X[TRAIN], Y[TRAIN])
    assert (np.diff(evolved.validation_errors_) <= 0).all()
    assert evolved.validation_errors_[-1] < evolved.validation_errors_[0]
    assert evolved.strategy_chances_.std() > 0
    assert evolved.score(X[TEST], Y[TEST]) > plain.score(X[TEST], Y[TEST])


def test_the_swarm_finds_what_a_grid_search_finds():
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 5, (1500, 2))
    squares = points.astype(int).sum(axis=1) % 2  # too fine for the default gamma
    data, unseen = (points[:400], squares[:400]), (points[400:], squares[400:])
    swarm = ParticleSwarmSearch(C_range=(1, 30), n_particles=5, patience=3, cv=3, random_state=0)
    swarm.fit(*data)
    grid = GridSearchCV(svm.SVC(), {"C": [1, 10, 30], "gamma": [0.3, 1, 3]}, cv=3).fit(*data)
    assert swarm.score(*unseen) > max(grid.score(*unseen) - 0.02, SVC().fit(*data).score(*unseen))
    checked = cross_val_score(svm.SVC(**swarm.best_params_), *data, cv=3).mean()
    assert swarm.best_score_ == pytest.approx(checked, abs=0.07)


def test_ties_go_to_the_smaller_c():
    data = make_blobs(60, centers=2, cluster_std=0.1, random_state=0)
    assert ParticleSwarmSearch(random_state=0).fit(*data).best_params_["C"] < 0.2


def test_they_work_in_pipelines_and_cross_validation(learner):
    assert is_classifier(learner)
    pipeline = make_pipeline(StandardScaler(), learner)
    assert cross_val_score(pipeline, X[TRAIN], Y[TRAIN], cv=2).mean() > 0.75


def test_a_saved_learner_gives_the_same_labels_and_holds_no_pickle(learner, tmp_path):
    names = np.array([*"零一二三四五六七八九"], object)[Y]
    assert learner.fit(X[TRAIN].tolist(), names[TRAIN]) is learner
    assert learner.score(X[TEST], names[TEST]) > 0.85
    learner.save(path := tmp_path / "saved.npz")
    assert all(x.dtype != object for x in np.load(path, allow_pickle=False).values())
    for copy in (type(learner).load(path), pickle.loads(pickle.dumps(learner))):
        assert repr(copy) == repr(learner)
        np.testing.assert_array_equal(copy.predict(X), learner.predict(X))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(ModelError, match=r"saved\.npz: not a saved classifier, or damaged"):
        type(learner).load(path)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (np.where(np.eye(40, 64, 3), np.nan, X[:40]), Y[:40], "NaN, at row 0, column 3"),
        (X[:40], np.ones(40), "only one class"),
        (X[:40, 0], Y[:40], r"not shape \(40,\)"),
        (X[:0], Y[:0], r"not shape \(0, 64\)"),
        (X[:40], Y[:39], "one label for each of X's 40 rows"),
        (X[:40], Y[:40] + 0.5, "continuous"),
        ([["a"], ["b"]], [0, 1], "real numbers"),
    ],
)
def test_bad_data_is_named(learner, features, labels, message):
    with pytest.raises(InputError, match=message):
        learner.fit(features, labels)


def test_use_before_fitting_or_with_other_features_is_named(learner):
    with pytest.raises(NotFittedError, match="call fit first") as caught:
        learner.predict(X)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), NotFittedError)
    with pytest.raises(InputError, match=r"63 features, but \w+ is expecting 64"):
        learner.fit(X[:100], Y[:100]).predict(X[:, 1:])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "learner",
    [ELM(50), SaEELM(20, generations=1), SVC(), ParticleSwarmSearch(n_particles=3, max_iter=2)],
    ids=repr,
)
def test_they_pass_scikit_learns_checks(learner):
    # As for scikit-learn's own SVC: gamma ignores the weights, and the solver stops at `tol`.
    declared = {"check_sample_weight_equivalence_on_dense_data"} if type(learner) is SVC else set()
    results = estimator_checks.check_estimator(learner, on_fail=None)
    assert {x["check_name"] for x in results if x["status"] == "failed"} == declared
    estimator_checks.check_dataframe_column_names_consistency(type(learner).__name__, learner)


def test_reordered_columns_are_an_error_even_across_a_file(learner, tmp_path):
    wine = load_wine()
    table = pd.DataFrame(StandardScaler().fit_transform(wine.data), columns=wine.feature_names)
    learner.fit(table, wine.target).save(tmp_path / "saved.npz")
    for each in (learner, type(learner).load(tmp_path / "saved.npz")):
        assert each.score(table, wine.target) == each.score(table.to_numpy(), wine.target) > 0.95
        with pytest.raises(InputError, match="same order"):
            each.predict(table[table.columns[::-1]])
    assert not hasattr(learner.fit(table.to_numpy(), wine.target), "feature_names_in_")


def test_reordered_columns_are_an_error_when_their_names_are_numbers():
    wine = load_wine()
    learner = SVC().fit(table := pd.DataFrame(wine.data), wine.target)
    with pytest.raises(InputError, match="same order"):
        learner.predict(table.iloc[:, ::-1])


def test_they_need_numpy_alone():
    program = """
import sys
from bitlens.edge.learn import SVC
print(SVC().fit([[0], [1]], ["a", "b"]).predict([[2]])[0])
print({"sklearn", "scipy", "torch", "cv2", "onnxruntime"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"b", b"set()"]
