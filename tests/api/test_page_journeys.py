"""What somebody who was paged does on the incident page, in headless Chromium."""

import csv
import re
import signal
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from restart_loss.records import SourceState
from tests.api import scenes
from tests.api.scenes import BILLING, begins
from tests.api.serving import served
from tests.judge.scene import AGENT, T0, one_pod, two_pods
from tests.programs import ROOT, wait_for
from tests.replaying import load, replayed_pipeline

PHONE = {"width": 390, "height": 800}
SHORT = {"width": 1280, "height": 400}
FOUR_OUTCOMES = ROOT / "tests/recordings/incidents/four-outcomes.jsonl.gz"


@pytest.fixture(scope="module")
def two_workloads():
    with served(scenes.two_workloads()) as api:
        yield api


def column(page, head):
    return page.get_by_role("table", name="Runs").locator(f"[data-head='{head}']").all_text_contents()


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    return list(csv.DictReader(Path(download.value.path()).read_text().splitlines()))


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def refresh(page):
    """Returns when the page has been drawn anew, which it does all at once."""
    page.evaluate("document.getElementById('watching').textContent = 'stale'")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#watching")).to_contain_text("Watching")


def lost(scene, *runs):
    scene.replaces(10, "a", "b")
    for run in runs:
        scene.answers(12, "b", run, 404)
    return scene.until(200)


def submitted_again():
    scene = lost(begins(one_pod(), 1, "a", "job1"), "job1")
    return begins(scene, 201, "b", "job2", replay_of="job1").sees(202, "b", "job2", "finished").until(205)


def lost_by_timing():
    scene = begins(one_pod(), 1, "a", "job1").dies(10, "a", "crash", worker=7, other_workers=1)
    return scene.answers(12, "a", "job1", 404).until(200)


def lost_child():
    scene = begins(two_pods(), 1, "b", "root")
    return begins(scene, 2, "a", "job1", parent="root").replaces(10, "a", "c").until(200)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        (submitted_again, "Already submitted again"),
        (lost_by_timing, "Check first"),
        (lost_child, "Part of another run"),
    ],
)
def test_a_harmless_run_that_is_not_to_be_submitted_reads_safe_nowhere(visit, stage, words):
    with served(stage()) as api:
        assert [(run["outcome"], run["replay"]) for run in api.get("runs")["runs"]] == [("lost", "safe")]
        page = visit(api.url)
        assert column(page, "Run again?") == [words]
        expect(page.locator(".callout")).not_to_contain_text("safe to submit")
        (row,) = exported(page)
        assert (row["run_again"], row["replay"]) == (words, "")
        page.get_by_role("link", name="job1").click()
        expect(page.locator("dl")).to_contain_text(words)
        expect(page.locator(".callout")).to_contain_text(row["advice"])
        expect(page.locator("main")).not_to_contain_text("Safe")


def test_the_export_is_the_table_in_its_order_and_with_its_filter(visit):
    def same_rows():
        rows = exported(page)
        assert [row["id"] for row in rows] == column(page, "Run")
        assert [row["run_again"] for row in rows] == column(page, "Run again?")
        return rows

    with served(replayed_pipeline(load(FOUR_OUTCOMES))) as api:
        page = visit(api.url)
        rows = same_rows()
        assert list(dict.fromkeys(row["outcome"] for row in rows)) == ["lost", "stranded", "redone", "resumed"]
        assert all((row["replay"] == "safe") == (row["action"] == "resubmit") and row["advice"] for row in rows)
        assert float(rows[0]["work_lost_seconds"]) > 0

        page.get_by_role("link", name="Stranded (").click()
        expect(page.locator(".filters [aria-current]")).to_contain_text("Stranded")
        assert {row["outcome"] for row in same_rows()} == {"stranded"}

        search(page, "job")
        expect(page.locator("h1")).to_contain_text("matching job")
        assert len(same_rows()) == len(rows)


@pytest.mark.parametrize(
    ("cause", "apart", "name"),
    [
        ("scale_down", 30, "scale-down"),
        ("drain", 200, "node drain"),
        ("node_lost", 5, "node failure"),
        ("crash", 300, "crashes"),
    ],
)
def test_deaths_of_one_cause_in_a_row_are_one_incident(visit, cause, apart, name):
    with served(scenes.three_pods_go(cause, apart)) as api:
        page = visit(api.url)
        expect(page.locator("h1")).to_have_text(f"10 runs lost in the 08:00 {name}")
        expect(page.locator("nav li")).to_have_count(1)
        assert len(exported(page)) == 10


def test_it_opens_on_the_gravest_harm_and_names_it_in_the_address(visit, two_workloads):
    page = visit(two_workloads.url)
    expect(page.locator("h1")).to_contain_text("268 runs lost")
    assert page.url.endswith("#incident=" + two_workloads.get("incidents")["incidents"][0]["id"])


def test_the_view_stays_when_graver_harm_comes(visit):
    scene = begins(one_pod().starts(0, "x", workload=BILLING), 1, "a", "job1").replaces(10, "a", "b").until(20)
    with served(scene) as api:
        page = visit(api.url)
        with api.read_model.lock:
            begins(scene, 21, "x", "job2").dies(22, "x", "crash").starts(23, "y", workload=BILLING)
            scene.answers(24, "y", "job2", 404).until(26)
        refresh(page)
        expect(page.locator("nav")).to_contain_text("1 lost")
        expect(page.locator("h1")).to_have_text("1 run awaiting a verdict after the 08:00 deploy")
        page.get_by_role("link", name="restart-loss").click()
        expect(page.locator("h1")).to_have_text("1 run lost in the 08:00 crash")


def test_an_alert_links_to_its_incident_by_workload_and_time(visit):
    scene = begins(one_pod(), 1, "a", "job1").replaces(10, "a", "b", "crash")
    begins(scene.replaces(40, "b", "c", "deleted"), 3000, "c", "job2").replaces(3600, "c", "d", "drain").until(3800)
    agent = "#namespace=shop&workload=agent"
    with served(scene) as api:
        death = api.get("deaths")["deaths"][0]["id"]
        for address, heading in {
            agent: "09:00 node drain",
            f"{agent}&at={T0 + 120:.0f}": "08:00 crash",
            f"{agent}&at={(T0 + 120) * 1000:.0f}": "08:00 crash",
            f"{agent}&at=2027-01-15T09:02:00+01:00": "08:00 crash",
            f"{agent}&at={T0 + 3600:.0f}": "09:00 node drain",
            f"{agent}&incident={death}": "08:00 crash",
            f"{agent}&incident=repeated_drain&at=": "09:00 node drain",
        }.items():
            page = visit(api.url, address)
            expect(page.locator("h1")).to_have_text(f"1 run lost in the {heading}")
            assert re.search("#incident=[0-9a-f]{16}$", page.url)
            page.close()
        expect(visit(api.url, "#namespace=shop&workload=other").locator("main")).to_contain_text(
            "None is known for shop/other"
        )


def test_in_an_outage_no_run_has_the_advice_of_another(visit):
    with served(scenes.deploy_with_every_outcome()) as api:
        page = visit(api.url, "#run=job_safe_4")
        expect(page.locator(".callout")).to_contain_text("Submit it again")
    search(page, "job_emailed_2")
    expect(page.locator("h1")).to_have_text("The exporter does not answer")
    expect(page.locator("main")).not_to_contain_text("Submit it again")
    with served(scenes.deploy_with_every_outcome(), port=httpx.URL(api.url).port):
        expect(page.locator("h1")).to_have_text("job_emailed_2")
        expect(page.get_by_role("status")).to_be_empty()


def test_a_slow_answer_does_not_leave_the_last_run_in_view(visit, deploy):
    page = visit(deploy.url, "#run=job_safe_4")
    page.route("**/api/**", lambda _: None)
    search(page, "job_emailed_2")
    expect(page.locator("h1")).to_have_text("Loading…")


def test_in_an_outage_the_notice_stays_in_sight_and_an_export_leaves_the_page(visit):
    with served(scenes.deploy_with_every_outcome()) as api:
        page = visit(api.url, viewport=SHORT)
    address = page.url
    page.get_by_role("link", name="Export CSV").click()
    expect(page.get_by_role("alert")).to_have_text("Not exported. The exporter does not answer.")
    assert page.url == address
    expect(page.get_by_role("status")).to_contain_text("What is shown is from")
    page.get_by_role("table", name="Deaths").scroll_into_view_if_needed()
    expect(page.locator("h1")).not_to_be_in_viewport()
    expect(page.get_by_role("status")).to_be_in_viewport(ratio=1)


def test_the_banner_tells_unsafe_from_unknown(visit):
    scene = begins(one_pod(), 1, "a", "job1").sees(2, "a", "job1", "effect", tool="charge_card")
    with served(lost(scene.sees(3, "a", "job2", "started"), "job1", "job2")) as api:
        expect(visit(api.url).locator(".callout li")).to_have_text(
            ["1 run has side effects that could be repeated: charge_card.", "1 run has unknown side effects."]
        )


def test_the_banner_says_that_an_email_was_repeated_beside_a_safe_loss(visit):
    scene = begins(begins(one_pod(), 1, "a", "job1"), 1, "a", "job2").sees(2, "a", "job2", "effect", tool="send_email")
    begins(scene.replaces(10, "a", "b"), 12, "b", "job2").sees(13, "b", "job2", "effect", tool="send_email")
    with served(scene.until(200)) as api:
        banner = visit(api.url).locator(".callout")
        expect(banner.locator("strong")).to_have_text("A side effect was repeated.")
        expect(banner.locator("li")).to_have_text(
            ["1 run has already repeated a side effect: send_email.", "1 run is safe to submit again."]
        )


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 800}, PHONE], ids=["desktop", "phone"])
def test_the_timeline_needs_no_colour_and_no_mouse(visit, deploy, viewport):
    page, outcomes = visit(deploy.url, viewport=viewport), ["Lost", "Stranded", "Redone", "Resumed"]
    expect(page.get_by_role("list", name="Key to the outcomes").locator("strong")).to_have_text(outcomes)
    assert set(page.locator(".timeline .outcome").all_text_contents()) == set(outcomes)
    fills = {bar.get_attribute("fill")[4:-1] for bar in page.locator(".timeline .bar").all()}
    assert len({page.locator(f"{fill} path").get_attribute("d") for fill in fills}) == len(outcomes)

    boxes = page.locator(".timeline :is(text, .mark, .bar)").evaluate_all(
        "all => all.map((one) => ({...one.getBoundingClientRect().toJSON(), text: one.tagName === 'text'}))"
    )
    assert all(box["left"] >= 0 and box["right"] <= viewport["width"] for box in boxes)
    for a, b in combinations([box for box in boxes if box["text"]], 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_a_wrong_or_changed_token_is_said_to_be_refused(visit):
    scene = scenes.deploy_with_every_outcome()
    with served(scene, api_token="first") as api:
        wrong = visit(api.url, http_credentials={"username": "me", "password": "wrong"})
        expect(wrong.locator("h1")).to_have_text("The token was refused")
        page = visit(api.url, http_credentials={"username": "me", "password": "first"})
    with served(scene, port=httpx.URL(api.url).port, api_token="second"):
        expect(page.get_by_role("status")).to_contain_text("The token was refused")
        page.get_by_role("link", name="job_safe_4").click()
        expect(page.locator("h1")).to_have_text("The token was refused")


def test_a_part_of_any_remembered_id_finds_its_run(visit):
    scene = begins(begins(one_pod(), 1, "a", "job_lost_77"), 1, "a", "job_lost_7").answers(2, "a", "lost_", 404)
    begins(lost(scene, "job_lost_77"), 201, "b", "job_running_42").answers(202, "b", "job_polled_9f", 200)
    with served(scene.until(205)) as api:
        page = visit(api.url)
        for text, heading, links in [
            ("polled_9", "1 run matching polled_9", ["job_polled_9f"]),
            ("RUNNING", "1 run matching RUNNING", ["job_running_42"]),
            ("lost_", "2 verdicts matching lost_", ["job_lost_7", "job_lost_77"]),  # A caller once asked for this.
            ('"job_running_42",', "job_running_42", []),
            ("'polled'", "1 run matching polled", ["job_polled_9f"]),
            ("job_lost_7", "job_lost_7", []),
        ]:
            search(page, text)
            expect(page.locator("h1")).to_have_text(heading)
            assert sorted(page.locator("td a").all_text_contents()) == links
        page.get_by_role("link", name="Other runs match").click()
        expect(page.locator("h1")).to_have_text("2 verdicts matching job_lost_7")


def test_every_run_can_be_paged_to_and_back_keeps_the_place(visit, two_workloads):
    page = visit(two_workloads.url)
    first = column(page, "Run")
    held = []
    page.route("**/*offset=200", lambda route: held.append(route), times=1)
    page.get_by_role("link", name="Next").last.click()
    expect(page.locator("h1")).to_have_text("Loading…")  # A slow answer must not lose the place either.
    wait_for(lambda: page.evaluate("true") and held, "the request")[0].continue_()
    expect(page.locator(".pager").first).to_contain_text("201 to 268 of 268")
    expect(page.locator(".pager").first).to_be_in_viewport()
    assert first + column(page, "Run") == [row["id"].removeprefix("'") for row in exported(page)]

    last = page.get_by_role("table", name="Runs").get_by_role("link").last
    last.scroll_into_view_if_needed()
    place = page.evaluate("new Promise((done) => requestAnimationFrame(() => done(scrollY)))")
    last.click()
    expect(page.get_by_role("heading", name="Evidence")).to_be_visible()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.locator("h1")).to_contain_text("268 runs lost")
    assert page.evaluate("scrollY") == place > 1000


def test_an_id_that_a_browser_would_drop_from_a_path_opens_its_run(visit, two_workloads):
    page = visit(two_workloads.url)
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.locator("h1")).to_have_text("..")


def test_one_outage_of_the_kubernetes_api_is_one_notice(visit):
    with served(scenes.deploy_with_every_outcome()) as api:
        for name in ("events", "replicasets", "deployments", "pods", "jobs"):
            api.read_model.health.note(SourceState(0, "kubernetes", name, up=False, problem=f"Cannot list {name}."))
        api.read_model.health.note(SourceState(0, "logs", "", up=False, problem="No log.", workload=AGENT))
        api.read_model.health.note(SourceState(0, "ledger", "", up=False, problem="The ledger is full."))
        page = visit(api.url)
        expect(page.locator("#notices p")).to_have_text(["Cannot list pods. 5 more like this", "The ledger is full."])
        page.get_by_role("link", name="5 more").click()
        expect(page.get_by_role("table", name="Sources that are down").locator("tbody tr")).to_have_count(7)


def test_a_delayed_run_is_shown_beside_a_loss_and_its_prevention(visit):
    with served(scenes.queue_worker()) as api:
        page = visit(api.url)
        expect(page.locator(".callout")).to_contain_text("1 run is delayed, not lost")
        expect(page.locator(".callout")).to_contain_text("To prevent this: Set task_acks_late.")
        assert column(page, "Outcome")[1] == "Delayed due 09:00"
        expect(page.get_by_role("list", name="Key to the outcomes")).to_contain_text("Delayed")
        page.get_by_role("link", name="job_prefetched").click()
        expect(page.locator("dl")).to_contain_text("OverdueIf it is not back by 2027-01-15 09:10:12 UTC")
        expect(page.get_by_role("table", name="Evidence")).to_contain_text("Queued")


def test_it_opens_on_delayed_runs_where_nothing_worse_happened(visit):
    with served(scenes.queue_worker(running=False)) as api:
        page = visit(api.url)
        expect(page.locator("h1")).to_have_text("1 run delayed by the 08:00 deploy")
        expect(page.locator(".callout strong")).to_have_text("Run nothing again.")


def test_suspected_runs_are_shown_with_ids_and_without(visit):
    with served(scenes.unnamed_suspicion()) as api:
        page = visit(api.url)
        expect(page.locator("h1")).to_have_text("4 runs probably harmed by the 08:00 deploy")
        names = page.get_by_role("table", name="Suspected harm").locator("[data-head='Run']")
        expect(names).to_have_text(["3 runs, not named", "job_hidden"])
        expect(page.locator("main")).to_contain_text("No id is known: look in the application's records")
        expect(page.locator(".timeline .outcome")).to_have_text("Suspected")
        expect(page.get_by_role("list", name="Key to the marks")).to_contain_text("Gap in the log")
        assert [row["id"] for row in exported(page)] == ["", "job_hidden"]


@pytest.mark.parametrize(
    "recording", [Path(scenes.__file__).with_name("two-workloads.jsonl.gz"), FOUR_OUTCOMES], ids=lambda path: path.name
)
def test_the_demo_serves_a_recording_as_replay_judges_it(visit, recording, tmp_path):
    number = sum(verdict.outcome == "lost" for verdict in replayed_pipeline(load(recording)).engine.verdicts())
    addresses = "--api-address", "127.0.0.1:0", "--metrics-address", "127.0.0.1:0"
    command, output = [Path(sys.executable).with_name("restart-loss"), "demo", recording, *addresses], tmp_path / "out"
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, cwd=tmp_path) as demo:
        try:
            urls = wait_for(
                lambda: re.search(r"Metrics: +(\S+)\nIncident page: (\S+)/\n", output.read_text()), "the demo"
            )
            page = visit(urls[2])
            expect(page.locator("h1")).to_have_text(re.compile(f"^{number} runs? lost"))
            expect(page.get_by_role("status")).to_be_empty()
            assert re.search(rf"in_flight_state_loss_count{{.*}} {number}\.0", httpx.get(urls[1], trust_env=False).text)
        finally:
            demo.send_signal(signal.SIGTERM)
    assert (demo.returncode, "Traceback" in output.read_text()) == (0, False)
