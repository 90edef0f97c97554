"""Places an order, streams its ticket, and follows the feed until it is stopped.

    python3 storefront.py ORDER_NUMBER

docs/http.md says how to generate the stubs that it imports.
"""

import os
import sys
import time
from pathlib import Path

import grpc
from active.v1 import ticket_pb2, ticket_pb2_grpc
from orders.v1 import orders_pb2, orders_pb2_grpc

# For TLS, use grpc.secure_channel(address, grpc.ssl_channel_credentials()).
channel = grpc.insecure_channel(os.environ.get("ORDERD_ADDR", "127.0.0.1:50051"))
orders = orders_pb2_grpc.OrderServiceStub(channel)
tickets = ticket_pb2_grpc.TicketServiceStub(channel)
token = [("authorization", "Bearer " + os.environ.get("CLIENT_TOKEN", ""))]
cursor_file = Path("feed.cursor")

PASSING = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED}


def persist(step, *args):
    """Repeats a step while orderd is away or full. Each step here is safe to repeat."""
    while True:
        try:
            return step(*args)
        except grpc.RpcError as error:
            asks_for_pause = "grpc-retry-pushback-ms" in dict(error.trailing_metadata() or ())
            if error.code() not in PASSING and not asks_for_pause:
                sys.exit(f"{error.code().name}: {error.details()}")
            time.sleep(1)


def place(number):
    tea = orders_pb2.Item(sku="tea", quantity=2, unit_price=1299)
    order = orders_pb2.OrderRequest(account="hello", order_number=number, currency="EUR", items=[tea])
    _, call = orders.Order.with_call(order, metadata=token, timeout=10)
    return dict(call.initial_metadata())["ticket-id"]


def watch(ticket_id):
    for ticket in tickets.WatchTicket(ticket_pb2.WatchTicketRequest(id=ticket_id), metadata=token):
        print("ticket", ticket_pb2.State.Name(ticket.state), flush=True)


def follow():
    cursor = cursor_file.read_text() if cursor_file.exists() else ""
    for event in orders.WatchOrderEvents(orders_pb2.WatchOrderEventsRequest(cursor=cursor), metadata=token):
        print("event", event.order.order_number, orders_pb2.Status.Name(event.status), flush=True)
        # A shop stores the cursor in the transaction that handles the event.
        draft = cursor_file.with_suffix(".new")
        draft.write_text(event.cursor)
        draft.replace(cursor_file)


persist(watch, persist(place, sys.argv[1]))
persist(follow)
