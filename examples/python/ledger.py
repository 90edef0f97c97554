"""What fetcher.py and grpc_backend.py do with their work: each piece once, however often it comes."""

import sqlite3
from contextlib import closing
from typing import Literal, NamedTuple


class Answer(NamedTuple):
    kind: Literal["receipt", "rejection"]
    text: str


def perform(event_type: str, number: str, work_id: str, undoes_work_id: str, amend_count: int, skus: list[str]) -> Answer:
    """Reserves an order's stock, or undoes that. The stock and the answer are stored in one transaction."""
    with closing(sqlite3.connect("ledger.db", timeout=30, isolation_level=None)) as db, db:
        db.execute("BEGIN IMMEDIATE")
        db.execute("CREATE TABLE IF NOT EXISTS answers (work_id TEXT PRIMARY KEY, kind TEXT, text TEXT, amend_count INTEGER)")
        db.execute("CREATE TABLE IF NOT EXISTS reserved (work_id TEXT, sku TEXT)")
        if stored := db.execute("SELECT kind, text FROM answers WHERE work_id = ?", [work_id]).fetchone():
            amended = "UPDATE answers SET amend_count = ? WHERE work_id = ? AND amend_count < ?"
            if db.execute(amended, [amend_count, work_id, amend_count]).rowcount and stored[0] == "receipt":
                print("ALERT: amended after the work was done, so someone must compare the two:", number, flush=True)
            return Answer(*stored)

        if event_type == "order.undo":
            db.execute("DELETE FROM reserved WHERE work_id = ?", [undoes_work_id])
            # The work may yet arrive, if its attempt timed out. It must then do nothing.
            db.execute("REPLACE INTO answers VALUES (?, 'rejection', 'undone', 0)", [undoes_work_id])
            answer = Answer("receipt", f"released {number}")
        elif event_type != "order.fulfill":
            raise ValueError(f"unknown type {event_type}")
        elif "unicorn" in skus:
            answer = Answer("rejection", "unicorns are out of stock")
        else:
            db.executemany("INSERT INTO reserved VALUES (?, ?)", [(work_id, sku) for sku in skus])
            answer = Answer("receipt", f"reserved {number}")
        db.execute("INSERT INTO answers VALUES (?, ?, ?, ?)", [work_id, *answer, amend_count])
        return answer
