"""Invoices."""


def total(lines):
    cents = sum(count * price for count, price in lines)
    print(f"invoiced {cents} cents")
    return cents
