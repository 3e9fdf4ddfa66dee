import math

import openpyxl
import pytest

import exporter
import rating_engine

LONG = """variable,level,relativity
Base,,250
age,18-24,1.8
age,25-59,1
age,60+,1.15
region,North,0.9
region,01001,1.25
"""
SHEETS = {
    "Base": [["Base rate", 250]],
    "age": [
        ["Driver age, 2027"],
        [],
        ["Band", "Exposure", "Relativity"],
        ["18-24", 9, 1.8],
        ["25-59", 9, 1],
        ["60+", 9, 1.15],
    ],
    "region": [[None, "region", "load"], [None, "North", 0.9], [None, "01001", 1.25]],
    "Sheet3": [],
}
LTV = "factor,level,relativity\nBase,,100\nltv,<60%,1\n"
LTV_BANDS = {"bands": {"ltv": "as_written"}}
CROSSED = "variable,level,variable 2,level 2,relativity\nBase,,,,200\ntown,Bree,age,old,1.5\n"
OPTIONS = {"scale": "multipliers", "bands": {"age": "integer"}}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if isinstance(content, str):
            (path := tmp_path / "factors.csv").write_text(content, "utf-8")
        else:
            book = openpyxl.Workbook(write_only=True)
            for title, rows in content.items():
                sheet = book.create_sheet(title)
                for row in rows:
                    sheet.append(row)
            book.save(path := tmp_path / "factors.xlsx")
        return exporter.read(path, name="premium", quiet=True, **OPTIONS | options)

    return read


def price(plan, **policy):
    return rating_engine.load(plan).quote(policy)["premium"]


def test_a_long_table_multiplies_its_base(read):
    plan = read(LONG)
    assert price(plan, age=24, region="01001") == pytest.approx(250 * 1.8 * 1.25, rel=1e-14)
    assert price(plan, age=25, region="North") == pytest.approx(250 * 0.9, rel=1e-14)
    assert price(plan, age=104, region="North") == pytest.approx(250 * 1.15 * 0.9, rel=1e-14)
    for age, region in ((17, "North"), (24.5, "North"), (30, "1001")):
        with pytest.raises(rating_engine.PolicyError):
            price(plan, age=age, region=region)


@pytest.mark.parametrize(
    "content",
    [
        SHEETS,
        {"Tariff": [line.split(",") for line in LONG.splitlines()]},
        "\ufeffMotor tariff\n\n" + LONG.replace(",", ";").replace(".", ",").replace("variable;level", "Factor;Level "),
        LONG.replace("age,25", ",25").replace("age,60+", ",60 and over").replace("Base,", "(Intercept),"),
        "\n".join(f"{line},{'exposure' if line.startswith('var') else 7}" for line in LONG.splitlines()),
    ],
    ids=["a sheet each", "long sheet", "continental", "names written once", "another column"],
)
def test_every_layout_gives_the_same_plan(read, content):
    assert read(content) == read(LONG)


def test_coefficients_add_on_the_stated_link_scale(read):
    plan = read("term,level,estimate\nsex,F,0\nsex,M,-0.25\n", scale="coefficients", link="logit", base=1, bands={})
    assert price(plan, sex="M") == pytest.approx(1 / (1 + math.exp(-0.75)), rel=1e-14)


def test_interactions_have_a_second_variable_or_a_sheet_of_their_own(read):
    cells = [("18-24", "North", 1.5), ("25+", "North", 1), ("18-24", "01001", 1.25), ("25+", "01001", 1)]
    text = LONG.replace("\n", ",,\n").replace("relativity,,", "relativity,variable 2,level 2")
    text += "".join(f"age,{age},{factor},region,{region}\n" for age, region, factor in cells)
    sheets = SHEETS | {"age x region": [["region", "age", "factor"], *([b, a, c] for a, b, c in cells)]}
    assert read(text) == read(sheets)
    assert price(read(text), age=20, region="01001") == pytest.approx(250 * 1.8 * 1.25 * 1.25, rel=1e-14)


@pytest.mark.parametrize(
    ("labels", "rule", "expected"),
    [
        (["18-24", "25-59"], "up_to_next", {17.9: None, 24.5: 1, 25: 2, 59.5: 2, 60: None}),
        (["18-24", "25-59"], "from_previous", {24: 1, 24.5: 2, 59: 2, 59.5: None}),
        (["(0,5]", "(5,inf)"], "as_written", {0: None, 5: 1, 5.01: 2, 1e9: 2}),
        (["0", "(0,5)", ">=5"], "as_written", {-1e-9: None, 0: 1, 1e-9: 2, 5: 3}),
        (["<3", "3", "4-5"], "integer", {-9: 1, 2: 1, 3: 2, 5: 3, 6: None}),
    ],
)
def test_bands_follow_the_stated_rule(read, labels, rule, expected):
    rows = [f'x,"{label}",{factor}' for factor, label in enumerate(labels, 1)]
    engine = rating_engine.load(read("\n".join(["variable,level,factor", *rows[::-1]]), base=1, bands={"x": rule}))
    for x, factor in expected.items():
        if factor is None:
            with pytest.raises(rating_engine.PolicyError):
                engine.quote({"x": x})
        else:
            assert engine.quote({"x": x})["premium"] == pytest.approx(factor, rel=1e-14)


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (LONG, {"scale": None}, "say with scale whether"),
        (LONG, {"scale": "coefficients"}, "say with link"),
        (LONG, {"scale": "coefficients", "link": "log"}, "say with column which holds the coefficients"),
        (LONG, {"link": "logit"}, "multipliers go with the log link"),
        (LONG, {"base": 100}, "has a base of its own"),
        (LONG, {"bands": {"agee": "integer"}}, "bands names 'agee'"),
        (LONG, {"bands": {"age": "as_written"}}, "row 4: age '25-59' leaves a gap after '18-24'"),
        (LONG, {"bands": {"region": "integer"}}, "row 6: region 'North' is not a band"),
        (LONG.replace("25-59", "24-59"), {}, "row 4: age '24-59' overlaps '18-24'"),
        (LONG.replace("Base,,250\n", ""), {}, "no row or sheet called Base"),
        (LONG + "region,North,1\n", {}, "cell C8: is a second value for 'North'; the first is in factors.csv, cell C6"),
        (
            LONG.replace("1.8", "0").replace("0.9", "n/a"),
            {},
            "C3: '0' is not above zero, as a multiplier must be\nfactors.csv, cell C6",
        ),
        (LONG.replace("age,60", "Age,60"), {}, "row 5: 'Age' is spelled 'age' elsewhere"),
        (LONG.replace("1.8", "80%"), {}, "is a percentage"),
        (LONG.replace("1.8", ""), {}, "cell C3: is blank"),
        (LONG.replace("1.8", "1,8"), {}, "row 3: has 4 cells"),
        (LONG.replace("North", ""), {}, "row 6: needs both a variable and a level"),
        ("variable;level;factor\nBase;;1,250\n", {"bands": {}}, "could be"),
        ("age,factor\n18,1\n", {}, "has no header with columns for the variable"),
        (SHEETS | {"Notes": [["Approved"]]}, {}, "sheet Notes has no header"),
        (SHEETS | {"fuel": [["Diesel", 1.1], ["Petrol", 1]]}, {}, "sheet fuel has no header"),
        (SHEETS | {"fuel": [["level", "old", "new"], ["Diesel", 1, 2]]}, {}, "it could be 'old', 'new'"),
        (SHEETS | {"Base": [["Base", 250, 260]]}, {}, "one number, the base, not 2"),
    ],
)
def test_nothing_is_guessed_and_each_mistake_has_its_place(read, content, options, words):
    with pytest.raises(exporter.ExportError) as caught:
        read(content, **options)
    assert words in str(caught.value)


def test_sheets_and_the_column_can_be_chosen(read):
    sheets = SHEETS | {"Notes": [["Approved"]], "fuel": [["level", "old", "new"], ["Diesel", 1, 1.23456789012345]]}
    plan = read(sheets, sheets=["Base", "fuel"], column="New", bands={})
    assert price(plan, fuel="Diesel") == pytest.approx(250 * 1.23456789012345, rel=1e-14)


def test_a_number_formatted_as_a_percentage_is_refused_like_a_typed_one(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "region"
    for row in [[None, "Region", "Load"], [None, "North", 0.2], [None, "South", 0.1]]:
        book.active.append(row)
    book.active["C2"].number_format = "0%"
    book.save(tmp_path / "loads.xlsx")
    with pytest.raises(exporter.ExportError, match=r"cell C2: .* is a percentage"):
        exporter.read(tmp_path / "loads.xlsx", name="premium", scale="multipliers", base=100)


TOWNS = "town,Aby,1\ntown,Bree,1.5\n"
AGE = {"numeric": ["age"]}
BASE_TOWN = {"levels": {"town": ["Aby"]}}


@pytest.mark.parametrize(
    ("content", "options", "policy", "expected"),
    [
        (f"factor,level,relativity\nIntercept,(all at base),200\n{TOWNS}", {}, {}, 300),
        ("relativity,level,factor\n200,,Base\n1.5,Bree,town", {}, {}, 300),
        ("relativity,term\n200,const\n1.5,town_Bree", {}, {}, 300),
        (f"var,level,relativity\nBase,,200\n{TOWNS}", {}, {}, 300),
        (f"risk_factor,level,est_freq\n(Intercept),(Intercept),200\n{TOWNS}", {}, {}, 300),
        (f"feature,value,relativity\n{TOWNS},Intercept,200\n", {}, {}, 300),
        ("Factor,Level,Relativity,SE\ntown,Bree,1.5,0.1\n", {"base": 200, **BASE_TOWN}, {"town": "Aby"}, 200),
        ("factor,level,relativity\nBase,,200\nage,18-<25,1.5\nage,25-<60,1\nage,60+,1.1", {}, {"age": 24.5}, 300),
        ("factor,level,relativity\nBase,,200\nage,18-<25,1.5", {"bands": {"age": "text"}}, {"age": "18-<25"}, 300),
        (f"factor,level,relativity\nBase,,200\n{TOWNS}age,per year,1.01", AGE, {"age": 10}, 300 * 1.01**10),
        (f'factor,level,relativity\nBase,,200\n{TOWNS}age,"per 1,000",2.0', AGE, {"age": 2000}, 1200),
        (f"factor,level,relativity\nBase,,200\n{TOWNS}age,,1.01", AGE, {"age": 10}, 300 * 1.01**10),
        (",relativity\nconst,200\ntown_Bree,1.5\nage,1.01", AGE, {"age": 10}, 300 * 1.01**10),
        (",0\nIntercept,200\nC(town)[T.Bree],1.5\nage,1.01", AGE | BASE_TOWN, {"town": "Aby", "age": 1}, 202),
        ('"","x"\n(Intercept),200\ntownBree,1.5\nage,2\ntownBree:age,3', AGE | BASE_TOWN, {"age": 2}, 10_800),
        (
            '"","x"\n(Intercept),200\ntownBree,1.5\nage,2\ntownBree:age,3',
            AGE | BASE_TOWN,
            {"town": "Aby", "age": 2},
            800,
        ),
        ('"",term,relativity,p\n1,(Intercept),200,0\n2,factor(town)Bree,1.5,0', {}, {}, 300),
        ({"GLM": [[None, "exp(coef)"], ["const", 200], ["town_Bree", 1.5]]}, {}, {}, 300),
        (f"peril,factor,level,relativity\nall,Base,,200\nfire,{TOWNS.replace('town,B', ',town,B')}", {}, {}, 300),
        (f"factor,level,relativity\nMean,all,200\n{TOWNS}", {}, {}, "if factors.csv, cell C2 holds the base"),
        (f"factor,level,relativity\nIntercept,all,200\n{TOWNS}", {"base": 200}, {}, "a base of its own"),
        ("factor,level,relativity\nBase,,200\nage,per year,1.01", {}, {}, "row 3: age has one row, like a slope"),
        ("factor,level,relativity\nBase,,200\nage,per year over 25,1.01", AGE, {}, "is not a plain slope"),
        ("factor,level,relativity\nBase,,200\nage,per decade,1.01", AGE, {}, "is not a plain slope"),
        ("factor,level,relativity\nBase,,200\nage,1,1\nage,2,1.1", AGE, {}, "so it has one slope"),
        (",relativity\nconst,200\nvehicle_age,1.01", {}, {}, "cell A3: 'vehicle_age' could be a slope or a level"),
        (",relativity\nconst,200\ntown.L,1.01", BASE_TOWN, {}, "is a contrast"),
        (",relativity\nconst,200\ntown_Bree,1.5", AGE, {}, "numeric names 'age'"),
        *(
            (f"factor,level,relativity\nBase,,200\nage,per {words},1.01", AGE, {}, "is not a plain slope")
            for words in ("thousands", "millions", "lakh", "10 grand", "percent", "decades")
        ),
        ("factor,level,relativity\nBase,,200\nage,per 10 years,2", AGE, {"age": 20}, 800),
        ("factor,level,relativity\nBase,,200\npets,each pet,2", {"numeric": ["pets"]}, {"pets": 2}, 800),
        ("factor,level,relativity\nBase,,200\nage,each lakh,2", {}, {}, "has one row, like a slope"),
        ("factor,level,coefficient\nBase,,5.5\ntown,Bree,0.3", {}, {}, "cell C1: 'coefficient' usually heads coeff"),
        ("factor,level,coefficient\nBase,,200\ntown,Aby,1.00\ntown,Bree,1.5", {}, {}, 300),
        ("term,estimate\nconst,200\ntown_Bree,1.5", {"column": "estimate"}, {}, 300),
        ("factor,level,relativity,notes\nBase,,1,250\ntown,Bree,1.5,", {}, {}, "row 2: may have '1,250' split"),
        ('factor,level,relativity,notes\nBase,,"1,250",\ntown,Bree,1.5,', {}, {}, 1875),
        ("factor,level,relativity,claims\nBase,,200,\ntown,Aby,1,250\ntown,Bree,1.5,300", {}, {}, 300),
        (f"{LTV}ltv,>=60%,2", LTV_BANDS, {}, "row 4: ltv '>=60%' is in percentages"),
        (f"{LTV}ltv,>=60%,2".replace("%", ""), LTV_BANDS, {"ltv": 30}, 100),
        (f"{LTV}ltv,60% to <100%,2", {}, {"ltv": 0.7}, 200),
        (f"{CROSSED}age,old,town,Bree,1.5", {}, {}, "cell E4: is a second value for 'Bree' and 'old'"),
        (f"{CROSSED}age,young,town,Bree,2", {}, {"age": "young"}, 400),
    ],
)
def test_published_layouts(read, content, options, policy, expected):
    if isinstance(expected, str):
        with pytest.raises(exporter.ExportError, match=expected):
            read(content, **{"bands": {}} | options)
    else:
        plan = read(content, **{"bands": {}} | options)
        assert price(plan, **{"town": "Bree"} | policy) == pytest.approx(expected, rel=1e-13)


def test_a_column_of_models_gives_an_output_for_each(read):
    rows = [
        "freq,Base,,0.1",
        "freq,town,Aby,1",
        "freq,town,Bree,1.5",
        "sev,Base,,2000",
        ",town,Aby,1",
        ",town,Bree,1.2",
    ]
    text = "\n".join(["model,factor,level,relativity", *rows])
    quote = rating_engine.load(read(text, bands={})).quote({"town": "Bree"})
    assert (quote["freq"], quote["sev"]) == pytest.approx((0.15, 2400), rel=1e-14)
    assert price(read(text, bands={}, model="sev"), town="Bree") == pytest.approx(2400, rel=1e-14)
    for options, cause in (({"exposure": "years"}, "choose one with model"), ({"model": "sve"}, "has 'freq', 'sev'")):
        with pytest.raises(exporter.ExportError, match=cause):
            read(text, bands={}, **options)


@pytest.mark.shared_data
def test_coefficients_that_r_printed_give_the_sum_of_those_named(shared_data):
    path = shared_data / "published" / "nsw_glm1_refit_coefficients.csv"
    bases = {"VehPowerGLM": 4, "VehAgeGLM": 2, "DrivAgeGLM": 5, "VehBrand": "B1", "VehGas": "Diesel", "Region": "R24"}
    numbers = {"BonusMalusGLM": 60, "DensityGLM": 5.5, "AreaGLM": 3}
    options = {"numeric": list(numbers), "levels": {name: [level] for name, level in bases.items()}}
    plan = exporter.read(path, name="premium", scale="coefficients", link="log", quiet=True, **options)
    printed = {name: float(value) for name, value in (line.split(",") for line in path.read_text().splitlines()[1:])}
    total = printed["(Intercept)"] + printed["VehBrandB12"] + sum(printed[name] * x for name, x in numbers.items())
    policy = {name: str(level) for name, level in bases.items()} | numbers | {"VehBrand": "B12"}
    assert price(plan, **policy) == pytest.approx(math.exp(total), rel=1e-13)
