"""Writes the stock as CSV to standard output, for the accountant."""


def export(stock):
    for product, count in stock.items():
        print(product, count, sep=",")
