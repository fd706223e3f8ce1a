"""A privacy filter: which releases fit under one cap, if each is chosen from the earlier results.

The account keeps two totals of ε, and a release is allowed while either is within the cap (E, D).

- **The sum** adds up each release's ε.
- **The line** is a Rényi filter (Feldman and Zrnic 2021; Whitehouse, Ramdas, Rogers and Wu 2023).
  It is opened once, before some release, with a `reserve` r of δ and an order 1 + λ. It starts at
  the sum so far plus h = ln(K/r)/λ, where K = λ^λ/(1 + λ)^(1 + λ). A release then adds the less of
  ε and (1 + λ)μ²/2, where μ is its Gaussian parameter, or its ε if it has none.

There is one total of δ, which holds the reserve and must be within D. A release pays its δ *in
full*, with one exception. Once the line is at or under the sum, where it then stays, a Gaussian
release that adds (1 + λ)μ²/2 pays only its chance of `failure`.

Privacy argument. That each total is a valid filter does not make the better of the two valid:
whoever has seen some results picks the one that now leaks more. So both are bounded at once. Fix
two neighbours, and take expectations under the first.

1. Given the earlier results, a release is post-processing of a plain one that gives the unit away
   with probability f, and otherwise has a privacy loss l. For any (ε, δ), f = δ and l = ±ε
   (Kairouz, Oh and Viswanath 2015). For a Gaussian release, f is its `failure`, l is normal with
   mean μ²/2 and variance μ², and f + E(1 - exp(ε - l))₊ ≤ δ. This holds for interactive releases
   too, so they may overlap in time (Vadhan and Zhang 2023). Let the plain ones be published.
2. The whole is (E, D)-DP if the mean of W is at most D, where W is 1 if the unit was given away,
   and else (1 - exp(E - Σl))₊. Let m = min(l, ε) for a release that paid in full, and m = l for
   any other. As 1 - exp(-z) is subadditive,
   W ≤ Σ[given away] + Σ over those paid in full of (1 - exp(ε - l))₊ + (1 - exp(E - Σm))₊.
3. Given the past, a release's terms in the two sums have a mean of at most the δ that it paid.
4. If the line ends above the sum, or was never opened, then the sum is within E and all have paid
   in full. So Σm ≤ E, and the last term is 0. Otherwise the line is within E. Since
   (1 - exp(-z))₊ ≤ K·exp(λz) for all z, the last term is then at most r·exp(λΣ(m - c)), over the
   releases since the opening, where c is what each added to the line. Given the past,
   E exp(λm) ≤ exp(λc): either m ≤ ε = c, or c is at least the Rényi divergence of order 1 + λ
   (for l = ±ε, by Bun and Steinke 2016). So that product is a supermartingale from 1, and given all
   before the opening, the last term has a mean of at most r, whenever the releases stop.
5. So the mean of W is at most that of the δ paid plus the reserve, which is never above D.

Steps 3 and 4 ask only that a release's terms, and the opening, are settled before its result is
seen. When to open, and with which r and λ, bears on how many releases fit and on nothing else.

No ε that the sum allows is ever refused. The reserve is the price of having both: with all of D
open to the sum, any allowance for the line on top could be played past the cap. It is therefore
small, and taken only where δ is plentiful.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

_RESERVE = Fraction(1, 10)  # of the δ that is left
_PLENTY = 9  # δ is plentiful if, beside the reserve, it pays for at least so many more releases
_EXPONENTS = [2 ** (step / 8) for step in range(-80, 161)]  # the choices of λ
_ROUNDED_UP = 1 + 1e-9  # covers floating point in the line's terms


@dataclass(frozen=True)
class Gaussian:
    """A release that is `mu`-Gaussian-DP, except on an event of probability at most `failure`."""

    mu: float
    failure: float


@dataclass(frozen=True)
class Charge:
    """What one release costs. If it is `gaussian`, that must imply its (ε, δ)."""

    epsilon: Fraction
    delta: Fraction
    gaussian: Gaussian | None = None


@dataclass(frozen=True)
class Line:
    """The `reserve` r and the `exponent` λ of the Rényi filter."""

    reserve: Fraction
    exponent: float

    @property
    def height(self) -> Fraction:
        """The h at which the line starts."""
        power = self.exponent
        logs = -math.log(self.reserve) - math.log1p(power) - power * math.log1p(1 / power)
        return Fraction(max(logs / power, 0.0) * _ROUNDED_UP)

    def rise(self, charge: Charge) -> Fraction:
        """Bound the Rényi divergence of a release that does not give the unit away."""
        mu = Fraction(charge.gaussian.mu) if charge.gaussian else charge.epsilon
        return (1 + Fraction(self.exponent)) * mu**2 / 2


@dataclass(frozen=True)
class Account:
    """The totals after some releases. `paid` is their δ, without the reserve."""

    epsilon_cap: Fraction
    delta_cap: Fraction
    summed: Fraction = Fraction()
    paid: Fraction = Fraction()
    line: Line | None = None
    on_line: Fraction = Fraction()

    @property
    def reserve(self) -> Fraction:
        return self.line.reserve if self.line else Fraction()

    @property
    def spent(self) -> tuple[Fraction, Fraction]:
        """The lower total of ε, and the δ that goes with it."""
        if self._line_leads:
            return self.on_line, self.paid + self.reserve
        return self.summed, self.paid

    @property
    def remaining(self) -> tuple[Fraction, Fraction]:
        """An (ε, δ) at which one more release of any kind fits."""
        return self.epsilon_cap - self.spent[0], self.delta_cap - self.paid - self.reserve

    @property
    def _line_leads(self) -> bool:
        return self.line is not None and self.on_line <= self.summed

    def opened(self, line: Line) -> "Account":
        if self.line is not None:
            raise ValueError("its filter is opened twice")
        return replace(self, line=line, on_line=self.summed + line.height)

    def after(self, charge: Charge) -> "Account":
        rise = self.line.rise(charge) if self.line else charge.epsilon
        delta = charge.delta
        if charge.gaussian and self._line_leads and rise <= charge.epsilon:
            delta = min(Fraction(charge.gaussian.failure), delta)
        return replace(
            self,
            summed=self.summed + charge.epsilon,
            paid=self.paid + delta,
            on_line=self.on_line + min(rise, charge.epsilon),
        )

    def affords(self, charge: Charge) -> bool:
        """Say whether the release fits, once any `line_for` it has been opened."""
        line = self.line_for(charge)
        return min((self.opened(line) if line else self).after(charge).remaining) >= 0

    def line_for(self, charge: Charge) -> Line | None:
        """Return the line to open before this release, if more like it would then fit.

        None is opened unless the sum could still use all of its ε on releases like this one.
        """
        if self.line is not None or charge.gaussian is None:
            return None
        epsilon, delta = self.remaining
        reserve, by_sum = Fraction(repr(float(delta * _RESERVE))), epsilon // charge.epsilon
        if reserve <= 0 or delta - reserve < max(by_sum, _PLENTY) * charge.delta:
            return None
        lines = [Line(reserve, exponent) for exponent in _EXPONENTS]
        best = max(lines, key=lambda line: float(epsilon - line.height) / (1 + line.exponent))
        return best if (epsilon - best.height) // best.rise(charge) > by_sum else None
