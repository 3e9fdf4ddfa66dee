import time

import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from exporter import Coordinates, ExportError, Neighbours
from exporter.errors import ShapingWarning
from tests.exporter.shaping.plans import (
    area_book,
    flat_plan,
    grid_areas,
    grid_neighbours,
    plan_of,
    predict,
    relativities,
    term_of,
)
from tests.exporter.sources.rscript import run_r

AREAS = grid_areas(14)


def weighted(data, complement=None, plan=None, **options):
    return exporter.credibility(plan or flat_plan(0.2), "zip", data, actual="n", complement=complement, **options)


def miss(plan, areas):
    """The root mean square error in the logarithms of the areas' relativities."""
    return np.log(predict(plan, areas.assign(exposure=1.0)) / areas["truth"]).std()


@pytest.mark.parametrize("complement", [Coordinates(AREAS), Neighbours(grid_neighbours(AREAS))], ids=type)
def test_an_area_without_data_borrows_from_those_around_it(complement):
    empty = AREAS.iloc[::5]
    data = area_book(AREAS.drop(empty.index), 15_000)
    spatial, alone = weighted(data, complement), weighted(data)
    assert miss(spatial, empty) < miss(alone, empty) / 3
    assert miss(spatial, AREAS) < miss(alone, AREAS) / 1.7
    assert relativities(spatial, "zip")["unseen"] == 1
    assert "Z = 0" in str(rating_engine.load(spatial).explain({"zip": "01001", "exposure": 1}))
    assert spatial.history[-1].operation == "credibility"
    assert "40 of them without data" in spatial.history[-1].description


@pytest.mark.parametrize("seed", range(4))
def test_it_is_the_best_linear_estimate_of_its_model(seed):
    """Against kriging and the likelihood, both with dense covariance matrices, on a random map with an island."""
    from scipy.optimize import minimize

    from exporter.shaping.spatial import Surface

    random, size = np.random.default_rng(seed), 30
    pairs = {(at, at + 1) for at in range(size - 2)} | {(at, at + 2) for at in random.integers(size - 3, size=9)}
    names = [f"A{at}" for at in range(size)]
    listed = {names[at]: [names[other] for one, other in pairs if one == at] for at in range(size)}
    links = np.zeros((size, size))
    links[tuple(zip(*pairs, strict=True))] = 1
    links += links.T
    shape = np.linalg.inv(np.diag(links.sum(axis=0) + np.append(np.full(size - 1, 1 / (size - 1)), 1)) - links)
    levels, weights = random.integers(2, size, 200), np.full(200, 2.5)
    truth = np.cumsum(random.normal(0, 0.1, size)) + random.normal(0, 0.15, size)
    ratios = 1 + truth[levels] + random.normal(0, 0.5, 200) / np.sqrt(weights)

    def covariances(smoothing, k):
        prior = shape / smoothing + np.eye(size) / k
        return prior[:, levels], prior[np.ix_(levels, levels)] + np.diag(1 / weights)

    def deviance(logs):
        of_rows = covariances(*np.exp(logs))[1]
        return 200 * np.log((ratios - 1) @ np.linalg.solve(of_rows, ratios - 1)) + np.linalg.slogdet(of_rows)[1]

    areas = Neighbours(listed).areas("area", names)
    surface = Surface(areas, areas.sites_of(names))
    chosen = surface.choose(ratios, weights, levels, None)
    assert deviance(np.log(chosen)) < minimize(deviance, [3, 3], bounds=[(-3, 15)] * 2).fun + 0.1
    complements, worth = surface.complements(ratios, weights, levels, chosen)
    exposure, totals = (np.bincount(levels, x, size) for x in (weights, weights * ratios))
    with_rows, of_rows = covariances(*chosen)
    kriged = 1 + with_rows @ np.linalg.solve(of_rows, ratios - 1)
    np.testing.assert_allclose((totals + worth * complements) / (exposure + worth), kriged, rtol=1e-9)


def test_a_map_that_says_nothing_is_warned_of_and_does_little_harm():
    shuffled = AREAS.assign(truth=np.random.default_rng(1).permutation(AREAS["truth"]))
    data = area_book(shuffled, 20_000)
    with pytest.warns(ShapingWarning, match="no more alike than any two"):
        plan = weighted(data, Coordinates(shuffled))
    assert miss(plan, shuffled) < 1.03 * miss(weighted(data), shuffled)
    assert "no more alike" in plan.history[-1].description


@pytest.mark.filterwarnings("error:The areas", "ignore:The levels")
@pytest.mark.parametrize("truth", [AREAS["truth"], 1.0], ids=["a hill", "level"])
def test_a_sound_map_is_not_warned_of(truth):
    plan = weighted(area_book(AREAS.assign(truth=truth), 15_000), Coordinates(AREAS))
    assert "The areas lie around 42.5° N, 72.4° W." in plan.history[-1].description


@pytest.mark.parametrize("count", [1, 3])
def test_remote_areas_with_a_few_policies_and_no_claim_stay_near_the_mean(count):
    remote = pd.DataFrame({"zip": ["09001", "09002", "09003"], "lat": [21.3, 21.4, 21.3], "lon": [-158, -158, -158.1]})
    data = pd.concat([area_book(AREAS, 15_000), remote[:count].assign(exposure=4.0, n=0)])[["zip", "exposure", "n"]]
    with pytest.warns(ShapingWarning, match="Far from the other areas in .*: 09001"):
        plan = weighted(data, Coordinates(pd.concat([AREAS, remote[:count]])))
    assert 0.7 < relativities(plan, "zip")["09001"] < 1


def test_areas_without_data_are_listed_in_their_places():
    plan = weighted(area_book(AREAS[1::2], 3000), Coordinates(AREAS))
    assert list(term_of(plan, "zip").axes[0].levels.values) == sorted(AREAS["zip"])
    assert [z > 0 for z in term_of(plan, "zip").credibility[:4]] == [False, True, False, True]


def test_totals_by_area_are_enough():
    totals = area_book(AREAS, 15_000).groupby("zip", as_index=False)[["exposure", "n"]].sum()
    assert miss(weighted(totals, Coordinates(AREAS)), AREAS) < 0.14 < np.log(AREAS["truth"]).std() / 2


def test_the_strengths_can_be_given():
    data = area_book(AREAS, 4000)
    plans = [weighted(data, Coordinates(AREAS), smoothing=each, k=1e9) for each in (10, 1000)]
    assert np.std(term_of(plans[0], "zip").coefficients) > 2 * np.std(term_of(plans[1], "zip").coefficients)
    exposure = data.groupby("zip")["exposure"].sum()
    z = term_of(weighted(data, Coordinates(AREAS), k=50), "zip").credibility
    np.testing.assert_allclose(z[:-1], exposure / (exposure + 50))


def test_islands_and_areas_off_the_map_have_the_grand_mean_as_their_complement():
    data = area_book(AREAS, 6000)
    data = pd.concat([data, pd.DataFrame({"zip": ["02554", "09999"], "exposure": 100.0, "n": [60, 5]})])
    pairs = pd.concat([grid_neighbours(AREAS), pd.DataFrame({"zip": ["02554", "02557"]})])
    plan = weighted(data, Neighbours(pairs), k=100)
    mean, found = data["n"].sum() / data["exposure"].sum(), relativities(plan, "zip")
    assert [found[each] for each in ("02554", "09999")] == pytest.approx([0.5 + 0.3 / mean, 0.5 + 0.025 / mean])
    assert "not on the map (09999" in plan.history[-1].description
    assert "without a neighbour, whose complement is the grand mean: 1" in plan.history[-1].description


def test_areas_at_one_point_and_on_one_line():
    line = pd.DataFrame({"zip": list("abcdef"), "x": [1, 2, 3, 4, 5, 5], "y": 7, "truth": [0.5, 0.5, 1, 2, 2, 2]})
    found = relativities(weighted(area_book(line[:5], 5000), Coordinates(line)), "zip")
    assert found["f"] > 1.3 > 0.6 > found["a"]


@pytest.mark.parametrize(("in_book", "in_file"), [(str, int), (int, str), (lambda code: str(int(code)), str)])
def test_leading_zeros_lost_on_one_side(in_book, in_file):
    data = area_book(AREAS[1:], 3000)
    expected = rating_engine.load(weighted(data, Coordinates(AREAS)))
    areas = AREAS.assign(zip=AREAS["zip"].map(in_file))
    engine = rating_engine.load(weighted(data.assign(zip=data["zip"].map(in_book)), Coordinates(areas)))
    for code in ("01001", "01150"):
        price = expected.quote({"zip": code, "exposure": 1})["m"]
        assert engine.quote({"zip": code, "exposure": 1})["m"] == pytest.approx(price) != 0.2
        assert engine.quote({"zip": in_book(code), "exposure": 1})["m"] == pytest.approx(price)


def test_a_text_input_whose_codes_lost_their_zeros_is_refused():
    data = area_book(AREAS, 500)
    plan = plan_of({"zip": "text", "exposure": "number"}, offset="log(exposure)")
    with pytest.raises(ExportError, match=r"zip has 1001 where .* has 01001"):
        weighted(data.assign(zip=data["zip"].str.lstrip("0")), Coordinates(AREAS), plan)


@pytest.mark.parametrize(
    ("complement", "options", "message"),
    [
        (Coordinates(AREAS[:40]), {}, r"has no place for 01041.*of another kind"),
        (Coordinates(AREAS), {"smoothing": 0}, "smoothing must be a number above 0"),
        (None, {"smoothing": 5}, "smoothing needs coordinates or neighbours"),
        (AREAS, {}, r"exporter.Coordinates\(...\)"),
        ("areas.csv", {}, r"exporter.Coordinates\('areas.csv'\)"),
        ({code: ["01001"] for code in AREAS["zip"]}, {}, "use exporter.Neighbours"),
    ],
)
def test_refusals(complement, options, message):
    with pytest.raises(ExportError, match=message):
        weighted(area_book(AREAS, 2000), complement, **options)


@pytest.mark.system
def test_a_country_of_35000_areas():
    random = np.random.default_rng(0)
    areas = grid_areas(188)
    areas[["lat", "lon"]] += random.normal(0, 0.003, (len(areas), 2))
    data = area_book(areas, 200_000)
    start = time.process_time()
    plan = weighted(data, Coordinates(areas))
    middle = time.process_time()
    zoned = exporter.cluster_levels(plan, "zip", 20, data, contiguous=Coordinates(areas))
    print(f"CPU: {middle - start:.1f} s to smooth, {time.process_time() - middle:.1f} s to zone")
    assert miss(plan, areas) < 0.1
    assert miss(zoned, areas) < 0.11


@pytest.mark.system
@pytest.mark.shared_data
def test_on_belgian_postcodes_it_beats_credibility_alone_and_matches_mgcv(shared_data, tmp_path):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from sklearn.metrics import mean_poisson_deviance

    data = pd.read_parquet(shared_data / "policies" / "beMTPL97.parquet")
    data["held_out"] = np.random.default_rng(1997).random(len(data)) < 0.25
    train, test = data[~data["held_out"]], data[data["held_out"]]
    terms = "nclaims ~ coverage + fuel + bm + ageph + I(ageph ** 2) + power"
    fitted = smf.glm(terms, train, family=sm.families.Poisson(), exposure=train["expo"]).fit()
    plan = exporter.export(fitted, train, name="m", exposure="expo", quiet=True)
    options = {"actual": "nclaims", "complement": Coordinates(data[["postcode", "long", "lat"]])}
    plans = {
        "none": plan,
        "alone": exporter.credibility(plan, "postcode", train, actual="nclaims"),
        "spatial": exporter.credibility(plan, "postcode", train, **options),
        "iterated": exporter.iterate_territory(plan, "postcode", train, **options),
    }
    code = f"""fit <- mgcv::gam({terms} + s(long, lat) + offset(log(expo)), poisson, d[!d$held_out, ])
    cat(sprintf('%a', predict(fit, d[d$held_out, ], type = 'response')))"""
    columns = ["nclaims", "coverage", "fuel", "bm", "ageph", "power", "long", "lat", "expo", "held_out"]
    predictions = {name: predict(each, test) for name, each in plans.items()}
    predictions["mgcv"] = list(map(float.fromhex, run_r(tmp_path, code, data[columns]).split()))
    deviance = {name: len(test) * mean_poisson_deviance(test["nclaims"], each) for name, each in predictions.items()}
    print(deviance, plans["iterated"].history[-1].description)
    for name in ("spatial", "iterated"):
        assert deviance[name] < deviance["alone"] < deviance["none"]
        assert deviance[name] < 1.001 * deviance["mgcv"]
