import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.schedules import building, expected, schedule_plan, site
from tests.server.plans import motor, write
from tests.server.running import serve

pytestmark = pytest.mark.system
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    opened, errors, hosts = browser.new_page(), [], set()
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("request", lambda request: hosts.add(request.url.partition("://")[2].partition(":")[0]))
    yield opened
    opened.close()
    assert (errors, hosts - {""}) == ([], {"127.0.0.1"})


def open_plan(page, server, name):
    page.goto(server.url)
    expect(page.locator("#policy input").first).to_be_visible()
    with page.expect_response(f"**/v1/plans/{name}?*"):
        page.select_option("#plan", name)
    page.wait_for_load_state("networkidle")


def quote(page, **fields):
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    page.click("text=Get quote")


def test_the_premium_and_its_waterfall(page, server):
    open_plan(page, server, "motor")
    quote(page, age="20", region="South")
    expect(page.locator(".headline dd")).to_have_text("325.00")
    expect(page.locator(".waterfall td:last-child")).to_have_text(["100", "150", "300", "300"])
    base, age, region, total = (bar.bounding_box() for bar in page.locator(".bar").all())
    assert age["x"] == pytest.approx(base["x"] + base["width"], abs=1)
    assert [bar["width"] / total["width"] for bar in (base, age, region)] == pytest.approx([1 / 3, 1 / 6, 1 / 2], 0.01)
    page.fill("[name=age]", "21")
    expect(page.locator("#result")).to_have_class("stale")


def test_refusals_referrals_and_declines(page, server):
    open_plan(page, server, "motor")
    quote(page, age="12", region="South")
    expect(page.locator("[name=age]")).to_have_attribute("aria-invalid", "true")
    expect(page.locator(".headline")).to_have_count(0)
    quote(page, age="95")
    expect(page.locator("#result")).to_contain_text("Ask for a medical")
    quote(page, age="105")
    expect(page.locator(".status")).to_have_text("declined")
    expect(page.locator(".headline")).to_have_count(0)


def test_dates_choose_the_version(page, server):
    open_plan(page, server, "dated")
    for transaction, premium in (("New business", "625.00"), ("Renewal", "425.00")):
        page.fill("#effective-date", "2027-07-15")
        page.select_option("#renewal", label=transaction)
        page.wait_for_timeout(300)
        quote(page, age="40", region="South")
        expect(page.locator(".headline dd")).to_have_text(premium)


def test_lists(page, server):
    open_plan(page, server, "household")
    page.select_option("[name=tier]", "A")
    page.click("text=Add to vehicles")
    for index, (vin, value, garaged) in enumerate([("V2", "20000", "true"), ("V1", "5000", "false")]):
        page.locator('[name="vehicles.vin"]').nth(index).fill(vin)
        page.locator('[name="vehicles.value"]').nth(index).fill(value)
        page.locator('[name="vehicles.garaged"]').nth(index).select_option(garaged)
    quote(page, start="2027-03-01")
    expect(page.locator(".headline dd")).to_have_text("550.00")
    page.locator("text=Remove").first.click()
    quote(page)
    expect(page.locator(".headline dd")).to_have_text("150.00")


def test_lists_in_lists_and_links(page, tmp_path):
    def control(name, index=0):
        return page.locator(f'[name="{name}"]').nth(index)

    def enter(items, index, **fields):
        for name, value in fields.items():
            control(f"{items}.{name}", index).fill(value)

    schedule_plan().save(tmp_path / "schedule.json")
    with serve(tmp_path / "schedule.json") as server:
        page.goto(server.url)
        for items in ("managers", "buildings", "credits", "credits", "sites"):
            page.click(f"text=Add to {items}")
        enter("managers", 0, id="Ann", experience="9")
        enter("managers", 1, id="<b>Bo", experience="1")
        buildings = [("B1", "20000", "Brick"), ("B2", "50000", "Timber"), ("Shed", "900", "Timber")]
        for index, (name, value, walls) in enumerate(buildings):
            enter("sites.buildings", index, id=name, value=value, walls=walls)
        for index, (name, manager, factor) in enumerate([("S1", "<b>Bo", "0.85"), ("S2", "Ann", "0.9")]):
            enter("sites", index, id=name)
            control("sites.manager", index).select_option(manager)
            enter("sites.buildings.credits", index, factor=factor)
        expect(control("sites.main", 0).locator("option")).to_have_text(["optional", "B1", "B2"])
        expect(control("sites.main", 1).locator("option")).to_have_text(["optional", "Shed"])
        quote(page)
        sites = [
            site("S1", "Bo", building("B1", 20_000, "Brick", 0.85, 0.9), building("B2", 50_000, "Timber")),
            site("S2", "Ann", building("Shed", 900, "Timber")),
        ]
        managers = [{"id": "Ann", "experience": 9}, {"id": "Bo", "experience": 1}]
        answer = expected({"discount": 0, "managers": managers, "sites": sites})
        expect(page.locator(".headline dd")).to_have_text(str(answer["premium"]))
        costs, savings = (page.locator(".items").nth(index).locator("tbody tr") for index in (1, 2))
        expect(costs).to_have_text([f"{s} › {b}{cost}" for s, own in answer["cost"].items() for b, cost in own.items()])
        expect(savings).to_have_text([f"S1 › B1 › {n}{saving}" for n, saving in answer["saving"]["S1"]["B1"].items()])
        expect(page.locator(".steps")).to_contain_text("sites[S1].buildings[B1].credits[2]")
        expect(page.locator(".waterfall")).to_have_count(3)

        enter("sites.buildings.credits", 1, factor="-1")
        page.locator("text=Remove from managers").first.click()
        quote(page)
        marked = page.locator("[aria-invalid=true]")
        expect(marked).to_have_count(2)
        fields = [one.get_attribute("data-field") for one in marked.all()]
        assert fields == ["sites[0].buildings[0].credits[1].factor", "sites[1].manager"]


def test_a_token_is_asked_for_and_text_stays_text(page, tmp_path):
    markup = '<img src=x onerror="document.title=1">'
    document = motor(description=markup)
    document["inputs"][0] |= {"description": markup}
    document["models"][0]["terms"][0]["name"] = document["rules"][0]["message"] = markup
    with serve(write(tmp_path / "motor.json", document), env={"RATING_TOKEN": "a-secret-token"}) as server:
        page.goto(server.url)
        page.fill("#token", "a-secret-token")
        page.click("text=Connect")
        quote(page, age="95", region="South")
        expect(page.locator(".waterfall")).to_contain_text(markup)
        assert page.inner_text("main").count(markup) >= 4
        assert page.locator("img").count() == 0
        quote(page, region="<b>North</b>")
        expect(page.locator("[role=alert]")).to_contain_text("<b>North</b>")
