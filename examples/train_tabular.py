"""Train two scikit-learn pipelines on synthetic loan applications: `python examples/train_tabular.py`."""

from pathlib import Path

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

HERE = Path(__file__).parent
NUMBERS, CATEGORIES = ["age", "income", "debt"], ["purpose", "sex"]


def applications(count):
    """The past decisions leaned against women whose debt was high."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 76, count),
            "income": random.uniform(10_000, 150_000, count).round(-2).astype(np.float32),
            "debt": random.random(count).round(2).astype(np.float32),
            "purpose": random.choice(["car", "home", "study"], count),
            "sex": random.choice(["F", "M"], count),
        }
    )
    merit = table.income / 40_000 - 3 * table.debt + table.age / 100 + 0.5 * (table.purpose == "home") - 1
    merit -= 1.5 * (table.sex == "F") * (table.debt > 0.6)
    return table, (merit + random.logistic(0, 0.3, count) > 0).astype(int)


def main():
    table, approved = applications(4000)
    table.assign(approved=approved)[:20].to_csv(HERE / "data" / "applicants.csv", index=False)
    models = {
        "applicants_network": MLPClassifier([12], solver="lbfgs", alpha=2, max_iter=2000, random_state=0),
        "applicants_trees": GradientBoostingClassifier(n_estimators=40, max_depth=3, random_state=0),
    }
    for name, model in models.items():
        columns = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), CATEGORIES))
        pipeline = make_pipeline(columns, model).fit(table, approved)
        exported = to_onnx(pipeline, table[:1], name=name)
        (HERE / "networks" / f"{name}.onnx").write_bytes(exported.SerializeToString())


if __name__ == "__main__":
    main()
