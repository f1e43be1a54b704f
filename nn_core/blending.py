import numpy as np


def blend(members, networks, scored):
    sums = np.zeros((len(scored.truth), networks[0].architecture.outputs))
    n = np.zeros(len(sums))
    for m, net in zip(members, networks):
        r = m.split[1].rows
        sums[r] += net.predict(scored.examples.x, r, sums_only=True)
        n[r] += 1
    rows = np.flatnonzero(n)
    return [1 / len(members)] * len(members), rows, sums[rows] / n[rows, None]
