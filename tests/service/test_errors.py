"""The error classes."""

import pickle

import pytest

from askless.core.errors import NotFoundError, ServiceError
from askless.erasure.errors import UnacknowledgedAlertsError
from askless.sessions.errors import SessionNotFoundError
from tests.fork_server import import_all_modules


@pytest.fixture
def error_classes():
    import_all_modules()
    classes = {*ServiceError.__subclasses__(), *NotFoundError.__subclasses__()} - {NotFoundError}
    assert SessionNotFoundError in classes
    return classes


def test_each_class_has_status_unique_code_and_one_line_docstring(error_classes):
    assert len({error_class.code for error_class in error_classes}) == len(error_classes)
    for error_class in error_classes:
        assert 400 <= error_class.status < 600, error_class
        assert len(error_class.__doc__.splitlines()) == 1, error_class


def test_every_class_survives_pickling(error_classes):
    for error_class in error_classes:
        error = error_class("text")
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), copy.args, str(copy)) == (error_class, error.args, error.detail)


def test_extras_survive_pickling():
    error = UnacknowledgedAlertsError("text", {"sessions": ["a"]})
    assert pickle.loads(pickle.dumps(error)).extras == {"sessions": ["a"]}


def test_not_found_error_names_kind_and_id():
    assert str(SessionNotFoundError("a1")) == "There is no session 'a1'. Check the id."
