"""What is on the shelves."""


def take(stock, product):
    stock[product] -= 1
    print(f"took one {product}")
