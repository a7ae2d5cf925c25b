"""Names that differ from another only in letter case."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from askless.core.clock import get_current_time
from askless.database.errors import NameConflictError
from askless.database.names import reject_case_conflict
from askless.instruments.tables import instruments
from askless.sites.tables import sites
from tests.commands import run_askless
from tests.harness import assert_error_response, assert_success


def insert_sites(service, *names):
    with service.database.begin_write() as tx:
        for name in names:
            tx.insert(sites, name=name)


@pytest.mark.parametrize(
    ("existing", "new"), [("north", "North"), ("Évora", "évora"), ("Straße", "STRASSE")]
)
def test_case_variant_is_rejected(service, existing, new):
    insert_sites(service, existing)
    with service.database.begin_write() as tx:
        with pytest.raises(NameConflictError, match=f"'{new}' differs from the site '{existing}'"):
            reject_case_conflict(tx, "site", sites.c.name, new)
        reject_case_conflict(tx, "site", sites.c.name, new, sites.c.name != existing)


def test_concurrent_case_variants_store_one(service):
    def store_name(name):
        try:
            with service.database.begin_write() as tx:
                reject_case_conflict(tx, "site", sites.c.name, name)
                tx.insert(sites, name=name)
        except NameConflictError:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(store_name, ["east", "East", "EAST", "eAst"])) == 1


def assert_name_conflict(response):
    assert_error_response(response, 409, "name_conflict")


def test_site_case_variant_is_rejected_on_every_route(admin, clinic):
    assert_name_conflict(admin.put("/v1/sites/North", json={}))
    assert_name_conflict(admin.post("/v1/keys", json={"role": "clinic", "site": "NORTH"}))
    names = [site["name"] for site in assert_success(admin.get("/v1/sites"))["items"]]
    assert names == ["default", "north"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_command_line_rejects_site_case_variant(settings):
    arguments = "keys", "create", "--role", "clinic", "--site", "Default"
    result = run_askless(*arguments, settings=settings)
    assert (result.returncode, result.stdout) == (1, "")
    assert "only in letter case" in result.stderr


def test_instrument_case_variant_is_rejected_on_every_route(admin):
    instrument = assert_success(admin.get("/v1/instruments/gad7"))
    assert_name_conflict(admin.post("/v1/instruments", json=instrument | {"id": "GAD7"}))
    calibration = assert_success(admin.get("/v1/screeners/gad7"))["calibration"]
    exported = assert_success(admin.get(f"/v1/calibrations/{calibration}/export"))
    assert_name_conflict(admin.post("/v1/calibrations/import?instrument_id=Gad7", json=exported))


def test_key_may_repeat_a_name_but_not_vary_its_case(admin):
    def post_key(name):
        return admin.post("/v1/keys", json={"role": "clinic", "name": name})

    created = [assert_success(post_key("Front desk")) for _ in range(2)]
    assert_name_conflict(post_key("front desk"))
    for key in created:
        assert_success(admin.delete(f"/v1/keys/{key['id']}"))
    assert_success(post_key("front desk"))


def test_stored_case_variants_stay_usable_and_separate(service, admin):
    insert_sites(service, "east", "East")
    variant = assert_success(admin.get("/v1/instruments/gad7")) | {"id": "GAD7"}
    with service.database.begin_write() as tx:
        tx.insert(instruments, id="GAD7", document=variant, created_at=get_current_time())
    lower, upper = (service.create_staff_client("clinic", site=site) for site in ("east", "East"))
    assert_error_response(upper.get(f"/v1/sessions/{lower.start_session()['id']}"), 404)
    assert_success(admin.put("/v1/sites/East", json={"help": "Ring the desk."}))
    assert_success(admin.post("/v1/sites/East/rename", json={"title": "East annex"}))
    assert_success(admin.post("/v1/sites/East/rename", json={"title": None}))
    assert_success(admin.post("/v1/instruments", json=variant))
    request = {"engine": "fixed", "instrument": "GAD7", "target": {"cutoffs": [10]}}
    assert_success(admin.post("/v1/calibrations", json=request))
    assert_name_conflict(admin.put("/v1/sites/EAST", json={}))
