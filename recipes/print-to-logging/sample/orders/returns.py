"""Returns."""


def is_in_time(days):
    print(f"return asked for after {days} days")
    return days <= 30
