from tests.fhir.form_filler import STORE_PATH, build_phq_items, post_resource
from tests.harness import assert_success


def split_total(total, prefix="gad", item_count=7):
    """Return answers from 0 to 3 that add up to `total`."""
    return {f"{prefix}{i + 1}": min(max(total - 3 * i, 0), 3) for i in range(item_count)}


def complete_gad7(client, total, subject="SYN-1", **fields):
    session = client.start_session("gad7", subject=subject, full_form=True, **fields)
    return client.complete_session(session, **split_total(total))


def store_phq9(client, total, authored, subject="SYN-1"):
    """Store a past PHQ-9 over FHIR."""
    response = {
        "resourceType": "QuestionnaireResponse",
        "status": "completed",
        "questionnaire": f"{client.base_url}/fhir/Questionnaire/phq9",
        "subject": {"identifier": {"value": subject}},
        "authored": authored,
        "item": build_phq_items(**split_total(total, "phq", 9)),
    }
    return assert_success(post_resource(client, STORE_PATH, response), 201)


def get_history(client, subject="SYN-1", **query):
    return assert_success(client.get("/v1/history", params={"subject": subject, **query}))["items"]


def get_subject_page(forms, subject="SYN-1", **fields):
    return forms.get(forms.submit("/subjects", subject=subject, **fields).headers["location"])
