import unittest

from shop import basket, delivery, payment, reviews, stock, vouchers

CASES = [
    (basket.is_full, ([1, 2, 3, 4],), True, "the basket holds 4 items"),
    (delivery.days_to, ("FR",), 5, "no local carrier in FR"),
    (payment.charge, (2000,), 2000, "large payment of 2000"),
    (reviews.stars, (9,), 5, "rating 9 is out of range"),
    (stock.take, (2, 7), 0, "the stock is 5 short"),
    (vouchers.redeem, ("FREE", {}), 0, "unknown voucher FREE"),
]


class Shop(unittest.TestCase):
    def test_each_function_answers_and_logs_one_warning(self):
        for function, arguments, answer, message in CASES:
            with self.subTest(function.__name__), self.assertLogs() as logs:
                self.assertEqual(function(*arguments), answer)
            self.assertEqual(logs.output, [f"WARNING:{function.__module__}:{message}"])
