"""Models of tables, as skl2onnx and onnxmltools write them, called on a record and compared with ONNX Runtime."""

import numpy as np
import pandas
import pytest
from onnxruntime import InferenceSession
from skl2onnx import to_onnx
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from nesalc.analysis.evaluate import evaluate
from nesalc.diagnostics import InputError
from nesalc.networks import load_network
from tests.support.programs import compiled
from tests.support.tabular import APPLICANT, parsed

pytestmark = pytest.mark.filterwarnings("ignore")  # Training is cut short.

PURPOSES = np.array(["car", "home", "study"])
RANDOM = np.random.default_rng(0)
TABLE = pandas.DataFrame(
    {
        "age": RANDOM.integers(18, 76, 200),
        "debt-ratio": RANDOM.random(200, np.float32),
        "owns_home": RANDOM.random(200) < 0.5,
        "purpose": RANDOM.choice(PURPOSES, 200),
    }
)
FLAT = np.column_stack([TABLE.iloc[:, :3], TABLE.purpose.to_numpy()[:, None] == PURPOSES]).astype(np.float32)
SCORES = FLAT @ [0.02, -2, 0.5, 0, 0.4, -0.4] + RANDOM.normal(0, 0.2, 200)
TWO, THREE = np.digitize(SCORES, [0.2]), np.digitize(SCORES, [-0.2, 0.6])
FEW = {"n_estimators": 4, "max_depth": 3, "random_state": 0}


def ours(model, call="f(a)"):
    """For each row. Some of them lie on a threshold."""
    text = f'{APPLICANT} network f = "" property p(a: Applicant): {{ true }} y <- {call} {{ y == 0 }}'
    query = compiled(text, models={"f": model.SerializeToString()}).instances[0].query
    given = dict(zip(query.inputs, np.split(FLAT.T.astype(float), [1, 2, 3]), strict=True))
    return evaluate([query.outputs["y"].node], given)[query.outputs["y"].node].T


def theirs(model, **others):
    session = InferenceSession(model.SerializeToString())
    columns = {name.replace("-", "_"): TABLE[[name]].to_numpy() for name in TABLE} | {"flat": FLAT} | others
    scores = session.run(None, {each.name: columns[each.name] for each in session.get_inputs()})[-1]
    return np.array([[*row.values()] for row in scores]) if isinstance(scores, list) else scores.reshape(len(TABLE), -1)


def pipeline(estimator, numbers="passthrough", strings=None):
    parts = (numbers, ["debt-ratio"]), (strings or preprocessing.OneHotEncoder(), ["purpose"])
    return make_pipeline(make_column_transformer(*parts, remainder="passthrough"), estimator)


PIPELINES = {
    "tree": (pipeline(DecisionTreeClassifier(max_depth=4)), THREE),
    "forest": (pipeline(ensemble.RandomForestClassifier(**FEW)), np.array(["no", "yes"])[TWO]),
    "two targets": (pipeline(ensemble.ExtraTreesRegressor(**FEW)), np.column_stack([SCORES, THREE])),
    "boosted": (pipeline(ensemble.GradientBoostingClassifier(**FEW), preprocessing.StandardScaler()), TWO),
    "three classes": (pipeline(ensemble.GradientBoostingClassifier(**FEW)), THREE),
    "histograms": (pipeline(ensemble.HistGradientBoostingClassifier(max_iter=3)), TWO),
    "adaboost": (pipeline(ensemble.AdaBoostClassifier(n_estimators=3)), TWO),
    "perceptron": (pipeline(MLPClassifier((4,), max_iter=2), strings=preprocessing.OneHotEncoder(drop="first")), TWO),
    "ordinal": (
        pipeline(LogisticRegression(), preprocessing.Binarizer(threshold=0.5), preprocessing.OrdinalEncoder()),
        TWO,
    ),
    "bins": (pipeline(LogisticRegression(), preprocessing.KBinsDiscretizer(3, encode="onehot-dense")), TWO),
    "target means": (pipeline(LogisticRegression(), strings=preprocessing.TargetEncoder()), TWO),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_scikit_learn(name):
    estimator, targets = PIPELINES[name]
    model = to_onnx(estimator.fit(TABLE, targets), TABLE[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    np.testing.assert_allclose(ours(model), theirs(model), atol=1e-5)


@pytest.mark.parametrize("targets", [TWO, THREE, SCORES], ids=["two classes", "three classes", "regression"])
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosting_libraries(library, targets):
    onnxmltools, module = pytest.importorskip("onnxmltools"), pytest.importorskip(library)
    prefix, quiet, fitting = ("XGB", {}, {})
    if library == "lightgbm":
        prefix, quiet, fitting = "LGBM", {"verbose": -1, "min_data_per_group": 2}, {"categorical_feature": [0]}
    kind = getattr(module, prefix + ("Regressor" if targets is SCORES else "Classifier"))
    estimator = kind(n_jobs=1, **FEW, **quiet).fit(FLAT, targets, **fitting)
    types = [("flat", onnxmltools.convert.common.data_types.FloatTensorType([None, 6]))]
    model = getattr(onnxmltools, f"convert_{library}")(estimator, initial_types=types)
    np.testing.assert_allclose(ours(model), theirs(model), atol=1e-5)
    expected = getattr(estimator, "predict_proba", estimator.predict)(FLAT)
    np.testing.assert_allclose(ours(model), expected.reshape(len(FLAT), -1), atol=1e-5)


TABLE_OF_FIVE = "table = Constant <value = float[5, 2] {1, 2, 3, 5, 8, 13, 21, 34, 55, 89}> ()"
POSITIONS = np.searchsorted(PURPOSES, TABLE[["purpose"]].to_numpy(str))
GRAPHS = {
    "embedding": ("int64[N, 1] purpose", f"{TABLE_OF_FIVE} rows = Gather (table, purpose) y = Flatten (rows)"),
    "shared embedding": (
        "int64[N, 1] purpose",
        f"{TABLE_OF_FIVE} k = Constant <value_int = -4> () "
        "at = Add (purpose, k) r = Gather (table, at) y = Flatten (r)",
    ),
    "one-hot": (
        "int64[N, 1] purpose",
        "n = Constant <value_int = 4> () v = Constant <value_floats = [-1.0, 3.0]> () "
        "marks = OneHot <axis = 1> (purpose, n, v) y = Flatten (marks)",
    ),
    "strings to strings": (
        "string[N, 1] purpose",
        'kind = ai.onnx.ml.LabelEncoder <keys_strings = ["home", "study"], values_strings = ["a", "b"]> (purpose) '
        'y = ai.onnx.ml.LabelEncoder <keys_strings = ["b", "_Unused"], values_floats = [2.0, 5.0]> (kind)',
    ),
    "whole keys": (
        "int64[N, 1] age",
        "y = ai.onnx.ml.LabelEncoder <keys_int64s = [30, 31], values_floats = [1.0, 2.0], default_float = 9.0> (age)",
    ),
    "a choice by truth": (
        "bool[N, 1] owns_home, float[N, 1] debt_ratio",
        "less = Neg (debt_ratio) y = Where (owns_home, debt_ratio, less)",
    ),
    **{
        f"{name} {last}": (
            "float[N, 6] flat",
            "s = Constant <value_ints = [2, 4, 5, 3]> () tied = Gather <axis = 1> (flat, s) "
            f"at = {name} <axis = 1, select_last_index = {last}> (tied) y = Cast <to = 1> (at)",
        )
        for name in ("ArgMax", "ArgMin")
        for last in (0, 1)
    },
}


@pytest.mark.parametrize("name", GRAPHS)
def test_operators_on_categories(name):
    model = parsed(*GRAPHS[name])
    expected = theirs(model, **({"purpose": POSITIONS} if GRAPHS[name][0].endswith("int64[N, 1] purpose") else {}))
    assert len(np.unique(expected)) > 1
    np.testing.assert_allclose(ours(model), expected, atol=1e-6)


def test_a_list_of_categories_fills_one_input():
    body = 'y = ai.onnx.ml.LabelEncoder <keys_strings = ["car", "home"], values_floats = [1.0, 2.0]> (words)'
    model, words = parsed("string[N, 2] words", body), TABLE[["purpose"]].assign(other="home").to_numpy()
    np.testing.assert_array_equal(ours(model, 'f([a.purpose, "home"])'), theirs(model, words=words))


def test_an_operator_that_reads_the_letters_of_a_string_is_refused():
    with pytest.raises(InputError, match="Cast is not supported on strings"):
        load_network(parsed("string[N, 1] word", "y = Cast <to = 1> (word)").SerializeToString())
