"""Prints lib/kernel/grids.c from the gguf package's tables."""

import numpy as np
from gguf import quants

HEAD = """\
/* Printed by tests/support/make_grids.py. The points are part of the GGUF format. They come from the gguf Python
 * package (MIT licence, by the ggml authors). */
#include "kernel/grids.h"

// clang-format off
/* A point is written as the number of each value's level, in 2 or 3 bits. A grid's LEVELS has a byte for each level. */
#define VALUE(point, bits, i) ((0xff & LEVELS >> 8 * ((point) >> (bits) * (i) & ((1 << (bits)) - 1))) << 8 * (i))
#define FOUR(point, bits, i) (VALUE(point, bits, i) | VALUE(point, bits, (i) + 1) | VALUE(point, bits, (i) + 2) | \\
                              VALUE(point, bits, (i) + 3))
#define P8(point) (FOUR(0x##point, 2, 0) | FOUR(0x##point, 2, 4)),
#define P4(point) FOUR(0x##point, 3, 0),
#define ROW(P, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p) \\
    P(a) P(b) P(c) P(d) P(e) P(f) P(g) P(h) P(i) P(j) P(k) P(l) P(m) P(n) P(o) P(p)
"""


def points_of(kind: type) -> np.ndarray:
    kind.init_grid()
    return kind.grid.reshape(kind.grid_shape).astype(int)


def table(name: str, points: np.ndarray) -> str:
    levels = np.unique(points)
    width = points.shape[1]
    bits = 2 if width == 8 else 3
    numbers = (np.searchsorted(levels, points) << bits * np.arange(width)).sum(axis=1)
    rows = [", ".join(f"{number:0{width * bits // 4}x}" for number in row) for row in numbers.reshape(-1, 16)]
    return (
        f"\n#define LEVELS UINT64_C(0x{bytes(levels[::-1].tolist()).hex()})\n"
        f"const uint{8 * width}_t gk_grid_{name}[{len(points)}] = {{\n"
        + "".join(f"    ROW(P{width}, {row})\n" for row in rows)
        + "};\n#undef LEVELS\n"
    )


def source() -> str:
    grids = {"iq1": 8 * (points_of(quants.IQ1_S) + 1)}
    for name in ("iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"):
        grids[name] = points_of(getattr(quants, name.upper()))
    return HEAD + "".join(table(name, points) for name, points in grids.items())


if __name__ == "__main__":
    print(source(), end="")
