import numpy as np
import pytest
from click.testing import CliRunner

import derive
from derive.cli import main


@pytest.mark.parametrize("style", ["standalone", "linked"])
def test_a_style_that_holds_fit_fits_and_saves(style):
    module = derive.build("gaussian", style=style)
    fit = module.fit([[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0])
    np.testing.assert_allclose(module.from_json(fit.to_json()).coef, [2.5])
    assert type(fit).__module__.startswith("derive.runtime") == (style == "linked")


def test_an_unknown_style_is_refused_by_name():
    with pytest.raises(ValueError, match="no style 'linkd'; did you mean `linked`"):
        derive.build("huber", style="linkd")


def test_the_drift_check_minds_the_style(tmp_path, root):
    def build(*options):
        return CliRunner().invoke(main, ["build", "huber", "-o", str(tmp_path), *options])

    assert build("--style", "fortran").exit_code == 2 and not list(tmp_path.iterdir())
    assert build("--style", "linked").exit_code == 0
    assert (tmp_path / "huber.py").read_text() == (root / "generated" / "huber.py").read_text()
    assert build("--style", "linked", "--check").exit_code == 0
    assert build("--check").exit_code == 1
