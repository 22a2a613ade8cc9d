"""Ordering from suppliers."""


def running_low(stock):
    low = [product for product, count in stock.items() if count < 3]
    print(f"{len(low)} products are running low")
    return low
