"""A backend that orderd cannot reach, and that fetches its work over HTTP.

    BACKEND_TOKEN=... python3 fetcher.py BACKEND

It needs only the standard library, and ledger.py. Give the backend "fetch: true" in orderd's backends file.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Mapping
from http.client import HTTPException
from typing import TypedDict
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

import ledger

ORDERD = os.environ.get("ORDERD_URL", "http://127.0.0.1:8051")
HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ.get("BACKEND_TOKEN", "")}


class Item(TypedDict):
    sku: str


class Order(TypedDict):
    orderNumber: str
    workId: str
    undoesWorkId: str
    attemptCount: int
    amendCount: int
    items: list[Item]


class Work(TypedDict):
    type: str
    data: Order
    heartbeatTimeout: str


class Refused(Exception):
    """orderd has said no, so asking again would not help."""


def post(path: str, request: Mapping[str, str | int]) -> bytes:
    """Tries until orderd answers. Each of the three calls is safe to repeat."""
    while True:
        try:
            with urlopen(Request(ORDERD + path, json.dumps(request).encode(), HEADERS), timeout=40) as response:
                return bytes(response.read())
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code < 500 and error.code not in (408, 429):
                raise Refused(error.read().decode(errors="replace")) from error
            print("will try again:", error, flush=True)
            time.sleep(1)


def hold(work: Work) -> None:
    order = work["data"]
    path = "/v1/orders/" + quote(order["orderNumber"], safe="")
    attempt: dict[str, str | int] = {"workId": order["workId"], "attemptCount": order["attemptCount"]}
    done = threading.Event()

    def send_heartbeats() -> None:
        try:
            while not done.wait(float(work["heartbeatTimeout"].removesuffix("s")) / 3):
                post(path + ":heartbeat", attempt)
        except Refused as refusal:  # It was cancelled, or is another's by now. Long work should stop here.
            print("no longer wanted:", order["orderNumber"], refusal, flush=True)

    threading.Thread(target=send_heartbeats, daemon=True).start()
    try:
        skus = [item["sku"] for item in order["items"]]
        kind, text = ledger.perform(work["type"], order["orderNumber"], order["workId"], order["undoesWorkId"], order["amendCount"], skus)
        answer: dict[str, str] = {kind: text}
    except Exception as error:
        answer = {"failure": repr(error)}  # orderd hands the work out again after a pause.
    done.set()
    try:
        post(path + ":complete", {**attempt, **answer, "amendCount": order["amendCount"]})
    except Refused as refusal:
        print("ALERT: the answer was not taken:", order["orderNumber"], refusal, flush=True)


def main(backend: str) -> None:
    while True:
        fetched = post("/v1/work:fetch", {"backend": backend, "wait": "30s", "worker": socket.gethostname()})
        for work in json.loads(fetched)["work"]:
            hold(work)


if __name__ == "__main__":
    main(sys.argv[1])
