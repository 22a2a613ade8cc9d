"""Coupons."""

PERCENT_OFF = {"WELCOME": 10}


def redeem(code, cents):
    print(f"redeeming {code}")
    return cents - cents * PERCENT_OFF.get(code, 0) // 100
