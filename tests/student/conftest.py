import pytest

from tests.student.tickets import Tickets


@pytest.fixture
def tickets(project):
    # The matrices are small, and other tests need the cores.
    project.env |= {"OPENBLAS_NUM_THREADS": "1", "HF_ENDPOINT": "http://127.0.0.1:9"}
    return Tickets(project)


@pytest.fixture
def server(serve, tickets):
    return serve(tickets.respond)
