"""A webhook that takes an order with 202, ships it once, and calls orderd back.

    WEBHOOK_SECRET=whsec_... python3 backend.py PORT

It needs only the standard library. Run orderd with --callback-timeout.
"""

import base64
import hmac
import json
import os
import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote
from urllib.request import Request, urlopen

KEY = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))
ORDERD = os.environ.get("ORDERD_URL", "http://127.0.0.1:8051")
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ.get("BACKEND_TOKEN", "")}


def sql(statement, *values):
    with closing(sqlite3.connect("backend.db", timeout=30)) as db, db:
        return db.execute(statement, values).fetchall()


def is_signed(headers, body):
    sent = headers.get("webhook-timestamp", "")
    if not sent.isdecimal() or abs(time.time() - float(sent)) > 300:
        return False
    digest = hmac.digest(KEY, f"{headers['webhook-id']}.{sent}.".encode() + body, "sha256")
    signatures = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(signature, b"v1," + base64.b64encode(digest)) for signature in signatures)


def take(order: dict) -> tuple[int, str]:
    """Returns the status and text of the answer. The first delivery of a work id decides, and repeats get its answer."""
    work_id, amend_count = order["workId"], order["amendCount"]
    rejection = "unicorns are out of stock" if any(item["sku"] == "unicorn" for item in order["items"]) else None
    sql("INSERT OR IGNORE INTO orders VALUES (?, ?, ?, NULL, ?)", work_id, amend_count, json.dumps(order), rejection)
    [(taken_count, rejection, receipt)] = sql("SELECT amend_count, rejection, receipt FROM orders WHERE work_id = ?", work_id)
    if rejection is not None:
        return 422, rejection
    if amend_count > taken_count:
        print("ALERT: amended after it was taken:", order["orderNumber"], flush=True)
    if receipt is not None:
        return 200, receipt
    work.set()
    return 202, ""


def ship(order):
    # A crash here repeats this call, so give the carrier order["workId"] as its idempotency key.
    print("shipping", order["orderNumber"], flush=True)
    return "parcel for " + order["orderNumber"]


def warehouse():
    while True:
        work.clear()
        for work_id, stored in sql("SELECT work_id, content FROM orders WHERE rejection IS NULL AND receipt IS NULL"):
            order = json.loads(stored)
            try:
                receipt = ship(order)
                sql("UPDATE orders SET receipt = ? WHERE work_id = ?", receipt, work_id)
                url = f"{ORDERD}/v1/orders/{quote(order['orderNumber'], safe='')}:complete"
                answer = {"receipt": receipt, "workId": work_id, "amendCount": order["amendCount"]}
                urlopen(Request(url, json.dumps(answer).encode(), HEADERS), timeout=10).close()
            except Exception as error:
                # An order that did not ship is tried again on the next round. If only the callback
                # failed and orderd still waits, it sends the order again and gets the stored receipt.
                print("ALERT: could not finish", order["orderNumber"], repr(error), flush=True)
        work.wait(60)


class Webhook(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        body = self.rfile.read(int(length)) if length.isdecimal() and int(length) < 4 << 20 else b""
        if not is_signed(self.headers, body):
            status, text = 401, "bad signature"
        elif (event := json.loads(body))["type"] == "order.fulfill":
            status, text = take(event["data"])
        else:
            status, text = 400, "unknown type"
        self.send_response(status)
        if status == 422:  # Without this header, orderd takes a 422 for a framework's or a proxy's, and retries.
            self.send_header("Orderd-Verdict", "rejected")
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(text.encode())


sql("CREATE TABLE IF NOT EXISTS orders (work_id TEXT PRIMARY KEY, amend_count INTEGER, content TEXT, receipt TEXT, rejection TEXT)")
# A table that is keyed by ticket id keeps its rows, since the ticket id of such an order is also its first work id.
columns = [name for (name,) in sql("SELECT name FROM pragma_table_info('orders')")]
if "ticket" in columns:
    sql("ALTER TABLE orders RENAME COLUMN ticket TO work_id")
if "rejection" not in columns:
    sql("ALTER TABLE orders ADD COLUMN rejection TEXT")
work = threading.Event()
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook)
print("listening on port", server.server_port, flush=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
warehouse()  # If this fails, the process ends, and takes no more orders that nobody would ship.
