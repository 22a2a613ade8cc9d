"""Refunds."""


def refund(paid, cents):
    print(f"refunding {cents} cents")
    return max(paid - cents, 0)
