"""The layout of a column's counts. It stands apart so that the store can know it without loading Numba."""

# A column's counts are its bins, then its missing values, then how many of those in bins were far out.
BINS = 32
MISSING, FAR, COUNTS = BINS, BINS + 1, BINS + 2
