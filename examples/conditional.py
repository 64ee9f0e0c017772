"""Forecast the wait for Old Faithful from the last eruption's length, and write conditional.png.

Data: 272 eruptions of the Old Faithful geyser (Azzalini and Bowman 1990, as shipped with R).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from fastkde import KDE, plot

faithful = pd.read_csv(Path(__file__).parent / "data" / "faithful.csv")
model = KDE().fit(faithful)
forecasts = {"of unknown length": model.marginal("waiting")}
for minutes in (2, 3.5, 4.5):
    forecasts[f"of {minutes} minutes"] = model.conditional({"eruptions": minutes})

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for length, wait in forecasts.items():
    intervals = " or ".join(f"{low:.0f} to {high:.0f}" for low, high in wait.hdi(0.8))
    print(f"After an eruption {length}, 80% of waits are {intervals} minutes.")
    plot.density(wait, ax, limits=(35, 105), label=f"after an eruption {length}")
ax.set(xlabel="wait (minutes)", ylim=(0, 0.09))
ax.legend(loc="upper left", fontsize="small")
figure.savefig("conditional.png", dpi=100)
print("Wrote conditional.png")

# What the eruption's length tells of the wait, on rows that the model has not seen.
seen, unseen = KDE().fit(faithful[:200]), faithful[200:]
informed = seen.conditional_score_samples(unseen, given="eruptions").mean()
uninformed = seen.marginal("waiting").score_samples(unseen["waiting"]).mean()
print(f"Knowing the length gains {informed - uninformed:.2f} nats a forecast.")
