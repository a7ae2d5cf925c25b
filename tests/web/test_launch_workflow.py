"""Single sign-on and EHR launch in Chromium."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.ehr.flows import build_launch_path
from tests.ehr.server import CLIENT_ID, CLIENT_SECRET
from tests.harness import assert_success, wait_until
from tests.web.browser import check_page, click_button, click_link, complete_questionnaire
from tests.web.clients import PatientClient

pytestmark = pytest.mark.settings(webhooks_allow_private=True)
TOTAL_CODE = "44261-6"


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def origin(service, ehr):
    """Register the EHR, and return an origin of the service that is cross-site to it."""
    origin = service.url.replace("127.0.0.1", "localhost")
    ehr.register(service, [f"{origin}/launch/main/callback"], frame_origins=[ehr.origin])
    return origin


@pytest.fixture
def chart(new_page, ehr, origin):
    return new_page(other_origins=[ehr.origin, origin])


def open_chart(page, ehr, **urls):
    page.goto(f"{ehr.origin}/chart?{urlencode(urls, doseq=True)}")


def create_patient(ehr, name):
    resource = {"resourceType": "Patient", "name": [{"text": name}], "birthDate": "1980-02-03"}
    return assert_success(ehr.api.post("Patient", json=resource))["id"]


def activate_control(page, role, name):
    """Click without the mouse: a cross-site frame that has just navigated can lose its events."""
    page.locator("main").get_by_role(role, name=name, exact=True).dispatch_event("click")


def start_full_form(page):
    """Start a PHQ-9 from the start form, and return the patient's link."""
    page.get_by_label("Screener", exact=True).select_option("phq9")
    page.get_by_label("Ask every question").dispatch_event("click")
    activate_control(page, "button", "Start")
    return page.get_by_label("The patient's link").input_value()


def wait_for_totals(admin, ehr, patient_id):
    def is_written():
        writes = assert_success(admin.get("/v1/notifications?channel=ehr"))["items"]
        return not any(each["due_at"] for each in writes)

    wait_until(is_written)
    return ehr.search("Observation", code=TOTAL_CODE, patient=f"Patient/{patient_id}")


@pytest.mark.parametrize("is_down", [False, True])
def test_total_reaches_the_chart_once(admin, worker, new_page, chart, ehr, origin, is_down):
    patient_id = create_patient(ehr, "Synthetic Patient")
    open_chart(
        chart, ehr, window=origin + build_launch_path(ehr, patient=patient_id, encounter="e1")
    )
    with chart.context.expect_page() as opened:
        chart.get_by_role("link").click()
    page = opened.value
    expect(page.get_by_role("banner")).to_contain_text("Synthetic Patient")
    click_link(page, "Start a session")
    if not is_down:
        check_page(page, "launch-start")
    link, tablet = start_full_form(page), new_page()
    ehr.set_faults(is_down=is_down)
    tablet.goto(link)
    complete_questionnaire(tablet, "Several days")
    if is_down:
        path = "/v1/notifications?channel=ehr"
        wait_until(lambda: any(each["last_error"] for each in admin.get(path).json()["items"]))
        assert ehr.search("Observation") == []
        ehr.set_faults()
    (total,) = wait_for_totals(admin, ehr, patient_id)
    assert total["valueQuantity"]["value"] == 9
    assert total["encounter"] == {"reference": "Encounter/e1"}
    assert total["performer"] == [{"reference": "Practitioner/1"}]
    if not is_down:
        page.get_by_role("link", name="History").click()
        expect(page.get_by_role("figure")).to_be_visible()
        check_page(page, "launch-history")


def test_two_framed_charts_never_mix(service, admin, worker, chart, ehr, origin):
    names, frames, patient_ids = ("First Synthetic", "Second Synthetic"), [], []
    for page, name in zip((chart, chart.context.new_page()), names, strict=True):
        patient_ids.append(create_patient(ehr, name))
        open_chart(page, ehr, frame=origin + build_launch_path(ehr, patient=patient_ids[-1]))
        frames.append(page.frame_locator("iframe"))
        activate_control(frames[-1], "link", "Start a session")
    (cookie,) = (each for each in chart.context.cookies() if "sign_in" in each["name"])
    assert (cookie["sameSite"], cookie["partitionKey"]) == ("None", "http://127.0.0.1")
    for value, frame in enumerate(frames, 1):
        link = start_full_form(frame).replace(origin, service.url)
        PatientClient(service.create_client(), link).complete_session(value)
    for expected, patient_id in zip((9, 18), patient_ids, strict=True):
        (total,) = wait_for_totals(admin, ehr, patient_id)
        assert total["valueQuantity"]["value"] == expected
    frame = frames[0]
    activate_control(frame, "link", "Go to the session")
    frame.get_by_label("What was done?").fill("Seen.")
    activate_control(frame, "button", "Acknowledge the alert")
    expect(frame.get_by_text("The alert is acknowledged.")).to_be_visible()
    expect(frame.get_by_text("Acknowledged by Test Clinician")).to_be_visible()
    activate_control(frame, "button", "History")
    expect(frame.get_by_role("figure")).to_be_visible()
    expect(frame.get_by_role("banner")).to_contain_text(names[0])
    expect(frame.get_by_text("The alert is acknowledged.")).to_have_count(0)


def test_unregistered_origin_cannot_frame_a_launch(browser, ehr, origin):
    other_origin = ehr.origin.replace("127.0.0.1", "localhost")
    url = origin + build_launch_path(ehr, patient="7")
    with browser.new_context() as context:
        page = context.new_page()
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.goto(f"{other_origin}/chart?{urlencode({'frame': f'{url}&probed=1'})}")
        expect(page.frame_locator("iframe").get_by_text("Open a new window")).to_have_count(0)


def test_frame_without_cookies_offers_a_window(chart, ehr, origin):
    open_chart(chart, ehr, frame=f"{origin}{build_launch_path(ehr, patient='7')}&probed=1")
    with chart.context.expect_page() as opened:
        chart.frame_locator("iframe").get_by_role("link", name="Open a new window").press("Enter")
    expect(opened.value.get_by_role("banner")).to_contain_text("Patient/7")
    check_page(opened.value, "launch-empty")


def test_administrator_sets_up_sign_on(service, admin_page, new_page, ehr):
    ehr.register_sign_on(service)
    ehr.set_user(sub="u1", name="Test Nurse", groups=["nurses"])
    admin_page.goto("/admin/sign-on")
    fields = {"Issuer": ehr.issuer, "Client id": CLIENT_ID, "Client secret": CLIENT_SECRET}
    for label, value in (fields | {"Scopes": "profile groups", "Value": "nurses"}).items():
        admin_page.get_by_label(label, exact=True).first.fill(value)
    click_button(admin_page, "Save")
    expect(admin_page.get_by_text("Saved.")).to_be_visible()
    click_button(admin_page, "Test the connection")
    expect(admin_page.get_by_text("Passed")).to_have_count(3)
    check_page(admin_page, "sign-on-settings")
    page = new_page(other_origins=[ehr.origin])
    page.goto("/account")
    check_page(page, "sign-in-with-sign-on")
    click_link(page, "Use single sign-on")
    expect(page.get_by_text("you have no password here")).to_be_visible()
    admin_page.goto("/admin/people")
    click_link(admin_page, "Test Nurse")
    check_page(admin_page, "external-account")
