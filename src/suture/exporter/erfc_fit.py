"""A Chebyshev fit of erfc from Numerical Recipes, with a relative error of 1.2e-7 everywhere.

For x >= 0 and t = 1 / (1 + x / 2), erfc(x) = t * exp(polynomial(t) - x * x).
"""

# Highest power first.
ERFC_FIT = (
    0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418,
    0.37409196, 1.00002368, -1.26551223,
)  # fmt: skip
