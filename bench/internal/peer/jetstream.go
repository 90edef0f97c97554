package peer

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// JetStream is a NATS work queue behind the Order RPC.
type JetStream struct {
	Listen string `required:""`
	Server string `required:""`
}

// Run serves until ctx ends.
func (j JetStream) Run(ctx context.Context) error {
	const subject = "orders"
	conn, err := nats.Connect(j.Server, nats.RetryOnFailedConnect(true), nats.ReconnectWait(20*time.Millisecond), nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	queues, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	stream, err := queues.CreateStream(ctx, jetstream.StreamConfig{Name: subject, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage})
	if err != nil {
		return err
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers"})
	if err != nil {
		return err
	}

	var s server
	// An order counts as finished once its acknowledgement is sent, which is sooner than it is stored.
	workers, err := consumer.Consume(func(job jetstream.Msg) {
		if proto.Unmarshal(job.Data(), new(ordersv1.OrderRequest)) == nil && job.Ack() == nil {
			s.finished.Add(1)
		}
	})
	if err != nil {
		return err
	}
	defer workers.Stop()
	s.accept = func(ctx context.Context, order *ordersv1.OrderRequest) error {
		job, err := proto.Marshal(order)
		if err == nil {
			_, err = queues.Publish(ctx, subject, job, jetstream.WithMsgID(strconv.FormatInt(order.GetOrderId(), 10)))
		}
		return err
	}
	return s.serve(ctx, j.Listen)
}
