"""What REST, FHIR and the pages share: guards, body limits and error replies."""
