// Marks an invoice paid and announces it, in one transaction. Usage: node pay_invoice.mjs DATABASE_URL INVOICE_ID
import pg from "pg";

const [url, invoice] = [process.argv[2], Number(process.argv[3])];
const client = new pg.Client(url);
await client.connect();
try {
  await client.query("BEGIN");
  const paid = await client.query("UPDATE invoices SET paid = true WHERE id = $1 RETURNING account_id", [invoice]);
  for (const { account_id: account } of paid.rows) {
    await client.query("SELECT angarium.dispatch('invoice.paid', $1, owner => $2, idempotency_key => $3)", [
      JSON.stringify({ id: invoice }),
      account,
      `paid ${invoice}`,
    ]);
  }
  await client.query("COMMIT");
} finally {
  // Closing rolls back what was not committed.
  await client.end();
}
