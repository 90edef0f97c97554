package backend

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/service"
)

func TestBadSettingsFailAtStartUp(t *testing.T) {
	const hook = "http://127.0.0.1:8090"
	for _, test := range []struct {
		config Config
		want   string
	}{
		{Config{FulfillURL: hook, FulfillCommand: "true"}, "--fulfill-url and --fulfill-command are both set"},
		{Config{DetailsURL: hook, DetailsCommand: "true"}, "--details-url and --details-command are both set"},
		{Config{FulfillURL: "shop.example/hunter2"}, "--fulfill-url: not a URL"},
		{Config{FulfillURL: "localhost:8090"}, "--fulfill-url: not a URL"},
		{Config{FulfillURL: "ftp://me:hunter2@shop.example"}, "--fulfill-url: not a URL"},
		{Config{FulfillURL: "http://:8090"}, "--fulfill-url: not a URL"},
		{Config{DetailsURL: "http://me:hunter2/x@shop.example"}, "--details-url: not a URL"},
		{Config{FulfillURL: "http://shop.example:80900"}, "--fulfill-url: the port"},
		{Config{FulfillURL: "http://shop.example?key=hunter2 "}, "--fulfill-url: the query has a space"},
		{Config{FulfillURL: hook + "?" + strings.Repeat("hunter2", 600)}, "--fulfill-url: the URL is longer than"},
		{Config{Secrets: []string{"hunter22"}}, "--webhook-secret: secret 1 of 1"},
		{Config{Secrets: []string{"whsec_"}}, "--webhook-secret: secret 1 of 1"},
		{Config{Secrets: []string{oldSecret, "whsec_hunter2!"}}, "--webhook-secret: secret 2 of 2"},
		{Config{DetailsCommand: "no-such-backend"}, `--details-command: cannot run "no-such-backend"`},
		{Config{FulfillCommand: "ship --fast"}, "put any arguments in a script"},
		{Config{FulfillCommand: "backend.go"}, "write ./backend.go"},
	} {
		_, err := New(test.config, service.Default{})
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v, want %q and no secret", test.config, err, test.want)
		}
	}
}

func TestOnlyAnUnsignedWebhookGetsAWarning(t *testing.T) {
	const hook = "http://me:hunter2@127.0.0.1:8090"
	for _, test := range []struct {
		config Config
		warned bool
	}{
		{Config{FulfillURL: hook}, true},
		{Config{DetailsURL: hook}, true},
		{Config{FulfillURL: hook, Secrets: []string{oldSecret}}, false},
		{Config{}, false},
	} {
		var log bytes.Buffer
		test.config.Logger = slog.New(slog.NewTextHandler(&log, nil))
		_, err := New(test.config, service.Default{})
		check(t, err)
		if strings.Contains(log.String(), "unsigned") != test.warned || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%+v logged %q", test.config, &log)
		}
	}
}

func TestAShortSecretGetsAWarning(t *testing.T) {
	for size, warned := range map[int]bool{1: true, 23: true, 24: false, 64: false} {
		secret := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{0xee}, size))
		var log bytes.Buffer
		_, err := New(Config{Secrets: []string{oldSecret, "whsec_" + secret}, Logger: slog.New(slog.NewTextHandler(&log, nil))}, service.Default{})
		check(t, err)
		if strings.Contains(log.String(), fmt.Sprintf("secret=2 bytes=%d", size)) != warned || strings.Contains(log.String(), secret) || (log.Len() > 0) != warned {
			t.Errorf("a secret of %d bytes logged %q", size, &log)
		}
	}
}

func TestAMethodWithoutABackendFallsBack(t *testing.T) {
	t.Parallel()
	hook := serve(t, reply(http.StatusOK, "from the webhook"))

	r := newRig(t, Config{FulfillURL: hook}, active.Config{})
	r.expect(plain(1), confirmed("from the webhook"))
	if got := r.find(1); got.GetDetails() == "from the webhook" {
		t.Errorf("the lookup went to the fulfilment backend: %v", got)
	}

	r = newRig(t, Config{DetailsURL: hook}, active.Config{})
	r.submit(plain(1))
	if got := r.find(1); got.GetDetails() != "from the webhook" || got.GetReceipt() == "from the webhook" {
		t.Errorf("want details alone from the webhook, got %v", got)
	}
}
