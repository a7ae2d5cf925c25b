"""An EHR on a loopback port, served by `server.mjs`."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from askless.core.ehrs import Ehr
from askless.ehr.service import create_ehr
from askless.ehr.signing import JWKS_PATH, add_missing_signing_keys, generate_signing_keys
from askless.sites.service import ensure_site
from tests.harness import ApiClient, assert_success

CLIENT_ID = "askless"
CLIENT_SECRET = "synthetic+secret:1/%"
_PACKAGES = ("oidc-provider", "@medplum/fhir-router")
_get_signing_keys = cache(generate_signing_keys)


@contextmanager
def start_ehr_process():
    """Yield a function that sends a command to the Node.js process, and returns its result."""
    node_modules = Path(__file__).parents[2] / "node_modules"
    if not (shutil.which("node") and all((node_modules / name).is_dir() for name in _PACKAGES)):
        pytest.skip("this needs Node.js on PATH, and `npm install`")
    read_fd, write_fd = os.pipe()  # the libraries print to stdout
    command = ["node", Path(__file__).with_name("server.mjs"), str(write_fd)]
    with (
        os.fdopen(read_fd) as results,
        subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[write_fd], text=True) as node,
    ):
        os.close(write_fd)

        def send_command(**message):
            print(json.dumps(message), file=node.stdin, flush=True)
            return json.loads(results.readline())

        yield send_command


class MockEhr:
    """`api` reads and writes its resources. `certificate`, from trustme, makes it serve HTTPS."""

    def __init__(self, send_command, certificate=None):
        self._send_command, self._id = send_command, uuid.uuid4().hex
        pem = certificate and certificate.private_key_and_cert_chain_pem.bytes().decode()
        self.origin = self._call("listen", tls=pem and {"key": pem, "cert": pem})
        self.base_url = f"{self.origin}/fhir"
        self.issuer = f"{self.origin}/auth"
        self.api = ApiClient(self.base_url, "test")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.api.close()
        self._call("close")

    def register(self, service, redirect_uris=(), **fields):
        """Register each with the other, and return the `Ehr`. `fields` override its defaults."""
        defaults = {"name": "main", "site": "north", "client_id": CLIENT_ID, "write_back": True}
        registration = Ehr(base_url=self.base_url, **defaults | fields)
        with service.database.begin_write() as tx:
            ensure_site(tx, registration.site)
            create_ehr(tx, registration)
            add_missing_signing_keys(tx, _get_signing_keys())
        self.register_client(service, redirect_uris)
        return registration

    def register_client(self, service, redirect_uris=(), **metadata):
        """Register the service as an OAuth client, with a copy of the keys at its JWKS URL."""
        jwks = assert_success(service.create_client().get(JWKS_PATH))
        client = {"client_id": CLIENT_ID, "jwks": jwks, "redirect_uris": redirect_uris}
        self._call("registerClient", client=client | metadata)

    def register_sign_on(self, service, uses_userinfo=False, **metadata):
        """Act as an identity provider. With `uses_userinfo`, the ID token has no profile claims."""
        client = {
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "token_endpoint_auth_method": "client_secret_basic",
            "redirect_uris": [f"{service.url}/sign-on/callback"],
        }
        self._call("registerClient", client=client | metadata, uses_userinfo=uses_userinfo)

    def set_user(self, **claims):
        """Set whom single sign-on authenticates."""
        self._call("setUser", claims=claims)

    def create_launch(self, claims, **context):
        """Return a `launch` parameter. `claims` go in the id_token, `context` beside it."""
        return self._call("createLaunch", claims=claims, context=context)

    def set_faults(self, **faults):
        """Replace the faults, which `server.mjs` reads. No arguments repair the server."""
        self._call("setFaults", faults=faults)

    def take_requests(self):
        """Return "METHOD PATH" of each request since the last call, except those of `api`."""
        return self._call("takeRequests")

    def search(self, resource_type, **parameters):
        bundle = assert_success(self.api.get(resource_type, params=parameters | {"_count": 200}))
        return [entry["resource"] for entry in bundle.get("entry", ())]

    def _call(self, command, **parameters):
        return self._send_command(id=self._id, command=command, **parameters)
