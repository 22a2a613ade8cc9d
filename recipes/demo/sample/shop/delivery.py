import logging

log = logging.getLogger(__name__)


def days_to(country):
    if country != "NL":
        log.warn(f"no local carrier in {country}")
        return 5
    return 1
