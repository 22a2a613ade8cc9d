"""The customer's basket."""


def add(basket, product):
    print(f"adding {product}")
    return [*basket, product]


def remove(basket, product):
    print(f"removing {product}")
    return [each for each in basket if each != product]
