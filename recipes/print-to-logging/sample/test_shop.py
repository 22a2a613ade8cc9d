import unittest

from billing import cards, invoices, refunds, tax
from orders import basket, coupons, delivery, returns
from stock import reorder, shelves


class ShopTest(unittest.TestCase):
    def test_billing(self):
        self.assertEqual(tax.with_tax(invoices.total([(2, 500)])), 1200)
        self.assertTrue(cards.charge(lambda cents: None, 1200))
        self.assertEqual(refunds.refund(1200, 200), 1000)

    def test_orders(self):
        self.assertEqual(basket.remove(basket.add(["tea"], "jam"), "tea"), ["jam"])
        self.assertEqual(delivery.postage(coupons.redeem("WELCOME", 6000)), 0)
        self.assertFalse(returns.is_in_time(31))

    def test_stock(self):
        stock = {"tea": 3, "jam": 9}
        shelves.take(stock, "tea")
        self.assertEqual(reorder.running_low(stock), ["tea"])
