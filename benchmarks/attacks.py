"""The attacks on Adult: an overfitted forest beside the private model at ε = 1."""

import numpy as np
import pandas as pd
from real_tables import adult
from sklearn.ensemble import RandomForestClassifier

import evenveil as ev


def main():
    parts = adult()
    X, y, sex = (pd.concat([getattr(part, n) for part in parts]) for n in ("X", "y", "groups"))
    member = np.arange(len(X)) < len(parts[0].X)
    encoded = pd.get_dummies(X).to_numpy(np.float32)
    forest = RandomForestClassifier(50, random_state=0).fit(encoded[member], y[member])
    private = ev.PrivateFairClassifier(1.0).fit(
        X[member], y[member], sensitive_features=sex[member]
    )
    for name, model, rows in (("forest", forest, encoded), ("ε = 1", private, X)):
        found = ev.attack(model, rows, y, member=member, sensitive_features=sex).to_dict()
        print(f"{name}: {found['verdict']}, ε ≥ {found['canaries']['epsilon_lower_bound']:.2f}")
        for attack in found["membership"]:
            figures = attack["overall"] | attack["overall"]["true_positive_rate_at"]
            shown = (f"{k} {figures[k]['value']:.3f}" for k in ("accuracy", "auc", "0.01", "0.001"))
            groups = attack["attributes"][0]["groups"]
            each = (f"{g['group'][0]} {g['accuracy']['value']:.3f}" for g in groups)
            print(f"  {attack['attack']}:", *shown, *each, sep="  ")
        for guess in found["attribute_inference"]:
            print(f"  sex from {guess['from']}: {guess['accuracy']['value']:.3f}")


if __name__ == "__main__":
    main()
