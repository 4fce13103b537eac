"""The sums over one block's tokens, without ever storing φ.

With e = exp(E log θ + tilt), a token's φ is e · β[:, w] / norm. So a document's expected topic counts are
e · Σ_w (count / norm) β[:, w], and the statistics of β are β · Σ_d (count / norm) e: two products each.
"""
