"""Temporary databases on the PostgreSQL server that `ASKLESS_TEST_POSTGRES_URL` names."""

import os
import uuid
from contextlib import contextmanager

import psycopg
from sqlalchemy import make_url

POSTGRES_URL = os.environ.get("ASKLESS_TEST_POSTGRES_URL")


@contextmanager
def create_postgres_database(template_url=None):
    """Yield the URL of a new database, empty or a copy of `template_url`, and then drop it."""
    name = f"test_{uuid.uuid4().hex}"
    template = make_url(template_url).database if template_url else "DEFAULT"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")
