"""Follow the tutorial in Chromium, and save its screenshots: `python -m scripts.screenshots`.

All data is synthetic. It needs Chromium, `curl` and `jq` on the path.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import Page

from askless.auth.accounts.links import create_setup_link
from askless.core.settings import Settings
from tests.harness import Service, run_service
from tests.manual import BIN_DIRECTORY, PROJECT_ROOT, run_bash_examples
from tests.web.browser import answer_question, click_button, click_link, launch_chromium

OUTPUT_DIRECTORY = PROJECT_ROOT / "docs/images"
SUBJECT = "SYN-0001"
PASSWORD = "synthetic tutorial password"
TIMEOUT_MS = 600_000


def save_screenshot(page: Page, name: str) -> None:
    page.wait_for_load_state()
    page.screenshot(path=OUTPUT_DIRECTORY / f"{name}.png")


def create_administrator(page: Page, service: Service) -> None:
    with service.database.begin_write() as tx:
        page_path = create_setup_link(tx).path
    page.goto(page_path)
    page.get_by_label("Your name").fill("Administrator")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("Repeat the password").fill(PASSWORD)
    with page.expect_navigation():
        click_button(page, "Create the account")


def publish_screener(page: Page, responses_path: Path) -> None:
    page.goto("/admin")
    click_link(page, "Upload responses")
    page.get_by_label("File", exact=True).set_input_files(responses_path)
    page.get_by_label("Instrument that was answered").select_option("phq9")
    click_button(page, "Preview")
    click_button(page, "Save the dataset")
    click_link(page, "Calibrate")
    click_button(page, "Calibrate")
    page.get_by_role("heading", name="In short").wait_for()
    save_screenshot(page, "calibration")
    click_link(page, "Publish")
    page.get_by_label("Name of the new screener").fill("my-phq9")
    click_button(page, "Publish")
    page.get_by_text("Published. New sessions").wait_for()


def screen_patient(page: Page, phone: Page) -> None:
    page.goto("/start")
    page.get_by_label("Subject", exact=True).fill(SUBJECT)
    page.get_by_label("Screener", exact=True).select_option("my-phq9")
    page.get_by_label("Ask every question").check()
    page.get_by_label("On their own phone").check()
    click_button(page, "Start")
    phone.goto(page.get_by_label("The patient's link", exact=True).input_value())
    save_screenshot(phone, "patient")
    while phone.get_by_role("radio").count():
        is_self_harm_item = phone.locator("input[name=item]").first.input_value() == "phq9"
        answer_question(phone, "Several days" if is_self_harm_item else "Not at all")


def acknowledge_alert(page: Page) -> None:
    page.goto("/worklist")
    save_screenshot(page, "worklist")
    page.locator("#alerts").get_by_role("link", name=SUBJECT).click()
    page.get_by_label("What was done?").fill("Phoned the patient.")
    click_button(page, "Acknowledge the alert")
    page.get_by_text("Acknowledged by").wait_for()


def show_trend(page: Page) -> None:
    page.goto("/subjects")
    page.get_by_label("Subject", exact=True).fill(SUBJECT)
    click_button(page, "Find")
    page.locator(".chart").first.wait_for()
    save_screenshot(page, "trend")


def main() -> None:
    with (
        TemporaryDirectory() as directory,
        run_service(Settings(data_dir=directory)) as service,
        service.run_worker(),
        launch_chromium() as browser,
    ):
        page = browser.new_page(base_url=service.url, viewport={"width": 1320, "height": 940})
        phone = browser.new_page(viewport={"width": 390, "height": 780})
        page.set_default_timeout(TIMEOUT_MS)
        responses_path = Path(directory, "responses.csv")
        command = [BIN_DIRECTORY / "askless", "sample", responses_path, "--rows", "3000"]
        subprocess.run(command, check=True)
        create_administrator(page, service)
        publish_screener(page, responses_path)
        screen_patient(page, phone)
        acknowledge_alert(page)
        run_bash_examples("docs/tutorial.md", service.url.removeprefix("http://"), directory)
        show_trend(page)


if __name__ == "__main__":
    main()
