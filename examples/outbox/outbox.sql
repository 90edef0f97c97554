-- The shop adds a row in the transaction that makes or cancels an order:
--
--   INSERT INTO outbox (order_number, action, request)
--   VALUES ('EU-1', 'order', '{"account": "ada", "items": [{"sku": "tea", "quantity": 2}]}');
--   INSERT INTO outbox (order_number, action, request)
--   VALUES ('EU-1', 'cancel', '{"reason": "changed her mind"}');
CREATE TABLE outbox (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    order_number text  NOT NULL,
    action       text  NOT NULL CHECK (action IN ('order', 'cancel')),
    -- An OrderRequest or a CancelOrderRequest, as the HTTP API takes it.
    request      jsonb NOT NULL DEFAULT '{}',
    -- Why the row was set aside. Alert on these; mend the row and set this to NULL, or delete it.
    refusal      text
);
CREATE INDEX ON outbox (order_number, id);
