import numpy as np
import pytest

from derive.generated import box_cox, empirical, linear_to_normal
from derive.integrations import transform_plots as plots

pytest.importorskip("matplotlib")
X = linear_to_normal.sample(300, seed=0)


def test_the_six_pictures_show_the_transform():
    axes = plots.plot_transform(linear_to_normal.fit(X), X).axes
    x, density = axes[0].lines[0].get_data()
    np.testing.assert_allclose(density, 1.5 - x)
    x, cdf = axes[1].lines[0].get_data()
    np.testing.assert_allclose(cdf, 1.5 * x - x**2 / 2)
    np.testing.assert_allclose(axes[5].lines[1].get_ydata(), linear_to_normal.transform(np.sort(X)))


def test_the_counter_example_scrambles_the_strip():
    strips = [ax.collections[0] for ax in plots.plot_counter_example(linear_to_normal.fit(X), X).axes]
    kept, scrambled = (np.corrcoef(strip.get_offsets()[:, 0], strip.get_array())[0, 1] for strip in strips)
    assert kept > 0.95 and abs(scrambled) < 0.2


def test_columns_with_gaps_and_awkward_names(tmp_path):
    x = np.r_[X, np.nan]
    figure = plots.plot_columns({"cost in $ or $^": (box_cox.fit(x), x), "b": (empirical.fit(x), x)})
    figure.savefig(tmp_path / "columns.png", dpi=30)
    assert figure.axes[0].get_title("left") == "cost in $ or $^"
