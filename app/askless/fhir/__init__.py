"""The FHIR R4 interface."""
