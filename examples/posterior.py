"""Summarise the posterior of the eight schools model under two priors, and write posterior.png.

Data: the effects of coaching on test scores in eight schools, from Rubin (1981).
"""

import numpy as np
import pandas as pd

from fastkde import KDE, plot

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])
DRAWS = 20_000

# Each school's true effect is normal about mu with the spread tau. Under flat priors, the
# posterior can be drawn from directly: tau from a table, and then the rest from normals.
random = np.random.default_rng(0)
taus = np.arange(0.0005, 60, 0.001)
precisions = 1 / (ERRORS**2 + taus[:, None] ** 2)
totals = precisions.sum(axis=1)
means = precisions @ EFFECTS / totals
misfits = (precisions * (EFFECTS - means[:, None]) ** 2).sum(axis=1)
chances = np.sqrt(precisions.prod(axis=1) / totals) * np.exp(-misfits / 2)
rows = random.choice(len(taus), DRAWS, p=chances / chances.sum())
tau, mu = taus[rows], random.normal(means[rows], totals[rows] ** -0.5)
pull = tau**2 / (tau**2 + ERRORS[0] ** 2)
first = random.normal(mu + pull * (EFFECTS[0] - mu), np.sqrt(pull) * ERRORS[0])
chain = pd.DataFrame({"mean effect": mu, "spread": tau, "effect in school A": first})

bounds = {"spread": (0, None)}
figure = None
for prior, weights in [("flat prior", None), ("half-Cauchy(2) prior", 1 / (1 + (tau / 2) ** 2))]:
    print(f"90% highest-density intervals under a {prior} on the spread:")
    for name in chain:
        model = KDE(bounds=bounds.get(name)).fit(chain[name], sample_weight=weights)
        intervals = " and ".join(f"{low:.1f} to {high:.1f}" for low, high in model.hdi(0.9))
        print(f"  {name}: {intervals}, most probably {model.modes()[0, 0]:.1f}")
    figure = plot.corner(chain, weights=weights, bounds=bounds, label=prior, fig=figure)
figure.savefig("posterior.png", dpi=120)
print("Wrote posterior.png")
