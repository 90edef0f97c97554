// Outbox relays orders and cancels from a table in the shop's own PostgreSQL database to orderd.
// The shop writes a row in the transaction that makes the order, so no crash can come between the two.
//
//	psql $SHOP_DATABASE -f examples/outbox/outbox.sql
//	go run ./examples/outbox
//
// It reads SHOP_DATABASE, ORDERD_ADDR and CLIENT_TOKEN. Any number of copies may run.
package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// nextRow takes only the first row of an order, so a cancel stays behind its order even if
// that was set aside, or another relay has it. It uses no cursor: ids do not commit in sequence.
const nextRow = `
SELECT id, order_number, action, request FROM outbox AS this
WHERE refusal IS NULL AND NOT EXISTS (SELECT FROM outbox WHERE order_number = this.order_number AND id < this.id)
ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED`

type row struct {
	id             int64
	number, action string
	request        []byte
}

func main() {
	ctx := context.Background()
	shop, err := pgxpool.New(ctx, os.Getenv("SHOP_DATABASE"))
	if err != nil {
		log.Fatal(err)
	}
	address := cmp.Or(os.Getenv("ORDERD_ADDR"), "127.0.0.1:50051")
	orderd, err := client.New(client.Config{Servers: []string{address}, Token: os.Getenv("CLIENT_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	for {
		switch err := pgx.BeginFunc(ctx, shop, func(tx pgx.Tx) error { return relayNext(ctx, tx, orderd) }); {
		case errors.Is(err, pgx.ErrNoRows):
			time.Sleep(100 * time.Millisecond)
		case err != nil:
			log.Println("will try again:", err)
			time.Sleep(time.Second)
		}
	}
}

// relayNext deletes a row only once orderd has it. After a crash in between, the row
// is sent again, and orderd takes a repeat for what it is.
func relayNext(ctx context.Context, tx pgx.Tx, orderd *client.Client) error {
	var r row
	if err := tx.QueryRow(ctx, nextRow).Scan(&r.id, &r.number, &r.action, &r.request); err != nil {
		return err
	}
	err := send(ctx, orderd, r)
	switch {
	case err == nil:
		_, err = tx.Exec(ctx, "DELETE FROM outbox WHERE id = $1", r.id)
	case isFaultOfRow(err):
		log.Printf("ALERT: the %s of %q is set aside: %v", r.action, r.number, err)
		_, err = tx.Exec(ctx, "UPDATE outbox SET refusal = $2 WHERE id = $1", r.id, err.Error())
	}
	return err
}

func send(ctx context.Context, orderd *client.Client, r row) (err error) {
	if r.action == "cancel" {
		var cancel ordersv1.CancelOrderRequest
		if err := protojson.Unmarshal(r.request, &cancel); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		cancel.OrderNumber = r.number
		_, err = orderd.Orders.CancelOrder(ctx, &cancel)
		return err
	}
	var order ordersv1.OrderRequest
	if err := protojson.Unmarshal(r.request, &order); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	order.OrderNumber = r.number
	_, err = orderd.Orders.Order(ctx, &order)
	return err
}

// isFaultOfRow is false for an outage, a full queue or a wrong token, which would set every row aside.
func isFaultOfRow(err error) bool {
	switch reason := client.Reason(err); status.Code(err) {
	case codes.InvalidArgument, codes.AlreadyExists, codes.NotFound, codes.FailedPrecondition:
		return true
	case codes.ResourceExhausted: // Without a reason, the request is too large.
		return reason == ""
	case codes.PermissionDenied: // The row asks for force.
		return reason == "ADMIN_ONLY"
	default:
		return false
	}
}
