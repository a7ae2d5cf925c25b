"""The manual's examples run, its references resolve, and it lists every setting and public name."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pkgutil import resolve_name

import pytest

from askless.core.processes import kill_process_tree
from askless.core.settings import Settings
from scripts.public_interface import list_python_names
from tests.manual import (
    BIN_DIRECTORY,
    PROJECT_ROOT,
    build_environment,
    read_code_blocks,
    run_bash_examples,
)
from tests.wheel import install_wheel

README = PROJECT_ROOT / "README.md"
PAGES = sorted((PROJECT_ROOT / "docs").rglob("*.md"))


@contextmanager
def run_make_serve(environment):
    """Run the README's first command on a free port, with no install, and yield its address."""
    command = read_code_blocks("README.md", "sh")[0].partition("#")[0].split()
    options = ["--silent", "--old-file=.venv/installed", f"BIN={BIN_DIRECTORY}", "ARGS=--port 0"]
    with subprocess.Popen(
        [*command, *options], cwd=PROJECT_ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield re.search(r"http://([^,\s]+)", process.stdout.readline())[1]
        finally:
            kill_process_tree(process.pid)


@pytest.fixture(scope="module")
def installed_wheel(tmp_path_factory):
    """Make child processes import the wheel, and neither the checkout's sources nor its tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(install_wheel(tmp_path_factory.mktemp("wheel"))))
        yield


@pytest.fixture(scope="module")
def run_examples(installed_wheel, tmp_path_factory):
    """Return a function that runs a page's `bash` blocks against one shared server."""
    if not all(map(shutil.which, ("make", "curl", "jq"))):
        pytest.skip("the manual's examples need make, curl and jq")
    data_directory = tmp_path_factory.mktemp("manual")
    with run_make_serve(build_environment(data_directory)) as address:
        yield lambda page: run_bash_examples(page, address, data_directory)


def run_command(command, directory):
    """Run the shell `command` in `directory`, with "0" as every answer, and return its output."""
    options = {"cwd": directory, "env": build_environment(directory), "text": True, "timeout": 600}
    return subprocess.check_output(["bash", "-c", command], input="0\n" * 9, **options)


def parse_json_values(text):
    return json.loads(subprocess.check_output(["jq", "--slurp", "."], input=text, text=True))


def list_links(page):
    """Return the path and the fragment of each local link and image in `page`."""
    pattern = r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)'
    return [
        ((page.parent / target).resolve() if target else page, fragment)
        for target, fragment in re.findall(pattern, page.read_text())
    ]


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_example_reaches_decision(run_examples):
    session = json.loads(run_examples("README.md"))
    assert (session["needs_review"], session["decision"]["result"]) == (False, "not_eligible")


def test_tutorial_example_stores_trend(run_examples):
    assert json.loads(run_examples("docs/tutorial.md")) == [
        {"score": 24, "severity": "Severe", "change": None},
        {"score": 16, "severity": "Moderately severe", "change": "improved"},
        {"score": 8, "severity": "Mild", "change": "improved"},
    ]


def test_integrator_examples_raise_alert_and_publish_screener(run_examples):
    session, screener = parse_json_values(run_examples("docs/how-to/integrator.md"))
    assert session == {"needs_review": True, "review_reasons": ["alert"], "score": 9}
    assert (screener["name"], screener["engine"]) == ("my-phq9", "lscat")


def test_fhir_example_stores_result(run_examples):
    assert json.loads(run_examples("docs/how-to/ehr.md"))["coding"][0]["code"] == "not_eligible"


def test_upload_example_is_rejected_then_read(run_examples):
    problem, summary = parse_json_values(run_examples("docs/reference/uploads.md"))
    assert problem["code"] == "unknown_value"
    assert problem["changes"]
    assert summary == {"rows": 2, "complete_rows": 1}


def test_operator_example_restores_backup(run_examples, tmp_path_factory):
    run_examples("docs/how-to/operator.md")
    assert list(tmp_path_factory.getbasetemp().glob("manual*/restored/*"))


def test_researcher_examples_run(installed_wheel, tmp_path):
    for line in "".join(read_code_blocks("docs/how-to/researcher.md", "sh")).splitlines():
        run_command(line, tmp_path)
    assert (tmp_path / "results/report.json").exists()


def test_python_examples_run_and_first_block_fits_ten_lines(installed_wheel, tmp_path):
    blocks = read_code_blocks("docs/reference/python.md", "python")
    assert len([line for line in blocks[0].splitlines() if line]) <= 10
    check = 'assert step.decision.result == "not_eligible"'
    (tmp_path / "examples.py").write_text("\n".join([*blocks, check]))
    run_command("askless sample responses.csv --rows 1000", tmp_path)
    assert "It asks" in run_command("python examples.py", tmp_path)
    assert "Screen negative" in run_command("askless try calibration.json", tmp_path)


def test_every_setting_is_documented():
    page = (PROJECT_ROOT / "docs/reference/settings.md").read_text()
    documented = re.findall(r"^\| `ASKLESS_(\w+)`", page, re.M)
    assert sorted(map(str.lower, documented)) == sorted(Settings.model_fields)


def test_python_page_lists_public_names():
    page = (PROJECT_ROOT / "docs/reference/python.md").read_text()
    documented = {
        f"{module}:{name}"
        for module, cell in re.findall(r"^\| `(askless[\w.]*)` \| (.*) \|$", page, re.M)
        for name in re.findall(r"`([A-Za-z]\w*)`", cell)
    }
    public = {re.sub(r"(:\w+)\.\w+$", r"\1", name) for name in list_python_names()}
    # The page includes the contract's names by referring to its `__all__`.
    assert documented == {name for name in public if ".contract:" not in name}
    for name in documented:
        resolve_name(name)


def test_readme_links_every_page():
    assert set(PAGES) <= {path for path, _ in list_links(README)}


def test_links_resolve_and_every_image_is_used():
    pages = [README, PROJECT_ROOT / "CHANGELOG.md", *PAGES]
    links = [link for page in pages for link in list_links(page)]
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, name) for path, name in links if name and name not in list_anchors(path)] == []
    assert set((PROJECT_ROOT / "docs/images").iterdir()) <= {path for path, _ in links}


def test_cited_tests_and_scripts_exist():
    text = "".join(page.read_text() for page in PAGES)
    paths = re.findall(r"\btests/[\w/.]*\w", text)
    paths += [f"scripts/{name}.py" for name in re.findall(r"\bscripts\.(\w+)", text)]
    assert paths
    assert [path for path in paths if not (PROJECT_ROOT / path).exists()] == []
