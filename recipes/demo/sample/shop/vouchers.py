import logging

log = logging.getLogger(__name__)


def redeem(code, known):
    if code not in known:
        log.warn(f"unknown voucher {code}")
    return known.get(code, 0)
