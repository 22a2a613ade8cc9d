import logging

log = logging.getLogger(__name__)


def is_full(items):
    if len(items) > 3:
        log.warn(f"the basket holds {len(items)} items")
    return len(items) > 3
