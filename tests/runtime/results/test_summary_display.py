"""A summary as the last line of a notebook's cell."""

import pickle

from derive.generated import gaussian


def test_a_summary_is_text_that_shows_as_a_table():
    fit = gaussian.fit([1, 2, 3, 4], [1, 3, 2, 5])
    summary = fit.summary()
    assert isinstance(summary, str)
    assert repr(summary) == summary
    assert summary._repr_html_() == fit._repr_html_()
    assert pickle.loads(pickle.dumps(summary)) == summary
