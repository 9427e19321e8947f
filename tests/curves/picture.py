"""Draws the picture of the manual's page on curves: python -m tests.curves.picture"""

from pathlib import Path

import numpy as np
import pandas as pd

from derive.generated import michaelis_menten
from derive.integrations.plots import plot_curve


def draw(path):
    conc = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)  # Treloar (1974)
    rate = pd.Series([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200], name="rate")
    plot_curve(michaelis_menten.fit(conc, rate), conc, rate).savefig(path, dpi=110)


if __name__ == "__main__":
    draw(Path(__file__).resolve().parents[2] / "docs" / "images" / "curve.png")
