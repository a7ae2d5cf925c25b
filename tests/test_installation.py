import subprocess
import sys

from askless.core.settings import Settings
from tests.commands import run_askless, start_server
from tests.harness import ApiClient
from tests.wheel import install_wheel


def test_wheel_calibrates_and_screens_outside_checkout(tmp_path, monkeypatch):
    site_packages = install_wheel(tmp_path)
    packages = sorted(path.name for path in site_packages.iterdir() if "dist-info" not in path.name)
    assert packages == ["askless", "askless_engines", "askless_migrations"]

    monkeypatch.setenv("PYTHONPATH", str(site_packages))  # takes precedence over the checkout
    monkeypatch.chdir(tmp_path)
    settings = Settings(data_dir=tmp_path / "data")
    key = run_askless("keys", "create", "--role", "admin", settings=settings).stdout.strip()
    with start_server(settings) as server, ApiClient(server.url, key) as admin:
        admin.publish_screener(
            "custom",
            admin.run_calibration(admin.create_dataset(run_askless("sample").stdout))["id"],
        )
        session = admin.start_session("custom")
        assert session["item"]["text"] in admin.get(session["url"], follow_redirects=True).text
        assert admin.complete_session(session, 3)["decision"]["result"] == "eligible"


def test_idle_worker_imports_no_large_library():
    script = "import sys, askless.server.worker; print({'fastapi', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_serving_process_imports_no_large_library():
    large_modules = ["matplotlib", "pandas", "scipy.optimize", "scipy.stats", "sklearn"]
    script = (
        "import sys, askless.server.application, askless.calibrations.service as service;"
        "service.list_engines();"
        f"print([name for name in {large_modules} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
