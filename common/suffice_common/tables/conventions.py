"""Which decimal mark and date order a table uses, from the cells that only one of them can read.

Every verdict is far from its opposite, with "ambiguous" in between. So adding or removing one row
can make a table refused, which only its owner sees, but cannot change how another row is read.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy")}
_MAJORITY = 50  # cells for each one that disagrees: a slip of the hand, not a second convention
_CONVINCING = 5  # cells that it takes to overturn what was expected


@dataclass
class Votes:
    usual_decimal: str | None
    columns: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def of_table(self, setting: str) -> str | None:
        usual = self.usual_decimal if setting == "decimal" else None
        # The most in any one column, so that a row counts once however wide it is.
        most = {
            choice: max((votes[choice] for votes in self.columns.values()), default=0)
            for choice in CHOICES[setting]
        }
        return _verdict(most, usual, _CONVINCING if usual else 1)

    def of_column(self, column: str, setting: str) -> str | None:
        """None when the table does not tell."""
        if setting not in CHOICES:
            return None
        own = {choice: self.columns[column][choice] for choice in CHOICES[setting]}
        return _verdict(own, self.of_table(setting), _CONVINCING)


def _verdict(votes: dict[str, int], expected: str | None, convincing: int) -> str | None:
    loser, winner = sorted(votes, key=votes.__getitem__)
    if not votes[winner]:
        return expected
    clear = votes[winner] >= _MAJORITY * votes[loser]
    return winner if clear and (winner == expected or votes[winner] >= convincing) else None
