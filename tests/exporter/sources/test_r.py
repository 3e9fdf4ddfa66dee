import numpy as np
import pandas as pd
import pytest

import exporter
import rating_engine
from examples.synthetic import motor_book
from exporter import ExportError
from tests.exporter.sources.library_parity import assert_parity, assert_same_prices, refusal, term
from tests.exporter.sources.rscript import r_predictor, run_r, save_fits

pytestmark = pytest.mark.system


def book(seed):
    frame = motor_book(1500, seed)
    rng = np.random.default_rng(seed)
    return frame.drop(columns=["policy_id", "postcode"]).assign(
        cost=rng.gamma(20, np.exp(np.sin(frame.age / 12) / 3 + np.cos(frame.mileage / 5) / 4) / 20),
        garaged=rng.random(1500) < 0.4,
        month=rng.uniform(0, 12, 1500),
        limit=rng.choice([50_000, 100_000, 200_000], 1500),
        cover=frame.fuel.mask(rng.random(1500) < 0.1),
        years=frame.mileage.mask(rng.random(1500) < 0.1),
        **{"Sales Region": frame.region.replace({"North": 'Île "Nord"', "South": "'); stop('Sud"})},
    )


TRAIN, NEW = book(1), book(2).head(300)
LOG = "Gamma('log'), d"
EXACT = {
    "factors": f"""glm(cost ~ relevel(region, 'West') + C(fuel, contr.sum) + ordered(vehicle_group) + factor(year)
        + garaged + factor(limit) + addNA(cover) + I(age > 60) + factor(pmin(vehicle_age, 3)), {LOG})""",
    "bands": f"""glm(cost ~ cut(age, c(0, 10, 25, 40, Inf)) + cut(mileage, seq(0, 60, 20), right = FALSE)
        + relevel(cut(log(density), c(-Inf, 4, 6, Inf), labels = c('a', 'b', 'a')), 'b')
        + factor(cut(vehicle_age, c(0, 5, 30), include.lowest = TRUE, labels = FALSE)), {LOG})""",
    "curves": f"""glm(cost ~ ns(age, 4) + bs(mileage, df = 6) + poly(log(density), 3) + poly(vehicle_age, 2, raw = TRUE)
        + splines::bs(month, knots = c(3, 8), degree = 1) + scale(year), {LOG})""",
    "arithmetic": f"""glm(cost ~ age + I(age^2) + I(mileage / age) + log(density, 10) + pmax(vehicle_age - 3, 0)
        + ifelse(is.na(years), 0, years) + is.na(years) + I(region %in% c('East', 'West') & !garaged)
        + as.numeric(fuel == 'Diesel') + I(year %% 2)
        + factor(fuel, c('Diesel', 'Electric', 'Petrol'), c(1, 2, 2)):month, {LOG})""",
    "interactions": f"glm(cost ~ 0 + fuel:mileage + region * ns(age, 3) + garaged:fuel + poly(age, 2):month, {LOG})",
    "offsets": "glm(claim_count ~ fuel + offset(log(exposure)), poisson, d, offset = -mileage / 100)",
    "odd names": f"glm(cost ~ `Sales Region` * age, {LOG}, contrasts = list(`Sales Region` = contr.helmert(5)))",
    "aliased": f"glm(cost ~ age + I(2 * age) + fuel + I(fuel == 'Diesel'), {LOG}, subset = age > 20)",
    "inverse": "glm(cost ~ fuel + age, Gamma, d)",
    "power": "glm(cost ~ fuel + age, quasi(power(1 / 3), 'mu'), d)",
    "probit": "glm(cbind(claim_count, 5 - claim_count) ~ fuel + age, binomial('probit'), d)",
    "characters and a dot": """glm(cost ~ . - month + ifelse(region %in% c('East', 'West'), 'Side', region):age,
        gaussian, transform(d[c('cost', 'region', 'month', 'age')], region = as.character(region)), model = FALSE)""",
    "no terms": "glm(claim_count ~ offset(log(exposure)), poisson, d)",
    "lm": "lm(cost ~ fuel + age, d)",
    "smooths": f"""gam(cost ~ fuel + ns(year, 2) + s(age, bs = 'cr') + s(month, bs = 'cc') + s(mileage, bs = 'ps')
        + s(log(density), bs = 'bs', m = c(2, 1)) + s(region, bs = 're') + s(vehicle_age, bs = 'cp', k = 5)
        + s(exposure, bs = 'ps', m = c(0, 1), k = 4), {LOG}, sp = rep(1, 7))""",
    "by": f"""gam(cost ~ fuel + s(age, bs = 'cs', by = fuel, k = 5) + s(mileage, bs = 'cr', by = month, k = 4)
        + s(vehicle_age, by = ordered(vehicle_group), k = 4) + s(region, mileage, bs = 're'), {LOG})""",
    "tensors": f"""gam(cost ~ te(age, month, bs = c('cr', 'cc'), k = 4) + ti(mileage, vehicle_age, bs = 'ps', k = 4)
        + te(year, region, bs = c('cr', 're'), k = 3, by = month) + t2(age, mileage, k = 3), {LOG})""",
    "thin plates": f"gam(cost ~ s(age) + s(mileage) + s(log(density), bs = 'ts') + s(month), {LOG})",
    "bam": "bam(claim_count ~ s(age) + region + offset(log(exposure)), nb(), d, discrete = TRUE)",
}
REFUSED = {
    f"glm(cost ~ I(age - mean(age)), {LOG})": r"mean\(age\) makes a policy's price depend",
    f"glm(cost ~ I(scale(age)^2), {LOG})": r"scale\(age\) makes a policy's price depend",
    f"glm(cost ~ as.numeric(region), {LOG})": "factor region as a number",
    f"glm(cost ~ poly(age, month, degree = 2), {LOG})": "several variables",
    "gam(cost ~ s(age, bs = 'gp', k = 5), data = d)": "gp.smooth",
    "d": "holds an R data.frame",
}
OTHERS = {
    "plain": "glm(claim_count ~ region + cut(age, c(17, 30, 90)) + offset(log(exposure)), poisson, d)",
    "unsaved breaks": f"glm(cost ~ cut(age, breaks) + pmin(mileage, cap), {LOG})",
    "saved breaks": f"local({{inner <- c(0, 30, 99); glm(cost ~ cut(age, inner), {LOG})}})",
    "random": "gam(cost ~ s(region, bs = 're'), Tweedie(1.4), d)",
    "digits": f"glm(cost ~ code, {LOG[:-3]}, transform(d, code = factor(year)))",
}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    calls = EXACT | {call: call for call in REFUSED} | OTHERS
    return save_fits(tmp_path_factory.mktemp("r"), calls, TRAIN, before="breaks <- c(0, 30, 99); cap <- 20")


def read(path, **options):
    return exporter.read(path, name="model", quiet=True, **options)


@pytest.mark.parametrize("name", [name for name in EXACT if name != "bam"])
def test_a_fit_gives_rs_prices(files, name):
    assert_parity(read(files[name]), NEW, r_predictor(files[name]))


def test_a_discretised_bam_gives_its_undiscretised_prices(files):
    code = f"cat(sprintf('%a', mgcv::predict.gam(readRDS('{files['bam'].name}'), d, type = 'response')))"
    expected = list(map(float.fromhex, run_r(files["bam"].parent, code, NEW).split()))
    plan = read(files["bam"])
    assert_same_prices(plan, NEW, expected)
    assert float(plan.models[0].source.details["theta"]) > 0


@pytest.mark.parametrize("call", REFUSED)
def test_what_cannot_be_exact_is_refused_by_name(files, call):
    with pytest.raises(ExportError, match=REFUSED[call]):
        read(files[call])


def test_provenance_and_refused_policies(files):
    plan = read(files["plain"], exposure="exposure")
    code = f"f <- readRDS('{files['plain'].name}'); cat(sprintf('%a', c(deviance(f), AIC(f), coef(summary(f))[, 2])))"
    deviance, aic, *errors = map(float.fromhex, run_r(files["plain"].parent, code, NEW).split())
    source = plan.models[0].source
    assert (source.library, source.family, source.response) == ("R", "poisson", "claim_count")
    assert (source.deviance, source.aic, source.variance_power) == (deviance, aic, 1)
    assert [source.intercept_standard_error, *term(plan, "region").standard_errors[1:]] == pytest.approx(errors[:5])
    assert refusal(plan, NEW.iloc[0], region="Offshore") == ("unseen_level", "region")
    assert refusal(plan, NEW.iloc[0], age=17) == ("out_of_range", "age")


def test_an_exposure_that_the_caller_names_must_be_the_files_own(files):
    for wrong in ("mileage", None):
        with pytest.raises(ExportError, match="fitted with"):
            read(files["plain"], data=TRAIN, exposure=wrong)


def test_an_aliased_coefficient_is_recorded(files):
    assert "I(2 * age)" in read(files["aliased"]).models[0].source.details["aliased"]


def test_variables_that_were_not_saved_are_asked_for_and_checked(files):
    with pytest.raises(ExportError, match=r"'cap'.*constants="):
        read(files["unsaved breaks"])
    with pytest.raises(ExportError, match="changed since the fit"):
        read(files["unsaved breaks"], constants={"breaks": [0, 30, 99], "cap": 25})
    plan = read(files["unsaved breaks"], constants={"breaks": [0, 30, 99], "cap": 20})
    assert term(plan, "age").axes[0].bins.edges == (0, 30, 99)
    assert_same_prices(read(files["saved breaks"]), NEW, r_predictor(files["saved breaks"])(NEW))


def test_a_new_level_of_a_random_effect_takes_the_population_value_with_a_note(files):
    plan = read(files["random"])
    quote = rating_engine.load(plan).quote({"region": "Offshore"})
    assert quote["model"] == pytest.approx(np.exp(plan.models[0].intercept), rel=1e-14)
    assert [note.field for note in quote.notes] == ["region"]
    assert plan.models[0].source.variance_power == 1.4


def test_a_factor_of_digits_may_come_back_as_numbers(files):
    plan = read(files["digits"], data=pd.DataFrame({"code": [2023, 2024]}))
    assert term(plan, "code").axes[0].levels.values == ("2022", "2023", "2024", "2025", "2026")


def test_files_that_are_no_fit_and_a_machine_without_r(files, tmp_path, monkeypatch):
    (tmp_path / "cut.rds").write_bytes(files["plain"].read_bytes()[:500])
    (tmp_path / "empty.rds").touch()
    run_r(tmp_path, "save(d, file = 'workspace.rds')", NEW)
    for name in ("cut.rds", "empty.rds", "workspace.rds"):
        with pytest.raises(ExportError, match=f"{name} cannot be opened"):
            read(tmp_path / name)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ExportError, match="needs R"):
        read(files["plain"])
