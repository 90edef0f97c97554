package test

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func numberedOrders(first, last int) string {
	var file strings.Builder
	for id := first; id <= last; id++ {
		fmt.Fprintf(&file, `{"orderId":%d,"account":"Zoë","currency":"EUR","items":[{"sku":"a","quantity":2,"unitPrice":%[1]d}],"metadata":{"k":"\u001b%[1]d"}}`+"\n", id)
	}
	return file.String()
}

// submitted returns what was asked for in each line of orders, by rising id.
func submitted(t *testing.T, lines string, unnamed ordersv1.Priority) (orders []*ordersv1.OrderRequest) {
	t.Helper()
	for line := range strings.Lines(lines) {
		order := new(ordersv1.OrderRequest)
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal([]byte(line), order); err != nil {
			t.Fatal(err)
		}
		order.Priority = cmp.Or(order.GetPriority(), unnamed)
		orders = append(orders, order)
	}
	slices.SortFunc(orders, func(a, b *ordersv1.OrderRequest) int { return int(a.GetOrderId() - b.GetOrderId()) })
	return orders
}

func (o operator) exportsExactly(lines string) (export string) {
	o.t.Helper()
	export = o.run(0, "export").stdout
	got, want := submitted(o.t, export, ordersv1.Priority_PRIORITY_UNSPECIFIED), submitted(o.t, lines, ordersv1.Priority_PRIORITY_LOW)
	if !slices.EqualFunc(got, want, func(a, b *ordersv1.OrderRequest) bool { return proto.Equal(a, b) }) {
		o.t.Errorf("the %d exported orders are not the %d imported ones", len(got), len(want))
	}
	return export
}

func TestOrderctlImportsWhatItExports(t *testing.T) {
	t.Parallel()
	from, to := operator{t, harness.Start(t, "--start-paused").Addr}, operator{t, harness.Start(t).Addr}
	orders := numberedOrders(1, 1100) // More than a page.
	for range 2 {
		if output := from.run(0, "import", importFile(t, orders)).prints(`^1100 accepted, 0 bad\.$`); output.stderr != "" {
			t.Errorf("off a terminal, stderr got %q", output.stderr)
		}
	}
	export := from.exportsExactly(orders)
	to.run(0, "import", importFile(t, export), "--json").prints(`^{"accepted":1100,"bad":0,"complete":true}$`)
	to.exportsExactly(orders)
}

func TestOrderctlImportNamesBadLinesAndGoesOn(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	file := importFile(t, strings.Join([]string{
		`{"orderId":1,"account":"first"}`,
		`{"orderId":1,"account":"second"}`,
		``,
		`not JSON`,
		`{"orderId":2}`,
		`{"orderId":3,"account":"a","metadata":{"k":"` + strings.Repeat("x", 300<<10) + `"}}`,
		`{"order_id":"4","account":"last"}`,
	}, "\r\n"))
	ctl.run(2, "import", file).prints("2 accepted, 4 bad").warns(`^line 2: `, `^line 4: not a whole JSON`, `^line 5: account`, `^line 6: .*larger`)
	ctl.exportsExactly(`{"orderId":1,"account":"first"}` + "\n" + `{"orderId":4,"account":"last"}`)
	ctl.run(2, "import", file+".missing").warns(`orders\.jsonl\.missing`)
}

func TestOrderctlImportWaitsForRoomInTheQueue(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, "--queue-limit=20").Addr}
	ctl.run(0, "pool", "pause")
	orders := numberedOrders(1, 40)
	// With no patience, all the waiting is import's own.
	importing := ctl.start("import", importFile(t, orders), "--patience=0")
	importing.AwaitLog("waiting for the server")
	ctl.run(0, "pool", "resume")
	if code := importing.Wait(); code != 0 {
		t.Fatalf("exit %d, want 0", code)
	}
	ctl.exportsExactly(orders)
}

func TestOrderctlImportFromAPipeCanBeInterrupted(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	cmd := ctl.command(t.Context(), "import", "-", "--concurrency=1")
	pipe, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	importing := harness.Spawn(t, cmd)
	if _, err := io.WriteString(pipe, numberedOrders(1, 3)+"bad\n"); err != nil {
		t.Fatal(err)
	}
	importing.AwaitLog("line 4")
	importing.Terminate()
	importing.AwaitLog(`3 accepted, 1 bad\.\nThe import stopped early`)
	if code := importing.Wait(); code != 130 {
		t.Errorf("exit %d, want 130", code)
	}
}

func TestOrderctlExportReportsAFullDisk(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs /dev/full")
	}
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "order", "1", "--account=a")
	var stderr strings.Builder
	export := ctl.command(t.Context(), "export")
	export.Stdout, export.Stderr = full, &stderr
	if err := export.Run(); export.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("got %v and %q, want exit 1 and the cause", err, &stderr)
	}
}

func TestOrderctlImportSkipsFinishedOrdersAndRunsDry(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	const orders = `{"orderId":1,"account":"a","status":"STATUS_CANCELLED"}
{"orderId":2,"account":"a","status":"STATUS_PROCESSING","undoing":true}
{"orderId":3,"account":"a","status":"STATUS_PROCESSING"}
`
	const note = `\ASkipped 2 because the order has finished.*orderd copy\.\n\z`
	ctl.run(0, "import", "--dry-run", importFile(t, orders)).prints("1 would be submitted, 0 bad, 2 skipped").warns(note)
	ctl.run(2, "import", "--dry-run", importFile(t, orders+`{"orderId":4}`)).warns("^line 4: .*account")
	ctl.run(2, "import", importFile(t, "[\n"+orders+"]")).warns("jq -c")
	ctl.exportsExactly("")
	ctl.run(0, "import", importFile(t, orders), "--json").prints(`"accepted":1,"bad":0,"skipped":2,`).warns(note)
	ctl.run(0, "export").lists("orderId", "3")
}

func TestOrderctlExportKeepsNumbersPayloadsAndTimes(t *testing.T) {
	t.Parallel()
	from, to := operator{t, harness.Start(t, "--start-paused").Addr}, operator{t, harness.Start(t).Addr}
	const orders = `{"orderNumber":"EU-2026-000123","account":"a","payload":{"to":{"city":"Köln","floor":3},"gift":null,"tags":["<b>",1.5]}}
{"orderId":123,"orderNumber":"000000123","account":"a","startTime":"2200-01-01T00:00:00.000000001Z","expireTime":"2200-01-02T00:00:00+01:00"}
{"orderId":124,"account":"a","customer":"Zoë@example.com","priority":"PRIORITY_HIGH","metadata":{"orderNumber":""}}
`
	from.run(0, "import", "--dry-run", importFile(t, orders)).prints("3 would be submitted")
	from.run(0, "import", importFile(t, orders))
	export := importFile(t, from.exportsExactly(orders))
	for _, ctl := range []operator{from, to} {
		ctl.run(0, "import", export).prints("3 accepted")
		ctl.exportsExactly(orders)
	}
}

func TestOrderctlImportTakesEverySpellingAsOneOrder(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(2, "import", importFile(t, `{"orderId":"000000123","account":"a"}
{"orderId":123,"account":"a"}
{"orderNumber":123,"account":"a"}
{"order_number":"0123","orderId":"","account":"a"}
{"orderNumber":"00123","account":"another"}
{"orderId":124,"orderNumber":"123","account":"a"}
`)).prints("4 accepted, 2 bad").warns(`^line 5: .*differs in account`, `^line 6: .*another order`)
	ctl.exportsExactly(`{"orderId":123,"orderNumber":"000000123","account":"a"}`)
	ctl.run(2, "import", "--dry-run", importFile(t, `{"orderId":124,"orderNumber":"123","account":"a"}`)).warns("another order")
}

func TestOrderctlExportsAPlainOrderUnderItsIDAlone(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, "--start-paused").Addr}
	ctl.run(0, "order", "7", "--account=a")
	export := ctl.run(0, "export").prints(`^{"orderId":"7","account":"a","items":\[\],"currency":"","metadata":{},"total":"0",` +
		`"status":"STATUS_ACCEPTED","reason":"","receipt":"","details":"","ticketId":"\w+","createTime":"[^"]+","attemptCount":0}$`).stdout
	// So a script can still copy an order by changing its id.
	ctl.run(0, "import", importFile(t, strings.Replace(export, `"7"`, `"8"`, 1))).prints("1 accepted")
	ctl.run(0, "export").lists("orderId", "8 7")
}

func TestOrderctlImportNamesOrdersThatComeTooLate(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	file := importFile(t, `{"orderId":1,"account":"a","expireTime":"2200-01-01T00:00:00Z"}
{"orderId":2,"account":"a","expireTime":"2020-01-01T00:00:00Z"}`)
	ctl.run(2, "import", file, "--dry-run").prints(`^1 would be submitted, 1 bad\.$`)
	ctl.run(2, "import", file).prints(`^1 accepted, 1 bad\.$`).warns(`\Aline 2: order 2 is past its expiry time`)
	ctl.run(5, "get", "2")

	// An order that came in time is a repeat like any other, though the import gives it another priority.
	ctl.run(0, "pool", "pause")
	ctl.run(0, "order", "3", "--account=a")
	expiry := ctl.run(0, "amend", "3", "--expire-time=0s", "--json").column("expireTime")
	ctl.await(`Status +cancelled`, "get", "3")
	ctl.run(0, "import", importFile(t, `{"orderId":3,"account":"a","expireTime":"`+expiry+`"}`)).prints(`^0 accepted, 0 bad, 1 skipped as cancelled\.$`)
}
