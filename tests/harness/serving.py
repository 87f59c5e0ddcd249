"""Short forms for tests that go through angarium serve."""

import time

import httpx
import stripe

from .programs import angarium

http = httpx.Client(trust_env=False, timeout=30)


def serving(db, *options, **variables):
    return angarium(
        "serve", "--listen", "127.0.0.1:0", *options, **{"DATABASE_URL": db.cluster.url(db.name), **variables}
    )


def post_stripe(origin, body='{"id": "evt_1", "type": "a"}'):
    now = int(time.time())
    signature = stripe.WebhookSignature._compute_signature(f"{now}.{body}", "whsec_c2VjcmV0")
    return http.post(f"{origin}/in/in", content=body, headers={"Stripe-Signature": f"t={now},v1={signature}"})
