"""A form filler, as the SDC guide describes one."""

from copy import deepcopy

from tests.harness import assert_success

NEXT_QUESTION_PATH = "/fhir/Questionnaire/$next-question"
STORE_PATH = "/fhir/QuestionnaireResponse"
CORE = "http://hl7.org/fhir/StructureDefinition/"
ADAPTIVE = "http://hl7.org/fhir/uv/sdc/StructureDefinition/sdc-questionnaire-questionnaireAdaptive"
DECLINED = {"system": "http://terminology.hl7.org/CodeSystem/data-absent-reason"} | {
    "code": "asked-declined"
}
PHQ_CODES = ["LA6568-5", "LA6569-3", "LA6570-1", "LA6571-9"]
PHQ_ITEM_CODES = [
    "44250-9",
    "44255-8",
    "44259-0",
    "44254-1",
    "44251-7",
    "44258-2",
    "44252-5",
    "44253-3",
    "44260-8",
]


def post_resource(api, path, resource, **headers):
    return api.post(
        path, json=resource, headers={"Content-Type": "application/fhir+json"} | headers
    )


def build_empty_response(api, screener="phq9", **elements):
    url = f"{api.base_url}/fhir/Questionnaire/{screener}"
    form = {"resourceType": "Questionnaire", "id": "q", "status": "active", "derivedFrom": [url]}
    start = {"resourceType": "QuestionnaireResponse", "contained": [form], "questionnaire": "#q"}
    return start | {"status": "in-progress"} | elements


def request_next_question(api, response):
    return assert_success(post_resource(api, NEXT_QUESTION_PATH, response), 200)


def get_contained_form(response):
    return response["contained"][0]


def get_questions(response):
    return {item["linkId"]: item for item in get_contained_form(response)["item"]}


def get_pending_link_id(response):
    return (
        get_contained_form(response)["item"][-1]["linkId"]
        if response["status"] == "in-progress"
        else None
    )


def get_answers(response):
    """Return each answered item's value or code, by linkId."""
    answered_items = (item for item in response.get("item", ()) if "answer" in item)
    values = {item["linkId"]: next(iter(item["answer"][0].values())) for item in answered_items}
    return {link: v["code"] if isinstance(v, dict) else v for link, v in values.items()}


def add_answer(response, option, link=None):
    """Return a copy that answers with the option at that index. None declines."""
    response, link = deepcopy(response), link or get_pending_link_id(response)
    offered = get_questions(response)[link]["answerOption"]
    coding = DECLINED if option is None else offered[option]["valueCoding"]
    others = [item for item in response.get("item", ()) if item["linkId"] != link]
    return response | {"item": [*others, {"linkId": link, "answer": [{"valueCoding": coding}]}]}


def complete_loop(api, response, default=0, **options):
    response = request_next_question(api, response)
    while link := get_pending_link_id(response):
        response = request_next_question(api, add_answer(response, options.get(link, default)))
    return response


def build_phq_items(**values):
    """Return answered items with the PHQ-9's LOINC answer codes."""
    codings = {
        link: {"system": "http://loinc.org", "code": PHQ_CODES[v]} for link, v in values.items()
    }
    return [{"linkId": link, "answer": [{"valueCoding": code}]} for link, code in codings.items()]


def assert_error_outcome(response, status, code=None):
    """Assert an OperationOutcome with this status and code, and return its text."""
    assert response.status_code == status, response.text
    (issue,) = response.json()["issue"]
    assert code in (None, issue["details"]["coding"][0]["code"]), response.text
    return issue["details"]["text"]


def create_fixed_calibration(admin, instrument, cutoffs, labels=()):
    target = {"cutoffs": cutoffs, "labels": labels}
    request = {"instrument": instrument, "engine": "fixed", "target": target}
    return assert_success(admin.post("/v1/calibrations", json=request), 202)["id"]


def publish_fixed(admin, name, items, cutoffs, **fields):
    assert_success(
        admin.post("/v1/instruments", json={"id": name, "title": name, "items": items} | fields)
    )
    admin.publish_screener(name, create_fixed_calibration(admin, name, cutoffs))


def list_resources(api, collection):
    return assert_success(api.get(f"/v1/{collection}"))["items"]


def build_standard_response(values, patient="Patient/7", **elements):
    """Return a PHQ-9 response to another system's form, with `values` for its first items."""
    link_ids = (f"/{code}" for code in PHQ_ITEM_CODES)
    return {
        "resourceType": "QuestionnaireResponse",
        "questionnaire": "https://forms.example/Questionnaire/depression|2",
        "status": "completed",
        "subject": {"reference": patient},
        "authored": "2026-03-01T10:00:00Z",
        "item": build_phq_items(**dict(zip(link_ids, values, strict=False))),
    } | elements


def search_resources(api, resource_type, **parameters):
    """Return the resources of every page of a search."""
    resources, reply = [], api.get(f"/fhir/{resource_type}", params=parameters)
    while True:
        bundle = assert_success(reply)
        resources += [entry["resource"] for entry in bundle.get("entry", ())]
        links = {link["relation"]: link["url"] for link in bundle["link"]}
        if "next" not in links:
            return resources
        reply = api.get(links["next"])


def amend_response(clinic, session, **values):
    response = assert_success(clinic.get(f"/fhir/QuestionnaireResponse/{session['id']}"))
    items = [item for item in response["item"] if item["linkId"] not in values]
    items += build_phq_items(**{name: value for name, value in values.items() if value is not None})
    items += [
        {"linkId": name, "answer": [{"valueCoding": DECLINED}]}
        for name in values
        if values[name] is None
    ]
    return assert_success(
        post_resource(clinic, STORE_PATH, response | {"status": "amended", "item": items})
    )
