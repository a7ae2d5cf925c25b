"""Independent validators of a resource. Each finds errors that the others miss."""

import json
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from fhir.resources.R4B import get_fhir_model_class

NODE_MODULES = Path(__file__).parents[2] / "node_modules"


@contextmanager
def start_npm_validator():
    """Yield a function that lists a resource's errors, or None without Node.js and npm's `fhir`."""
    if not (shutil.which("node") and (NODE_MODULES / "fhir").is_dir()):
        yield None
        return
    command = ["node", Path(__file__).with_name("validate.js")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def find_errors(resource):
            print(json.dumps(resource), file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield find_errors


def validate_resource(resource, find_npm_errors):
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    _check_shape(resource)
    if find_npm_errors:
        assert find_npm_errors(resource) == []


def _check_shape(node):
    """Reject empty elements and repeated linkIds, which neither library checks."""
    assert node not in (None, "", [], {})
    if isinstance(node, dict):
        links = [item["linkId"] for item in node.get("item", ())]
        assert len(links) == len(set(links))
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _check_shape(child)
