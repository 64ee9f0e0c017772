"""How well detectors that learn from ordinary rows rank a real table's labelled rare class."""

import numpy as np

import fastkde
from benchmarks import datasets

CONTAMINATION, SPLITS, MOST_TRAINING = 0.05, 2, 2000

# The R package and table, the label's column, the values that mark an outlier, and columns to omit.
TABLES = {
    "Breast biopsies: malignant": ("MASS", "biopsy", "class", ["malignant"], ["ID"]),
    "Cell nuclei: malignant": ("dslabs", "brca", "y", ["M"], []),
    "Glass: not from a window": ("MASS", "fgl", "type", ["Con", "Tabl", "Head"], []),
    "Pima women: diabetic": ("MASS", "Pima.te", "type", ["Yes"], []),
    "Email: spam": ("DAAG", "spam7", "yesno", ["y"], []),
    "Credit cards: default": ("ISLR", "Default", "default", ["Yes"], []),
    "Loans: bad": ("modeldata", "credit_data", "Status", ["bad"], []),
    "Telephone customers: left": ("modeldata", "mlc_churn", "churn", ["yes"], []),
    "Computing jobs: long": ("modeldata", "hpc_data", "class", ["L"], []),
}


def labelled(name):
    """A table's numeric columns, and whether each row is an outlier."""
    package, table, label, rare, omitted = TABLES[name]
    frame = datasets.frame(package, table)
    numbers = frame.select_dtypes("number").drop(columns=["rownames", *omitted]).dropna()
    return numbers.to_numpy(float), frame[label][numbers.index].isin(rare).to_numpy()


def peer_scores(X, Q):
    """Higher is more ordinary. The distances are between standardised rows."""
    from sklearn.ensemble import IsolationForest
    from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

    X, Q = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, Q))
    return {
        "Isolation Forest": IsolationForest(random_state=0).fit(X).score_samples(Q),
        "LOF": LocalOutlierFactor(novelty=True).fit(X).score_samples(Q),
        "5-NN distance": -NearestNeighbors().fit(X).kneighbors(Q)[0][:, -1],
    }


def rankings(name, tiny):
    """The training size, each detector's ROC area, and the share of ordinary rows that we flag."""
    from sklearn.metrics import roc_auc_score

    rows, rare = labelled(name)
    areas, flagged = {}, []
    for split in range(1 if tiny else SPLITS):
        ordinary = np.random.default_rng(split).permutation(np.flatnonzero(~rare))
        training = ordinary[: min(len(ordinary) // 2, 200 if tiny else MOST_TRAINING)]
        X, Q, truth = rows[training], np.delete(rows, training, axis=0), np.delete(rare, training)
        detector = fastkde.OutlierDetector(contamination=CONTAMINATION).fit(X)
        scores = {"`OutlierDetector()`": detector.score_samples(Q), **peer_scores(X, Q)}
        for method, own in scores.items():
            areas.setdefault(method, []).append(roc_auc_score(~truth, own))
        flagged.append(np.mean(detector.predict(Q[~truth]) == -1))
    return X.shape, {name: float(np.mean(own)) for name, own in areas.items()}, np.mean(flagged)
