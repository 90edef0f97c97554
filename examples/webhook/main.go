// Webhook is a small backend for orderd, to copy from. It verifies each
// request's signature, and ships an order once however often it is delivered.
//
//	export WEBHOOK_SECRET=whsec_$(openssl rand -base64 32)
//	go run ./examples/webhook &
//	go run ./cmd/orderd --webhook-secret $WEBHOOK_SECRET \
//		--fulfill-url http://127.0.0.1:8090 --details-url http://127.0.0.1:8090
//
// With the steps in backends.yaml, it charges, reserves and ships, and undoes each.
//
// It also logs the notifications of orderd's --notify-url. With --orderd, it answers
// an order for a piano later, by a callback, with the token in BACKEND_TOKEN. For that
// orderd needs --callback-timeout.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/orderd/orderd/client"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8090", "the address to serve on")
	probing := flag.Bool("probe", false, "check the health of the server at --listen, and exit")
	replicas := flag.String("orderd", "", "the gRPC addresses to call back, with commas between")
	packing := flag.Duration("packing", 10*time.Second, "how long a piano takes until its callback")
	flag.Parse()
	if *probing {
		if err := probe(*address); err != nil {
			log.Fatal(err)
		}
		return
	}
	var pianos *warehouse
	if *replicas != "" {
		orderd, err := client.New(client.Config{Servers: strings.Split(*replicas, ","), Token: os.Getenv("BACKEND_TOKEN")})
		if err != nil {
			log.Fatal(err)
		}
		pianos = &warehouse{orderd.Orders, *packing}
	}
	log.Fatal(serve(*address, os.Getenv("WEBHOOK_SECRET"), pianos))
}

func serve(address, secret string, warehouse *warehouse) error {
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		return fmt.Errorf("set WEBHOOK_SECRET to orderd's --webhook-secret: %w", err)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	log.Println("listening on", listener.Addr())
	server := http.Server{Handler: newShop(verifier, warehouse), ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	return server.Serve(listener)
}

// probe is the health check of a container that has no curl.
func probe(address string) error {
	client := http.Client{Transport: &http.Transport{}, Timeout: 5 * time.Second} // never through a proxy
	response, err := client.Get("http://" + address + "/healthz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("/healthz answered %s", response.Status)
	}
	return nil
}
