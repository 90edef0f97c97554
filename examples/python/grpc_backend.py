"""A backend that orderd calls by gRPC.

    BEARER=... PYTHONPATH=stubs python3 grpc_backend.py PORT

It needs ledger.py, and the stubs that docs/http.md generates. In orderd's backends file, give the backend
"grpc: 127.0.0.1:PORT" and a bearer_file with the same token. Off loopback, serve with add_secure_port.
"""

import hmac
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from orders.v1 import orders_pb2, orders_pb2_grpc

import ledger

AUTHORIZATION = ("Bearer " + os.environ["BEARER"]).encode()


class Stock(orders_pb2_grpc.BackendServiceServicer):
    def Perform(self, request: orders_pb2.PerformRequest, context: grpc.ServicerContext) -> orders_pb2.PerformResponse:
        # orderd retries any error, so neither a wrong token nor an exception rejects an order.
        if not hmac.compare_digest(dict(context.invocation_metadata()).get("authorization", "").encode(), AUTHORIZATION):
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "wrong bearer token")
        order = request.work.data
        skus = [item.sku for item in order.items]
        kind, text = ledger.perform(request.work.type, order.order_number, order.work_id, order.undoes_work_id, order.amend_count, skus)
        return orders_pb2.PerformResponse(**{kind: text})


def main(port: int) -> None:
    server = grpc.server(ThreadPoolExecutor(16))
    orders_pb2_grpc.add_BackendServiceServicer_to_server(Stock(), server)
    port = server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    print("listening on port", port, flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(int(sys.argv[1]))
