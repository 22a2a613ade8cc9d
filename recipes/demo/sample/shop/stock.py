import logging

log = logging.getLogger(__name__)


def take(count, wanted):
    if wanted > count:
        log.warn(f"the stock is {wanted - count} short")
    return max(0, count - wanted)
