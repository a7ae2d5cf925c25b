"""Caching of static files."""

import re

import pytest


@pytest.fixture
def backend():
    return "sqlite"


def test_only_current_version_is_immutable(clinic):
    page = clinic.get(clinic.start_session()["url"], follow_redirects=True)
    urls = re.findall(r'"(/static/[^"]+)"', page.text)
    assert len({url.partition("=")[2] for url in urls}) == len(urls) == 5
    for url in urls:
        assert "immutable" in clinic.get(url).headers["Cache-Control"]
        for other_url in (f"{url}0", url.partition("?")[0]):
            assert clinic.get(other_url).headers["Cache-Control"] == "no-cache"
