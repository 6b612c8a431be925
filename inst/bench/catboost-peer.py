"""Cross-validates CatBoost's defaults on one thread, for quality.R.

Usage: python catboost-peer.py <CSV file with `y` and `.fold`> [columns of labels...]

Prints the root mean squared error or the log loss, and the CPU seconds of one fit.
"""

import sys
import time

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor


def main() -> None:
    labels = [name for name in sys.argv[2:] if name]
    x = pd.read_csv(sys.argv[1], dtype=dict.fromkeys(labels, str))
    x[labels] = x[labels].fillna("missing")
    fold, y = x.pop(".fold"), x.pop("y")
    learner = CatBoostClassifier if "y" in labels else CatBoostRegressor
    losses = []
    start = time.process_time()
    for held in (fold == number for number in fold.unique()):
        model = learner(thread_count=1, verbose=0, allow_writing_files=False)
        model.fit(x[~held], y[~held], cat_features=[name for name in labels if name != "y"])
        if "y" in labels:
            observed = y[held].to_numpy()[:, None] == model.classes_
            chances = (model.predict_proba(x[held], thread_count=1) * observed).sum(axis=1)
            losses.extend(-np.log(np.maximum(chances, 1e-6)))
        else:
            losses.extend((model.predict(x[held], thread_count=1) - y[held]) ** 2)
    seconds = (time.process_time() - start) / fold.nunique()
    print(np.mean(losses) ** (1 if "y" in labels else 0.5), seconds)


if __name__ == "__main__":
    main()
