SETTINGS = {
    "dp-fermi": {"fairness": None},  # scikit-learn's checks give no groups; its siblings get them
    "fair-mapping": {"n_cells": 12},
}
