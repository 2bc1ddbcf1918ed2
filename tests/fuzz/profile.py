"""How many cases each property gets, and the dice that generators throw.

`make test` is seeded. `TOUBA_FUZZ_CASES=N` takes fresh seeds, and scales every property so that
those in this folder try at least N cases between them.
"""

import os
from math import ceil
from random import Random

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SEEDED_CASES = 3000
"""At most the sum of the `cases` in this folder."""
_ASKED = int(os.environ.get("TOUBA_FUZZ_CASES") or 0)
SHARE = _ASKED / SEEDED_CASES or 1


def cases(seeded):
    return settings(
        max_examples=ceil(seeded * SHARE),
        derandomize=not _ASKED,
        database=None,
        deadline=None,
        print_blob=True,
        suppress_health_check=list(HealthCheck),
    )


class Dice:
    """Choices read off a string of bytes. Zero is always the plainest, so failures shrink.

    One draw of bytes costs Hypothesis far less than the hundreds of draws in a project.
    """

    def __init__(self, tape):
        self._tape = iter(tape)

    def below(self, count):
        return next(self._tape, 0) % count if count <= 256 else self._wide() % count

    def _wide(self):
        return next(self._tape, 0) * 256 + next(self._tape, 0)

    def one_in(self, count):
        return self.below(count) == count - 1

    def pick(self, options):
        options = list(options)
        return options[self.below(len(options))]

    def some(self, options, most):
        """Up to `most` distinct options."""
        options = list(options)
        count = min(self.below(most + 1), len(options))
        return [options.pop(self.below(len(options))) for _ in range(count)]


def generated(build, length=400):
    """A strategy for whatever `build(dice)` returns."""
    return st.binary(min_size=length, max_size=length).map(lambda tape: build(Dice(tape)))


def seeded_dice(seed):
    return Dice(Random(seed).randbytes(600))
