import pygam
from pygam import f, l, s, te

import exporter
from tests.exporter.sources.conformance import Fit, held_out_rows, training_rows

SOURCE = "pyGAM"
FEATURES = ["age", "mileage", "year", "vehicle_age", "density"]


def fit_frequency():
    data = training_rows()
    model = pygam.PoissonGAM(s(0, 6) + s(1, 5, basis="cp") + f(2) + s(3, 4, 0))
    model.fit(data[FEATURES], data.claim_count.to_numpy(), data.exposure.to_numpy())
    plan = exporter.export(model, data, features=FEATURES, exposure="exposure", quiet=True)
    return Fit(plan, lambda rows: model.predict(rows[FEATURES]) * rows.exposure, held_out_rows())


def severity(model, response="claim_amount", rows=slice(None)):
    data = training_rows()
    model.fit(data[FEATURES], data[response].to_numpy())
    plan = exporter.export(model, data[FEATURES][rows], exposure=None, quiet=True)
    return Fit(plan, lambda rows: model.predict(rows[FEATURES]), held_out_rows())


def fit_severity():
    return severity(pygam.GammaGAM(te(0, 1, n_splines=4) + l(3)))


class OwnLink(pygam.links.LogLink):
    pass


REFUSED = {
    "A link or term class of your own": (lambda: severity(pygam.GAM(l(0), link=OwnLink())), "OwnLink"),
    "A binomial of several trials": (
        lambda: severity(pygam.GAM(l(0), distribution=pygam.distributions.BinomialDist(9), link="logit"), "claimed"),
        "several trials",
    ),
    "A factor with gaps in its codes, some of which the data lacks": (
        lambda: severity(pygam.GammaGAM(f(4)), rows=slice(5)),
        "term 'f(4)'",
    ),
}
