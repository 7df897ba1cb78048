"""The incident page, in headless Chromium."""

import csv
from pathlib import Path

from playwright.sync_api import expect

from restart_loss.records import SourceState
from tests.api.scenes import BILLING, HOSTILE, begins
from tests.api.serving import served
from tests.judge.scene import T0, one_pod

# The least contrast between any text and what is behind it, as WCAG measures it.
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll("main *, nav *, header *")].map((element) => {
    const ratio = light(getComputedStyle(element).color) / light(behind(element));
    return Math.max(ratio, 1 / ratio);
  }));
}"""


def test_it_opens_on_the_incident_that_did_harm(visit, deploy):
    page = visit(deploy.url)
    expect(page.locator("h1")).to_have_text("2 runs lost in the 08:01 deploy")
    expect(page.get_by_role("row").filter(has_text="job_emailed_2")).to_contain_text("Not safesend_email")
    counts = {".lane": 4, ".bar": 7, ".mark.checkpoint": 4, ".mark.effect": 4, ".mark.not_found": 2, ".mark.death": 2}
    assert {kind: page.locator(f".timeline {kind}").count() for kind in counts} == counts
    effect, death, missed = (page.locator(f".timeline .mark.{kind}").first for kind in ("effect", "death", "not_found"))
    assert effect.bounding_box()["x"] < death.bounding_box()["x"] < missed.bounding_box()["x"]

    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    assert len(list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))) == 5

    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_it_works_from_the_keyboard(visit, deploy):
    page = visit(deploy.url)
    keys, heading = page.keyboard, page.locator("h1")
    for key in ("Tab", "Enter", *["Tab"] * 7, "Enter"):  # Skip to the content, and past the export and the filters.
        keys.press(key)
    expect(heading).to_have_text("job_emailed_2")
    expect(page.locator(".callout")).to_contain_text("not safe to resubmit")
    expect(page.locator("main")).to_be_focused()

    for text, found in [
        ("job_re", "2 verdicts matching job_re"),
        ("job_done_1", "job_done_1"),
        ("nobody", "No such run"),
    ]:
        keys.type(f"/{text}\n")
        expect(heading).to_have_text(found)
        expect(page.locator("main")).to_be_focused()

    page.get_by_role("link", name="shop/billing").press("Enter")
    expect(page.locator(".callout")).to_contain_text("blind")


def test_only_a_run_to_resubmit_reads_safe(visit, mixed):
    page = visit(mixed.url)
    for run, words in {
        "job_safe_a1": "Safe",
        "job_again_c3": "Not needed",
        "job_replayed_b2": "Already submitted again",
    }.items():
        expect(page.get_by_role("row").filter(has_text=run).locator("[data-head='Run again?']")).to_have_text(words)
    page.get_by_role("link", name="job_replayed_b2").click()
    expect(page.locator(".callout")).to_contain_text("already submitted again")
    expect(page.locator("main")).not_to_contain_text("Safe")


def test_it_opens_on_suspected_harm(visit, suspected):
    page = visit(suspected.url)
    expect(page.locator("h1")).to_have_text("1 run probably harmed by the 08:00 deploy")
    expect(page.locator("nav")).to_contain_text("1 suspected")
    page.get_by_role("table", name="Suspected harm").get_by_role("link", name="job_hidden").click()
    expect(page.locator(".callout")).to_contain_text("Probably harmed")


def test_to_survive_is_neither_harm_nor_progress(visit, survived):
    page = visit(survived.url)
    expect(page.locator("h1")).to_have_text("No restart is known to have harmed a run")
    page.get_by_role("link", name="3 survived").click()
    expect(page.locator(".callout")).to_contain_text("no sign of progress")


def test_it_lists_runs_from_before_watching(visit, left_open):
    page = visit(left_open.url)
    expect(page.locator("h1")).to_have_text("Runs were left open before watching began")
    page.get_by_role("link", name="job_saved").click()
    expect(page.locator(".callout")).to_contain_text("will call refund again")


def test_names_stay_text(visit, hostile):
    page = visit(hostile.url)
    cells = page.get_by_role("table", name="Runs").get_by_role("link").all_text_contents()
    assert {text for text in HOSTILE if text.isprintable()} < set(cells)
    assert all(text.isprintable() for text in cells)
    for text in (HOSTILE[0], HOSTILE[1], HOSTILE[-1]):
        assert page.locator("main img, main script").count() == 0
        page.get_by_role("link", name=text).click()
        expect(page.locator("h1")).to_have_text(text)
        assert page.locator("main img, main script").count() == 0
        page.go_back()


def test_the_empty_state_behind_a_token_and_what_follows(visit):
    scene = begins(one_pod().starts(0, "x", workload=BILLING), 1, "a", "job1").until(2)
    with served(scene, api_token="s3cret") as api:
        page = visit(api.url, http_credentials={"username": "me", "password": "s3cret"})
        expect(page.locator("h1")).to_have_text("No restart is known to have harmed a run")
        expect(page.get_by_role("table", name="Blind")).to_contain_text(
            "shop/billingStatefulSetNo job's id has been seen"
        )
        expect(page.get_by_role("table", name="in sight")).to_contain_text("shop/agent")

        with api.read_model.lock:
            scene.replaces(10, "a", "b", "crash").answers(12, "b", "job1", 404).until(13)
            api.read_model.health.note(SourceState(T0, "ledger", "", up=False, problem="The ledger is full."))
        expect(page.locator("h1")).to_have_text("1 run lost in the 08:00 crash")
        expect(page.get_by_role("status")).to_have_text("The ledger is full.")
    page.get_by_label("Only with harm").check()
    expect(page.get_by_role("status")).to_contain_text("The exporter does not answer")
