"""The two steps of the tree: a factor passed down, and sums of moments passed back up.

Columns are indexed backwards: y is 0, the last column is 1, and the highest index is decided
first. What concerns the undecided columns is then always the start of an array.

A *factor* is a QR factor without square roots, stored as a packed triangle. Row i holds column
i's coefficient in the regression of each lower column, then its own squared length, all given
the higher columns. Entry 0 is therefore the residual of the model with every column.

A *record* sums over models of one size, with v = (−1, b): the weight w, then w·E[sσ²], then a row
for each column i, which holds w·E[s]·v_i and w·E[β_i β_j] for j ≤ i. Its *extent* is the number
of rows written; later ones count as zero.
"""

from bmsbridge.engines.enumeration.lanes import LaneArray, Lanes, inner_kernel, zeros

WEIGHT, NOISE = 0, 1
# Every squared length starts here, far below rounding, so that no division is by zero.
RIDGE = 1e-50
# A second moment this much smaller than its terms has lost too many digits.
_MOST_CANCELLATION = 1e7


@inner_kernel(forceinline=True)
def factor_row(i: int) -> int:
    return i * (i + 1) >> 1


@inner_kernel(forceinline=True)
def record_row(i: int) -> int:
    return 2 + (i * (i + 3) >> 1)


@inner_kernel(forceinline=True)
def absorb(
    source: LaneArray, target: LaneArray, count: int, row: LaneArray, scale: Lanes, spare: LaneArray
) -> None:
    """Rotate one more ``row``, times √``scale``, into the first ``count`` rows of a factor.

    These are Givens rotations in Gentleman's form, so the condition number is never squared.
    """
    for i in range(count - 1, 0, -1):
        start = factor_row(i)
        lead, square = row[i], source[start + i]
        scaled = scale * lead
        longer = square + scaled * lead
        inverse = 1.0 / longer
        cosine, sine = square * inverse, scaled * inverse
        scale = scale * cosine
        target[start + i] = longer
        for j in range(i):
            entry, slope = row[j], source[start + j]
            spare[j] = entry - lead * slope
            target[start + j] = cosine * slope + sine * entry
        row = spare
    target[0] = source[0] + scale * row[0] * row[0]


@inner_kernel(forceinline=True)
def write_row(
    record: LaneArray, extent: int, slopes: LaneArray, variance: Lanes, row: LaneArray, i: int
) -> Lanes:
    """Write row ``i`` for a coefficient that is −``slopes``·v plus noise with this ``variance``.

    The result is positive in the lanes where its second moment cannot be trusted.
    """
    mean, square, gross = zeros(), record[NOISE] * variance, zeros()
    for j in range(extent):
        start = record_row(j)
        slope = slopes[j]
        mean -= slope * record[start]
        own = slope * record[start + 1 + j]
        cross = -own
        for lower in range(j):
            cross -= slopes[lower] * record[start + 1 + lower]
        for higher in range(j + 1, extent):
            start += higher + 1
            cross -= slopes[higher] * record[start + 1 + j]
        row[1 + j] = cross
        square -= slope * cross
        gross += slope * own
    for j in range(extent, i):
        row[1 + j] = 0.0
    row[0], row[1 + i] = mean, square
    return gross - _MOST_CANCELLATION * square


@inner_kernel(forceinline=True)
def pad(record: LaneArray, extent: int, wider: int) -> None:
    for entry in range(record_row(extent), record_row(wider)):
        record[entry] = 0.0
