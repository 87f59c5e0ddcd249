"""Marks an invoice paid and announces it, in one transaction. Usage: python pay_invoice.py DATABASE_URL INVOICE_ID"""

import sys

import psycopg
from psycopg.types.json import Json

url, invoice = sys.argv[1], int(sys.argv[2])

with psycopg.connect(url) as connection:
    paid = connection.execute("UPDATE invoices SET paid = true WHERE id = %s RETURNING account_id", [invoice])
    for (account,) in paid.fetchall():
        connection.execute(
            "SELECT angarium.dispatch('invoice.paid', %s, owner => %s, idempotency_key => %s)",
            [Json({"id": invoice}), account, f"paid {invoice}"],
        )
