import logging

log = logging.getLogger(__name__)


def charge(amount):
    if amount > 1000:
        log.warn(f"large payment of {amount}")
    return round(amount, 2)
