"""Card payments."""

import sys


def charge(gateway, cents):
    try:
        gateway(cents)
    except ConnectionError:
        print("the charge failed", file=sys.stderr)
        return False
    return True
