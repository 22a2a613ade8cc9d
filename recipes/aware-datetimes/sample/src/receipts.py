from datetime import datetime


def paid_on(timestamp):
    """The payment service counts days in UTC."""
    return datetime.fromtimestamp(timestamp).date()
