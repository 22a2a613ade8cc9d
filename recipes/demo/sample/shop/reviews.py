import logging

log = logging.getLogger(__name__)


def stars(rating):
    if rating > 5:
        log.warn(f"rating {rating} is out of range")
    return min(rating, 5)
