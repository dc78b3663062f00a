import pytest

from roadsight.access import listen, url_of
from roadsight.cli.main import main
from roadsight.serving.running import running
from tests.dashboard.support import MARKUP, SWEEP_FIELDS

TOKEN = "a-token-of-enough-length"


def test_another_address_needs_a_token(monkeypatch):
    monkeypatch.delenv("ROADSIGHT_TOKEN", raising=False)
    with pytest.raises(SystemExit, match="needs a token"):
        main(["dashboard", "--host", "0.0.0.0", "--no-ray"])


@pytest.mark.parametrize("path", ["/", "/static/page.js", "/plotly.js"])
def test_a_token_and_the_host_are_checked(start, path):
    assert start(token=TOKEN).get(path).status_code == 401
    assert start(token=TOKEN).get(path, auth=("", TOKEN)).status_code == 200
    assert start().get(path, headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize("headers", [{"Sec-Fetch-Site": "cross-site"}, {"Origin": "http://127.0.0.1:1"}])
def test_another_site_starts_nothing(start, jobs, headers):
    assert start().post("/new/sweep", data=SWEEP_FIELDS, headers=headers).status_code == 403
    assert not jobs.known


def test_only_a_jobs_own_report_is_served(start, study, tmp_path):
    (tmp_path / "report.html").write_text("outside the store")
    client = start()
    assert client.get("/reports/%2E%2E").status_code == 404
    assert client.get("/reports/team/study").headers["content-security-policy"].startswith("sandbox allow-scripts;")


def test_names_stay_text_and_no_page_asks_another_host(start, study, scenes, browser):
    study = study.rename(study.with_name(MARKUP + "#?%"))
    page, requested, errors = browser.new_page(), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def shows_markup_in(selector):
        page.locator(selector, has_text=MARKUP).first.wait_for()
        assert page.locator("img[src=x]").count() == 0

    with listen("127.0.0.1", 0, None) as listener, running(start().app, listener):
        page.goto(url := url_of(listener))
        shows_markup_in("td a")
        page.click("td a")
        for selector in ("h1", "#entries a", "#chart-2 .legendtext"):
            shows_markup_in(selector)
        for box in page.locator("[name=run][type=checkbox]").all():
            box.check()
        page.get_by_role("button", name="Compare ticked").click()
        shows_markup_in("#figures td")
        page.get_by_role("link", name="baseline, seed 0").first.click()
        page.get_by_role("button", name="Promote").click()
        page.set_input_files("#image", scenes / "images/val/scene_00004.jpg")
        page.locator("#picture image").wait_for()
        page.get_by_role("link", name="Models").click()
        shows_markup_in("#models td")
        page.get_by_role("link", name="New sweep").click()
        page.fill("[name=model]", MARKUP)
        shows_markup_in("#preview")
        page.close()
    assert errors == []
    assert all(address.startswith((url, "data:")) for address in requested)
