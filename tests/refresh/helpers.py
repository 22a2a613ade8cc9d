from tests.support.project import items_in


def refresh(project, *flags, **options):
    return project.cli("resume", "--refresh", "--yes", *flags, **options)


def paid_for(server):
    """The files or rows that the model was asked about since the last call."""
    asked = [item.path or item.row for seen in server.requests for item in items_in(seen)]
    server.requests.clear()
    return asked
