"""The estimators side by side as h and k vary, drawn into old_faithful.png.

Data: 272 eruptions of the Old Faithful geyser (Azzalini and Bowman 1990, as shipped with R).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from fastkde import KDE, GaussianDensity, KNNDensity, plot

faithful = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")
eruptions = faithful["eruptions"].rename("eruption (minutes)")
PANELS = {
    "Hypercube window": {f"h = {h}": KDE(h, kernel="hypercube") for h in (0.15, 0.55, 2.05)},
    "Gaussian kernel": {f"h = {h}": KDE(h) for h in (0.04, "auto", 0.6)},
    "Nearest neighbours": {f"k = {k}": KNNDensity(k) for k in (15, 40, 120)},
    "One Gaussian": {"maximum likelihood": GaussianDensity()},
}

figure, axes = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
for ax, (title, models) in zip(axes[:, :2].flat, PANELS.items(), strict=True):
    ax.hist(eruptions, bins=24, density=True, color="0.88")
    for label, model in models.items():
        plot.density(model.fit(eruptions), ax, limits=(1, 6), label=label, linewidth=1.2)
    ax.set(title=title, ylim=(0, 1.1))
    ax.legend()
for ax, model in zip(axes[:, 2], (KDE(), GaussianDensity()), strict=True):
    plot.density(model.fit(faithful), ax, mass=(0.95, 0.68, 0.25), limits=[(0, 7), (30, 110)])
    ax.plot(*faithful.to_numpy().T, "k.", markersize=2, alpha=0.25)
    ax.set_title(f"{model}, in two dimensions")
figure.savefig("old_faithful.png", dpi=90)
print("Wrote old_faithful.png")
