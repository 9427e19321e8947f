"""What the section on EM needs of a data set: a component for each row, and a probability of each."""

from mpmath import mp

from derive.symbolic.mixture import MixtureDerivation
from derive.verify.steps.evaluate import Scope
from derive.verify.steps.examples import precise


def with_components(mixture: MixtureDerivation, example: Scope) -> Scope:
    """Return a data set with arbitrary shares. They stay as they are while a parameter moves, as in EM."""
    rows = []
    for i, row in enumerate(example["rows"]):
        is_possible = [each.place is None or precise(each.place) == row["y"] for each in mixture.components]
        odds = [mp.mpf(1 + (i + 2) ** k % 7) * possible for k, possible in enumerate(is_possible, 1)]
        likeliest = odds.index(max(odds))
        shares = {f"share_{k + 1}": each / mp.fsum(odds) for k, each in enumerate(odds)}
        members = {f"member_{k + 1}": mp.mpf(k == likeliest) for k in range(len(odds))}
        rows.append(row | shares | members)
    return {**example, "rows": rows}
