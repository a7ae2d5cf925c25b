"""HTTP clients that submit the pages' forms without a browser."""

import re
import uuid

from askless.auth.accounts.sign_ins import sign_in
from askless.auth.accounts.tables import accounts
from askless.core.clock import generate_id, get_current_time
from askless.core.secrets import derive_csrf_token
from askless.sites.service import ensure_site
from askless.web import cookies


def create_sign_in(service, role, site="default", name=None):
    """Return the sign-in cookie of a new account. It has no password, because hashing is slow."""
    account = {
        "id": generate_id(),
        "username": uuid.uuid4().hex[:8],
        "name": name or f"Test {role}",
    }
    with service.database.begin_write() as tx:
        ensure_site(tx, site)
        tx.insert(accounts, **account, role=role, site=site, created_at=get_current_time())
        return sign_in(tx, account["id"])


def create_form_client(service, role, **account):
    """Return a signed-in HTTP client, whose `submit(path, files=None, **fields)` posts a form."""
    client, secret = service.create_client(), create_sign_in(service, role, **account)
    client.cookies.set(cookies.SIGN_IN, secret)
    client.csrf = derive_csrf_token(secret)
    client.submit = lambda path, files=None, **fields: client.post(
        path, data={"csrf": client.csrf, **fields}, files=files
    )
    return client


def submit_form(client, path, to=None, **fields):
    """Get the page at `path`, and post `fields` with its CSRF token to `to` or to `path`."""
    return client.post(to or path, data={"csrf": read_field(client.get(path), "csrf"), **fields})


def read_field(page, name):
    """Return the value of the first input in an HTTP response that has this name or id."""
    tag = re.search(rf'<input[^>]* (?:name|id)="{name}"[^>]*>', page.text)[0]
    return re.search(r' value="([^"]*)"', tag)[1]


def read_hidden_fields(page):
    return dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.text))


def list_session_ids(page, queue):
    """Return the ids in the worklist section `queue` of an HTTP response."""
    section = re.search(rf'<section id="{queue}".*?</section>', page.text, re.DOTALL)[0]
    return re.findall(r'href="/sessions/(\w+)"', section)


class PatientClient:
    """A patient's browser without JavaScript."""

    def __init__(self, client, url):
        self.client = client
        self.page = client.get(url, follow_redirects=True)
        self.path = self.page.url.path

    def submit(self, action, page=None, **fields):
        """Post the form of `page`, by default the current one, and follow the redirect."""
        data = read_hidden_fields(page or self.page) | fields
        self.page = self.client.post(f"{self.path}/{action}", data=data, follow_redirects=True)
        return self.page

    def advance_to_item(self, item):
        """Answer 0 until `item` is shown."""
        while read_field(self.page, "item") != item:
            self.submit("answer", value=0)
        return self.page

    def complete_session(self, default=0, **values):
        while 'name="item"' in self.page.text:
            self.submit("answer", value=values.get(read_field(self.page, "item"), default))
        return self.page

    def reload_page(self):
        return self.client.get(self.path)
