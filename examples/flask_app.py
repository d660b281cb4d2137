"""A Flask app that asks, returns at once, and refunds when Sayso's webhook says that someone has decided.

On the server, set SAYSO_WEBHOOKS=shop:http://127.0.0.1:5000/sayso:SECRET, where `shop` is the name of this app's token.
Here, set SAYSO_URL, SAYSO_TOKEN and WEBHOOK_SECRET, and run `flask --app flask_app run`.
"""

import os

from flask import Flask, abort, request
from standardwebhooks import Webhook, WebhookVerificationError

from sayso import Client

app = Flask(__name__)
sayso = Client(patience=5)
webhook = Webhook(os.environ["WEBHOOK_SECRET"])


def refund(order):
    print(f"Refunding order {order}.", flush=True)


@app.post("/orders/<int:order>/refund")
def ask_for_refund(order):
    id = sayso.submit_sync(
        "refund",
        {"order": order},
        key=f"refund-{order}",  # a second click finds the same request
        metadata={"order": str(order)},
        timeout="24 hours",
        pickup="3 days",  # in case this app is down when the yes comes
    )
    return {"request": id}, 202


@app.post("/sayso")
def on_webhook():
    try:
        event = webhook.verify(request.get_data(), dict(request.headers))
    except WebhookVerificationError:
        abort(401)
    about = event["data"]
    if (event["type"], about["tool"]) == ("request.approved", "refund"):
        # The webhook grants nothing, and may come twice. Only one `wait` gets the approval.
        decision = sayso.wait_sync(about["id"], timeout=0)
        if decision.status == "pending":
            abort(503)  # it cannot be collected yet, so have Sayso post again
        if decision:
            with sayso.running_sync(decision):  # puts the result on the card
                refund(int(about["metadata"]["order"]))
    return "", 204
