"""The code systems and extension URLs that our resources use, and builders of codings."""

from typing import Any

Json = dict[str, Any]

LOINC = "http://loinc.org"
ABSENT_REASONS = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
NULL_FLAVORS = "http://terminology.hl7.org/CodeSystem/v3-NullFlavor"
ASKED_DECLINED = "asked-declined"

CORE = "http://hl7.org/fhir/StructureDefinition/"
SDC = "http://hl7.org/fhir/uv/sdc/"
HIDDEN = CORE + "questionnaire-hidden"
ABSENT_REASON = CORE + "data-absent-reason"
NULL_FLAVOR = CORE + "iso21090-nullFlavor"
# US Core uses the first, and the expression of SDC's invariant `sdc-2` has named the second.
VERSION_ALGORITHMS = (
    CORE + "artifact-versionAlgorithm",
    "http://hl7.org/fhir/5.0/StructureDefinition/extension-Questionnaire.versionAlgorithm[x]",
)
WEIGHTS = (CORE + "itemWeight", CORE + "ordinalValue")  # SDC 4, and SDC 3
TRANSLATION = CORE + "translation"
FHIRPATH = "text/fhirpath"
CALCULATED_EXPRESSION = SDC + "StructureDefinition/sdc-questionnaire-calculatedExpression"
ADAPTIVE = SDC + "StructureDefinition/sdc-questionnaire-questionnaireAdaptive"

# Our own systems are URNs, so stored codes stay valid when the service changes its host.
CALIBRATIONS = "urn:askless:calibration"
SESSIONS = "urn:askless:session"
PASSES = "urn:askless:pass"
REQUESTED_LANGUAGE = "urn:askless:requested-language"
DISPLAY_NAMES = "urn:askless:display"
SCREENERS = "urn:askless:screener"
OPTIONS = "urn:askless:option"
ALERTS = "urn:askless:alert"
RESULTS = "urn:askless:result"
OBSERVATIONS = "urn:askless:observation"
PANELS = "urn:askless:panel"
ITEMS = "urn:askless:item"
SCORES = "urn:askless:score"
ESTIMATES = "urn:askless:estimate"
T_SCORES = "urn:askless:t-score"
FINDINGS = "urn:askless:finding"


def drop_empty_fields(**elements: Any) -> Json:
    """Return `elements` without nulls and empty arrays, which FHIR does not allow."""
    return {name: value for name, value in elements.items() if value is not None and value != []}


def build_coding(system: str, code: str, display: str | None = None) -> Json:
    return drop_empty_fields(system=system, code=code, display=display)


def build_concept(system: str, code: str, display: str | None = None) -> Json:
    return {"coding": [build_coding(system, code, display)]}
