"""The quote page, in one Chromium against one server."""

import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import exporter
from rating_engine.server.publishing import withdraw
from tests.schedules import building, expected, schedule_plan, site
from tests.server.plans import HOUSEHOLD, POLICY, household, motor, write
from tests.server.running import serve, wait_until

pytestmark = pytest.mark.system
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
EXAMPLE = Path(__file__).parents[2] / "examples" / "motor"
TOKEN = "a-secret-token"
BEARER = {"authorization": f"Bearer {TOKEN}"}
MARKUP = '<img src=x onerror="document.title=1">'
PHONE = {"width": 360, "height": 640}
JANUARY, JULY = ("2027-01-01", "2027-02-01"), ("2027-07-01", "2027-08-01")


def shop():
    """It has no cases and no reference values, and its one output is the sum of two coverages."""
    bins = {"edges": [0.05, 1, 4], "closed": "left"}
    term = {"name": "size", "axes": [{"of": "risk_size", "bins": bins}], "coefficients": [0, 0]}
    keys = [("trade", ["Baker", "Florist"]), ("town", ["Bree", "Dale"])]
    keys = [{"name": name, "type": "text", "cells": cells} for name, cells in keys]
    steps = {"risk_size": "area / 1000", "fire": "round(rate * risk, 2)", "theft": "round(area / 10, 2)"}
    return {
        "name": "shop",
        "version": "1",
        "inputs": [
            {"name": "area", "type": "number", "description": "m²"},
            *({"name": one["name"], "type": "text"} for one in keys),
        ],
        "tables": [{"name": "rate", "keys": keys, "columns": [{"name": "rate", "numbers": [70, 30]}]}],
        "models": [{"name": "risk", "link": "log", "terms": [term]}],
        "steps": [
            {"name": name, "formula": formula} for name, formula in (steps | {"premium": "fire + theft"}).items()
        ],
        "outputs": ["premium"],
    }


def documents():
    age, region, fee = motor()["inputs"]
    start = {"name": "start", "type": "date", "optional": True}
    older = [age, region | {"values": ["North", "South"]}, fee, {"name": "alarm", "type": "boolean", "optional": True}]
    yield motor("1", 90, name="simple", inputs=older)
    yield motor("2", 100, name="simple", inputs=[age | {"reference": "40"}, region | {"reference": "North"}, fee])
    yield motor("1", 100, name="changing")
    for label, base, dates in (("jan", 200, JANUARY), ("jul", 300, JULY)):
        yield motor(label, base, dates, name="dated")
        yield motor(label, base, dates, name="unlinked", inputs=[age, region, fee, start])
    marked = motor(name="markup", description=MARKUP, inputs=[age | {"description": MARKUP}, region, fee])
    marked["models"][0]["terms"][0]["name"] = marked["rules"][0]["message"] = MARKUP
    yield marked
    yield shop()
    yield motor("", 100, name="unlabelled")
    rule = {"name": "costly", "each": "vehicles", "when": "value > 80000", "action": "refer", "message": "Ask first"}
    yield household() | {"rules": [rule, rule | {"name": "vast", "when": "value > 1e6", "action": "decline"}]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    for document in documents():
        write(folder / f"{document['name']}-{document['version']}.json", document | {"format_version": 2})
    schedule_plan().save(folder / "schedule.json")
    exporter.build(EXAMPLE / "plan.yaml").save(folder / "motor.json")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serve(folder, "--log-calls", env={"RATING_TOKEN": TOKEN}) as running:
        wait_until(lambda: running.http("/readyz")[0] == 200, 120)
        yield running


@pytest.fixture(scope="module")
def tab():
    """Fourteen hours ahead of UTC. A new tab for each test would take most of their time."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser.new_context(timezone_id="Pacific/Kiritimati", locale="en-US").new_page()


@pytest.fixture
def page(tab, server):
    errors, tab.urls = [], []
    listeners = {"pageerror": lambda error: errors.append(error), "request": lambda sent: tab.urls.append(sent.url)}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_extra_http_headers(BEARER)
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.home = server.url + "/"
    leave(tab)
    tab.evaluate("sessionStorage.clear()")
    yield tab
    tab.unroute_all()
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert all(url.startswith((tab.home, "data:")) for url in tab.urls)


def leave(page):
    page.goto(page.home + "healthz")


def open_plan(page, name):
    page.goto(f"{page.home}#plan={name}&policy={{}}")
    expect(page.locator("#policy input").first).to_be_visible()


def control(page, name, index=0):
    return page.locator(f'[name="{name}"]').nth(index)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def quote(page, **fields):
    for name, value in fields.items():
        control(page, name).fill(value)
    page.click(".primary")


def paste(page, policy):
    page.click("#paste")
    page.fill("#text", policy if isinstance(policy, str) else json.dumps(policy))
    page.click("#use")


def expect_premium(page, amount):
    """Waits for the reasons too, since their arrival moves what is below them."""
    expect(page.locator("#result:not(.stale) .headline dd")).to_have_text(amount)
    expect(page.locator(".breakdowns")).to_have_attribute("aria-busy", "false")


def expect_parts(page, card, parts):
    rows = page.locator(f".{card} tr")
    expect(rows).to_have_text([re.compile(f"^{name}.*{re.escape(amount)}$") for name, amount in parts])


def expect_problem(page, field, message):
    expect(field).to_have_accessible_description(message)
    expect(field).to_be_focused()
    expect(page.locator(".problem").first).to_be_in_viewport()


def test_the_reasons_lead_and_the_waterfall_comes_on_request(page):
    open_plan(page, "simple")
    quote(page, age="20", region="South")
    expect_premium(page, "325.00")
    # From 125: the South adds 100 or 150, and youth 50 or 100, as it comes first or second.
    expect_parts(page, "reasons", [("Region", "+125.00"), ("Age", "+75.00")])
    expect(page.locator(".waterfall")).to_have_count(0)
    page.click("text=Whole policy")
    expect(page.locator(".waterfall td:last-child")).to_have_text(["100", "150", "300", "300"])
    base, age, region, total = (bar.bounding_box() for bar in page.locator(".waterfall .bar").all())
    assert age["x"] == pytest.approx(base["x"] + base["width"], abs=1)
    assert [bar["width"] / total["width"] for bar in (base, age, region)] == pytest.approx([1 / 3, 1 / 6, 1 / 2], 0.01)
    control(page, "age").fill("21")
    expect(page.locator("#result")).to_have_class("stale")


def test_a_second_quote_shows_the_change_also_between_versions(page):
    open_plan(page, "simple")
    quote(page, age="20", region="South")
    expect_premium(page, "325.00")
    for _ in range(2):
        quote(page, age="40")
        expect_premium(page, "225.00")
        expect(page.locator(".difference")).to_have_text("\N{MINUS SIGN}100.00 from the last quote, 325.00")
        expect_parts(page, "change", [("Age20 → 40", "\N{MINUS SIGN}100.00")])
    page.select_option("#version", label="1")
    quote(page)
    expect_premium(page, "205.00")
    expect_parts(page, "change", [("Change of rates", "\N{MINUS SIGN}20.00")])
    expect(page.locator(".reasons")).to_have_count(0)


def test_the_policy_outlasts_a_reload_back_and_another_plan_or_version(page):
    open_plan(page, "simple")
    page.select_option("#version", label="1")
    control(page, "alarm").select_option("Yes")
    control(page, "age").fill("33")
    page.reload()
    expect(control(page, "age")).to_have_value("33")
    leave(page)
    page.go_back()
    expect(control(page, "age")).to_have_value("33")
    page.select_option("#plan", "household")
    control(page, "vehicles.value").fill("5")
    page.select_option("#plan", "simple")
    expect(control(page, "alarm")).to_have_value("true")
    page.select_option("#version", label="In force")
    expect(page.locator(".unused:visible")).to_contain_text("alarm")
    control(page, "region").fill("West")
    page.select_option("#version", label="1")
    expect(control(page, "alarm")).to_have_value("true")
    expect(control(page, "region").locator(":checked")).to_have_text("West (not listed)")
    expect(control(page, "age")).to_have_value("33")


def test_json_goes_in_and_out_and_a_link_stays_out_of_the_logs(page, server):
    open_plan(page, "household")
    paste(page, "{oops")
    expect(page.locator("#exchange-note")).to_contain_text("not a policy in JSON")
    paste(page, HOUSEHOLD | {"start": "1 March", "colour": "red"})
    expect(control(page, "start")).to_have_value("1 March")
    quote(page, start="2027-03-01")
    expect(page.locator(".summary")).to_contain_text("Not used by this version: colour")
    page.click("#copy")
    assert json.loads(page.input_value("#text")) == HOUSEHOLD
    page.click("#clear")
    expect(control(page, "start")).to_have_value("")
    page.click("#undo")
    control(page, "vehicles.vin").fill("Zoë & #1")
    page.click("#share")
    link = page.input_value("#text")
    leave(page)
    page.evaluate("sessionStorage.clear()")
    page.goto(link)
    expect(control(page, "vehicles.vin")).to_have_value("Zoë & #1")
    quote(page)
    expect_premium(page, "550.00")
    assert link.partition("#")[0] == page.url == page.home
    assert "garaged" not in server.log + "".join(url.partition("#")[0] for url in page.urls)
    page.goto(link[:-20])
    expect(page.locator("[role=alert]")).to_contain_text("incomplete or damaged")


def test_the_sample_is_an_authors_case_and_grpc_does_without(server):
    assert server.http("/v1/plans/simple", headers=BEARER)[1]["sample"] == POLICY
    with server.client(token=TOKEN) as client:
        assert [each.name for each in client.describe(plan="simple").inputs] == ["age", "region", "fee"]


def test_the_summary_fits_a_screen_and_labels_are_the_manuals(page):
    open_plan(page, "motor")
    page.click("#sample")
    points = "Other points"
    expect(control(page, "drivers.points")).to_have_accessible_name(points)
    expect(control(page, "vehicles.annual_mileage")).to_have_accessible_name("Annual mileage")
    expect(page.locator("#policy > .field .required")).to_have_text(["Start date", "Postcode"])
    expect(page.locator("#effective-date")).to_be_hidden()
    quote(page)
    expect_premium(page, "867.93")
    expect(page.locator(".items tr")).to_have_text(
        ["VehicleLiability premiumCollision premium", "V1252.39200.10", "V2178.14148.67"]
    )
    expect(page.locator(".reasons tr").first).to_contain_text("Driver D2 \u203a Birth date")
    for card in page.locator("#result article").all():
        expect(card).to_be_in_viewport(ratio=0.99)
    page.locator(".worksheet summary", has_text="Vehicle V2").first.click()
    expect(page.locator(".steps")).to_contain_text(re.compile(r"178\.144\d"))
    young = page.locator(".waterfall tr", has_text="Driver age: 21")
    expect(young).to_contain_text("Base: 45")
    expect(young.locator(".figure.up")).to_have_count(1)
    expect(page.locator(".waterfall").first).to_contain_text("Annual mileage: 6500")
    expect(page.locator(".inputs div", has_text="Main driver")).to_have_text("Main driverD2")


def test_a_misspelt_optional_input_is_refused_as_the_api_refuses_it(page):
    open_plan(page, "motor")
    policy = json.loads((EXAMPLE / "policy.json").read_text())
    first, second = policy["drivers"]
    monthly = {name.replace("payment", "paymnet"): value for name, value in policy.items()}
    for stray, sent in (("Paymnet", monthly), ("Violatons", policy | {"drivers": [first | {"violatons": []}, second]})):
        paste(page, sent)
        quote(page, postcode="01001")
        page.reload()
        expect(control(page, "postcode")).to_have_value("01001")
        quote(page)
        expect(page.locator("#result [role=alert]")).to_contain_text(re.compile(f"{stray}.*no such field"))
    page.locator(".unused:visible button").click()
    quote(page)
    expect_premium(page, "867.93")
    paste(page, policy | {"drivers": [first | {"colour": "red", "violations": None}, second]})
    quote(page, postcode="01001")
    expect(page.locator(".summary")).to_contain_text("Not used by this version: colour")


def test_a_refusal_is_at_its_field_in_plain_words(page):
    open_plan(page, "motor")
    page.click("#sample")
    fuel = control(page, "vehicles.fuel", 1)
    fuel.fill("Petrel")
    control(page, "postcode").focus()
    page.keyboard.press("Enter")
    message = "'Petrel' is not one that this plan has a rate for; the nearest is 'Petrol'."
    expect_problem(page, fuel, message)
    expect(page.locator("[role=alert] li")).to_have_text([f"Vehicle V2 \u203a Fuel: {message}"])
    fuel.fill("Petrol")
    expect(page.locator(".problem")).to_have_count(0)
    quote(page, postcode="")
    expect_problem(page, control(page, "postcode"), "This is required.")
    quote(page, postcode="01001", start_date="2020-01-01")
    expect_problem(page, control(page, "start_date"), "This plan has no rates for new business before 2027-01-01.")


def test_a_range_is_in_the_fields_own_units_and_a_missing_row_names_its_keys(page):
    open_plan(page, "shop")
    expect(control(page, "area")).to_have_accessible_name("Area")
    quote(page, area="5,000", trade="Baker", town="Bree")
    message = "5000 is outside the range that this plan has rates for, 50 to 4000."
    expect_problem(page, control(page, "area"), message)
    quote(page, area="500", town="Dale")
    expect_problem(page, control(page, "trade"), "The plan has no rate for this trade and town.")
    quote(page, town="Bree")
    expect_premium(page, "120.00")
    expect(page.locator(".summary .inputs div")).to_have_text(["Fire70.00", "Theft50.00"])
    expect(page.locator(".breakdowns")).to_contain_text("no reference values")


def test_a_plan_without_cases_has_a_made_up_sample(page):
    open_plan(page, "household")
    page.click("#sample")
    quote(page)
    expect(page.locator(".status")).to_have_text("priced")


def test_an_unlabelled_version_can_be_compared_with(page, server, folder):
    open_plan(page, "unlabelled")
    quote(page, age="40", region="South")
    expect_premium(page, "225.00")
    write(folder / "unlabelled-2.json", motor("2", 110, name="unlabelled"))
    wait_until(lambda: server.http("/v1/plans/unlabelled", headers=BEARER)[1]["version"] == "2")
    quote(page)
    expect_parts(page, "change", [("Change of rates", "+20.00")])


def test_thousands_are_read_and_a_rule_names_its_item(page):
    open_plan(page, "household")
    paste(page, HOUSEHOLD)
    value = control(page, "vehicles.value", 1)
    value.fill("90,000")
    quote(page)
    expect_premium(page, "3100.00")
    expect(page.locator(".summary li")).to_have_text(["Vehicle V1: Ask first"])
    value.fill("90,00")
    quote(page)
    expect_problem(page, value, "'90,00' is not a number.")
    value.fill("$2,000,000")
    quote(page)
    expect(page.locator(".status")).to_have_text("declined")
    expect(page.locator(".summary li")).to_have_text(2 * ["Vehicle V1: Ask first"])
    expect(page.locator(".headline")).to_have_count(0)


def test_ids_are_given_and_focus_follows_add_and_remove(page):
    open_plan(page, "motor")
    press(page, "Add driver")
    expect(control(page, "drivers.birth_date", 1)).to_be_focused()
    link = control(page, "vehicles.driver")
    expect(link.locator("option")).to_have_text(["optional", "D1", "D2"])
    link.select_option("D2")
    press(page, "Remove Driver D2")
    expect(page.get_by_role("button", name="Add driver")).to_be_focused()
    page.keyboard.press("Enter")
    expect(link.locator("option")).to_have_text(["optional", "D1", "D3", "D2 (no such item)"])


def test_lists_in_lists_and_links(page):
    def enter(items, index, **fields):
        for name, value in fields.items():
            control(page, f"{items}.{name}", index).fill(value)

    open_plan(page, "schedule")
    for item in ("manager", "building", "credit", "credit", "site"):
        press(page, f"Add {item}")
    enter("managers", 0, id="Ann", experience="9")
    enter("managers", 1, id="<b>Bo", experience="1")
    enter("sites.buildings", 0, value="20000", walls="Brick")
    enter("sites.buildings", 1, value="50000", walls="Timber")
    enter("sites.buildings", 2, id="Shed", value="900", walls="Timber")
    for index, (manager, factor) in enumerate([("<b>Bo", "0.85"), ("Ann", "0.9")]):
        control(page, "sites.manager", index).select_option(manager)
        enter("sites.buildings.credits", index, factor=factor)
    expect(control(page, "sites.main", 0).locator("option")).to_have_text(["optional", "B1", "B2"])
    expect(control(page, "sites.main", 1).locator("option")).to_have_text(["optional", "Shed"])
    quote(page)
    sites = [
        site("S1", "Bo", building("B1", 20_000, "Brick", 0.85, 0.9), building("B2", 50_000, "Timber")),
        site("S2", "Ann", building("Shed", 900, "Timber")),
    ]
    managers = [{"id": "Ann", "experience": 9}, {"id": "Bo", "experience": 1}]
    answer = expected({"discount": 0, "managers": managers, "sites": sites})
    expect_premium(page, str(answer["premium"]))
    costs, savings = (page.locator(".items").nth(index).locator("tbody tr") for index in (1, 2))
    expect(costs).to_have_text([f"{s} \u203a {b}{c}" for s, own in answer["cost"].items() for b, c in own.items()])
    expect(savings).to_have_text([f"S1 \u203a B1 \u203a {n}{c}" for n, c in answer["saving"]["S1"]["B1"].items()])
    expect(page.locator(".worksheet")).to_contain_text("Site S1 \u203a Building B1 \u203a Credit 2")

    enter("sites.buildings.credits", 1, factor="-1")
    press(page, "Remove Manager Ann")
    quote(page)
    marked = page.locator("[aria-invalid=true]")
    expect(marked).to_have_count(2)
    fields = [one.get_attribute("data-field") for one in marked.all()]
    assert fields == ["sites[0].buildings[0].credits[1].factor", "sites[1].manager"]
    expect(marked.last).to_have_accessible_description("'Ann' is not among the managers on this policy.")


def test_the_versions_refresh_and_a_withdrawn_one_is_marked(page, server, folder):
    def states():
        listed = server.http("/v1/plans", headers=BEARER)[1]["plans"]
        return [each["withdrawn"] for each in listed if each["plan"] == "changing"]

    open_plan(page, "changing")
    quote(page, age="40", region="South")
    expect_premium(page, "225.00")
    write(folder / "changing-2.json", motor("2", 110, name="changing"))
    wait_until(lambda: len(states()) == 2)
    withdraw(folder, "changing", "1")
    wait_until(lambda: states() == [True, False])
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#version option")).to_have_text(["In force", "2", "1 (withdrawn)"])
    expect(page.locator("#version-note")).to_contain_text("Version 1 is withdrawn")
    page.select_option("#version", label="1 (withdrawn)")
    quote(page)
    expect(page.locator(".summary .heading")).to_contain_text("withdrawn")


def test_a_policys_date_chooses_the_rates_once_the_user_says_which(page):
    open_plan(page, "unlinked")
    quote(page, age="40", region="South", start="2027-07-15")
    expect_problem(page, page.locator("#date-from"), "Say which date chooses the rates.")
    page.select_option("#date-from", label="Start")
    expect(page.locator("#effective-date")).to_be_hidden()
    for transaction, premium in (("New business", "625.00"), ("Renewal", "425.00")):
        page.select_option("#renewal", label=transaction)
        quote(page)
        expect_premium(page, premium)


def test_a_missing_and_a_wrong_token_are_told_apart_and_lose_nothing(page):
    open_plan(page, "simple")
    page.set_extra_http_headers({})
    quote(page, age="40", region="South")
    token = page.locator("#token")
    expect_problem(page, token, re.compile("needs a token"))
    for wrong in ("wrong", "wr\N{HORIZONTAL ELLIPSIS}ng"):
        page.evaluate("document.querySelector('.problem').remove()")
        token.fill(wrong)
        press(page, "Connect")
        expect_problem(page, token, re.compile("did not accept this token"))
    token.fill(TOKEN)
    press(page, "Connect")
    expect(token).to_be_hidden()
    expect(page.locator("#result")).not_to_contain_text("token")
    quote(page)
    expect_premium(page, "225.00")


def test_text_stays_text(page):
    open_plan(page, "markup")
    quote(page, age="95", region="South")
    expect_premium(page, "225.00")
    page.click("text=Whole policy")
    expect(page.locator(".waterfall")).to_contain_text(MARKUP)
    assert page.inner_text("main").count(MARKUP) >= 4
    assert page.locator("img").count() == 0
    quote(page, region="<b>North</b>")
    expect(page.locator("[role=alert]")).to_contain_text("<b>North</b>")


def test_on_a_phone_figures_stay_whole_and_the_button_covers_no_field(page):
    page.set_viewport_size(PHONE)
    open_plan(page, "motor")
    page.click("#sample")
    covered = """() => [...document.querySelectorAll("#policy input, #policy select")].filter((field) => {
        field.focus();
        const { x, y, width, height } = field.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) !== field;
    }).map((field) => field.name)"""
    assert page.evaluate(covered) == []
    quote(page)
    expect_premium(page, "867.93")
    expect(page.locator(".headline")).to_be_in_viewport()
    page.locator(".worksheet summary", has_text="Vehicle V2").first.click()
    expect(page.locator(".steps")).to_be_visible()
    broken = """(cells) => cells.filter((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return new Set([...range.getClientRects()].map((line) => line.y)).size > 1;
    }).map((cell) => cell.textContent)"""
    assert page.locator(".figure, dd").evaluate_all(broken) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator(".scrolls").evaluate_all("(all) => all.every((one) => one.scrollWidth <= one.clientWidth + 1)")


# These come last, since a tab's clock cannot be given back.


def test_today_is_the_users_own_day(page):
    page.clock.set_system_time(datetime(2027, 6, 30, 12, tzinfo=UTC))
    open_plan(page, "dated")
    expect(page.locator("#effective-date")).to_have_value("2027-07-01")
    quote(page, age="40", region="South")
    expect_premium(page, "625.00")


def test_a_lost_connection_a_proxys_error_and_a_hung_call_each_say_so(page):
    page.clock.install()
    open_plan(page, "simple")
    alert, held = page.locator("[role=alert]"), []
    page.route("**/quote", lambda route: route.abort())
    quote(page, age="40", region="South")
    expect(alert).to_contain_text("could not be reached")
    page.route("**/quote", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    press(page, "Try again")
    expect(alert).to_contain_text("HTTP 502")
    page.route("**/quote", lambda route: held.append(route))
    press(page, "Try again")
    wait_until(lambda: page.is_visible("#waiting") and held)
    page.clock.fast_forward(21_000)
    expect(alert).to_contain_text("did not answer within 20 seconds")
    page.unroute_all()
    press(page, "Try again")
    expect_premium(page, "225.00")
    expect(page.locator("#waiting")).to_be_hidden()
