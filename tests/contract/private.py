_SMALL_FOREST = {"n_estimators": 4, "max_depth": 5}
SETTINGS = {
    "private-forest": _SMALL_FOREST,
    "depth-weighted-forest": _SMALL_FOREST,
    "random-split-forest": _SMALL_FOREST,
    "private-boosted-trees": {"n_estimators": 8},
    "private-svm": {"n_components": 60},
    "output-perturbed-svm": {"n_components": 60},
    "private-svdd": {"n_components": 60},
    "private-svdd-classifier": {"n_components": 60},
    "dp-fermi": {"fairness": None},  # scikit-learn's checks give no groups; its siblings get them
    "fair-mapping": {"n_cells": 12},
}
EXCUSED = {
    "private-svdd": dict.fromkeys(
        ["check_outliers_fit_predict", "check_outliers_train"],
        "The radius is a private quantile on a grid, so it leaves out no exact number of rows.",
    )
}
