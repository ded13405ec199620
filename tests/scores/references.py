"""Each model's score from its paper's formula, in float64 NumPy, sharing no code with kgjax."""

import numpy as np


def as_complex(x):
    return x[: len(x) // 2] + 1j * x[len(x) // 2 :]


def complex_score(h, r, t):
    return np.sum(as_complex(h) * as_complex(r) * as_complex(t).conj()).real


def analogy(h, r, t):
    half = len(h) // 2
    return np.sum((h * r * t)[:half]) + complex_score(h[half:], r[half:], t[half:])


def simple(h, r, t):
    (h_head, h_tail), (there, back), (t_head, t_tail) = (np.split(x, 2) for x in (h, r, t))
    return (np.sum(h_head * there * t_tail) + np.sum(t_head * back * h_tail)) / 2


def hole(h, r, t):
    return sum(r[k] * h[i] * t[(i + k) % len(h)] for k in range(len(h)) for i in range(len(h)))


def quate(h, r, t):
    def matrix(a, b, c, d):  # a quaternion as a 2 x 2 complex matrix
        return np.array([[a + b * 1j, c + d * 1j], [-c + d * 1j, a - b * 1j]])

    total = 0
    for x, y, z in zip(*(v.reshape(4, -1).T for v in (h, r, t)), strict=True):
        turned = matrix(*x) @ matrix(*y / np.linalg.norm(y))
        total += np.trace(turned @ matrix(*z).conj().T).real / 2
    return total


def transh(h, r, t):
    normal = r["normal"] / np.linalg.norm(r["normal"])
    plane = np.eye(len(h)) - np.outer(normal, normal)
    return -np.linalg.norm(plane @ h + r["shift"] - plane @ t)


def transd(h, r, t):
    def moved(e):
        return (np.outer(r["direction"], e["weights"]) + np.eye(len(e["vector"]))) @ e["vector"]

    return -np.linalg.norm(moved(h) + r["shift"] - moved(t))


def toruse(h, r, t):
    turns = ((h + r - t) / (2 * np.pi)) % 1
    return -np.sum(np.sin(np.pi * turns) ** 2)


def conve(h, r, t, weights, statistics):
    def normalised(x, name):
        learnt, seen = weights[name], statistics["batch_stats"][name]
        return (x - seen["mean"]) / np.sqrt(seen["variance"] + 1e-5) * learnt["scale"] + learnt[
            "bias"
        ]

    image = normalised(np.concatenate([h["vector"], r]), "image").reshape(4, 4)  # at width 8
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    maps = np.maximum(
        normalised(np.einsum("yxij,ijf->yxf", windows, weights["kernels"]), "maps"), 0
    )
    hidden = np.maximum(normalised(weights["dense"] @ maps.ravel(), "hidden"), 0)
    return hidden @ t["vector"] + t["bias"]


def parame(h, r, t, weights, statistics):
    hidden = (1 - 1 / (1 + np.exp(-h @ r["gate"]))) * np.tanh(h @ r["value"])
    return (hidden @ weights["dense"]["kernel"] + weights["dense"]["bias"]) @ t


REFERENCES = {
    "complex": complex_score,
    "distmult": lambda h, r, t: np.sum(h * r * t),
    "rescal": lambda h, r, t: np.einsum("i,ij,j", h, r, t),
    "analogy": analogy,
    "simple": simple,
    "tucker": lambda h, r, t, weights, _: np.einsum("kij,i,k,j", weights["core"], h, r, t),
    "hole": hole,
    "quate": quate,
    "transe": lambda h, r, t: -np.linalg.norm(h + r - t),
    "transe_l1": lambda h, r, t: -np.abs(h + r - t).sum(),
    "transh": transh,
    "transr": lambda h, r, t: -np.linalg.norm((h - t) @ r["matrix"] + r["shift"]),
    "transd": transd,
    "rotate": lambda h, r, t: -np.abs(as_complex(h) * np.exp(1j * r) - as_complex(t)).sum(),
    "toruse": toruse,
    "conve": conve,
    "parame": parame,
}
