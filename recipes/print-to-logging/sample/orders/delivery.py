"""Delivery charges."""


def postage(cents):
    if cents >= 5000:
        print("delivery is free")
        return 0
    return 490
