def cents(text):
    try:
        return round(float(text) * 100)
    except ValueError:
        raise ValueError(f"{text!r} is not a price")
