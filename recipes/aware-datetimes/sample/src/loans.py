from datetime import datetime


def is_overdue(due):
    return datetime.utcnow() > due
