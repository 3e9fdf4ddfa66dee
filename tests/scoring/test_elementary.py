from decimal import Context, Decimal

import numpy as np
import polars as pl

from tests.scoring.plans import inputs, load

PRECISE = Context(prec=40)


def worst_error_in_last_places(link, offset, xs, exact):
    engine = load({"inputs": inputs(x="number"), "models": [{"name": "y", "link": link, "offset": offset}]})
    ys = engine.score(pl.DataFrame({"x": xs}))["y"]
    return max(abs(Decimal(y) - exact(Decimal(x))) / Decimal(np.spacing(abs(y))) for x, y in zip(xs, ys, strict=True))


def test_exp_is_within_one_unit_in_the_last_place():
    rng = np.random.default_rng(0)
    xs = [0.0, -745.0, 709.78, *rng.uniform(-745, 709.7, 3000), *rng.normal(0, 2, 6000), *rng.normal(0, 1e-9, 100)]
    assert worst_error_in_last_places("log", "x", xs, PRECISE.exp) < 1


def test_log_is_within_one_unit_in_the_last_place():
    rng = np.random.default_rng(1)
    xs = [1.0, 5e-324, 1.79e308, *np.exp(rng.uniform(-744, 709, 3000)), *rng.uniform(0.4, 3, 6000)]
    assert worst_error_in_last_places("identity", "log(x)", xs, PRECISE.ln) < 1
