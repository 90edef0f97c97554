package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestOrderctlImportsAShopsCSV(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	file := namedFile(t, "March.CSV", "\ufeffName;Email;Currency;Lineitem quantity;Lineitem price;Lineitem sku;Vendor;Paid, status\r\n"+
		"#1001;ada;EUR;1;19,99;book;x;yes\r\n"+
		"#1002;bo;EUR;1;5,00;book;x;yes\r\n"+
		"#1003;cy;;2;450;tea;x;yes\r\n"+
		"#1002;;;1;1,299;lamp;x;\r\n"+
		"#1004;di;EUR;1;5,00;book;x;no\r\n"+
		"#1001;;;3;0,29;pen;x;\r\n")
	ctl.run(2, "import", file).warns("--column order_number=HEADER", "Nothing was imported")
	args := []string{
		"import", file, "--currency=jpy", "--column=order_number=Name", "--column=account=Email",
		"--column=sku=Lineitem sku", "--column=quantity=Lineitem quantity", "--column=price=Lineitem price",
	}
	ctl.run(2, args...).warns(`\AThe column "Paid, status" has values such as \["yes" "" "no"\]\. Add --only 'Paid, status=VALUE,…' or --ignore 'Paid\\, status'\.$`, "Nothing was imported")
	ctl.run(2, append(args, "--dry-run", `--ignore=Paid\, status`)...).prints(`^3 would be submitted`)
	args = append(args, "--only=Paid, status=yes")
	const warnings = `\AIgnoring these columns: Vendor\.\nrow 5, column "Lineitem price": "1,299" is ambiguous.*#1002 is left out\)\n` +
		`Skipped 1 because "Paid, status" is not among \["yes"\]\.\norderctl: `
	ctl.run(2, append(args, "--dry-run")...).prints(`^2 would be submitted, 1 bad`, `^EUR +1 +20\.86$`, `^JPY +1 +900$`).warns(warnings)
	ctl.exportsExactly("")
	ctl.run(2, args...).prints(`\A2 accepted, 1 bad, 1 skipped\.\n\z`).warns(warnings)
	ctl.run(0, "get", "#1001").prints(`Item +1 × book at 1999\nItem +3 × pen at 29$`)
	ctl.run(0, "export").lists("orderNumber", "#1003 #1001")
	ctl.run(2, "import", importFile(t, "order_id,account\n1,a\n")).warns("add --csv")
	ctl.run(2, "import", importFile(t, `{"orderId":1,"acount":"a"}`)).warns(`\Aline 1: unknown field "acount"\norderctl: `)
}

func TestOrderctlDryRunRefusesWhatTheServerWould(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t).Addr}
	file := importFile(t, `[
{"orderId":1,"account":"a","currency":"eur","items":[{"sku":"a","quantity":2.0,"unitPrice":150}]},
{"orderId":"01","account":"a","currency":"EUR","items":[{"sku":"a","quantity":2,"unitPrice":150}]},
{"orderId":1,"account":"b"},
{"orderId":2,"account":"a","currency":"EURO"},
{"orderId":3,"account":"a","startTime":"2200-01-02T00:00:00Z","expireTime":"2200-01-01T00:00:00Z"},
{"orderId":4,"account":"a","metadata":{"k":"`+strings.Repeat("x", 256<<10)+`"}}
]`)
	problems := []string{`^line 4, entry 3: .*differs`, `^line 5, .*three letters`, `^line 6, .*after start_time`, `^line 7, .*larger`}
	ctl.run(2, "import", file, "--dry-run", "--json").warns(problems...).
		prints(`^{"accepted":2,"bad":4,"complete":true,"dryRun":true,"totals":\[{"currency":"EUR","orders":1,"total":"3.00"}\]}$`)
	ctl.run(2, "import", file).prints("2 accepted, 4 bad").warns(problems...)
}

func TestOrderctlImportKeepsTheFilesOrder(t *testing.T) {
	t.Parallel()
	var file strings.Builder
	var ids []string
	for i := range 150 {
		id := fmt.Sprint(i*37%150 + 1)
		fmt.Fprintf(&file, `{"orderId":"%02s","account":"a%d"}`+"\n", id, i%7)
		ids = append(ids, id)
	}
	ctl := operator{t, harness.Start(t).Addr}
	ctl.run(0, "import", importFile(t, file.String())).prints("150 accepted")
	slices.Reverse(ids)
	ctl.run(0, "export").lists("orderId", strings.Join(ids, " "))
}

func TestOrderctlExportsADayForFinance(t *testing.T) {
	t.Parallel()
	ctl := operator{t, harness.Start(t, newMoodyBackend(t).flag).Addr}
	ctl.run(0, "order", "1", "--account==cmd()", "--item=book:2:1043", "--currency=EUR", "--wait")
	ctl.run(3, "order", "2", "--account=broke", "--item=tea:1:450", "--currency=JPY", "--wait")
	ctl.run(0, "pool", "pause")
	ctl.run(0, "order", "003", "--account=a", "--customer=Zoë", "--metadata=zip=01234")
	const at = `\d{4}-\d\d-\d\dT[\d:Z+-]+`
	export := ctl.run(0, "export", "--csv", "--column=metadata.zip").prints(`\A\x{feff}order_number,account,status,currency,total,created,finished,reason,receipt,customer,metadata\.zip\n` +
		`"=""003""",a,accepted,,0,` + at + `,,,,Zoë,"=""01234"""\n2,broke,rejected,JPY,450,` + at + `,` + at + `,.*card declined[^,]*,,,\n` +
		`1,'=cmd\(\),confirmed,EUR,20\.86,` + at + `,` + at + `,,paid,,\n\z`)
	ctl.run(2, "import", namedFile(t, "export.csv", export.stdout), "--ignore=status,total", "--column=price=").warns("written by export --csv")
	ctl.run(2, "export", "--column=metadata.zip").warns("add --csv")

	second := ctl.run(0, "get", "2", "--json")
	ctl.run(0, "export", "--until", second.column("createTime")).lists("orderId", "1")
	ctl.run(0, "export", "--finished-since", second.column("finishTime")).lists("orderId", "2")
	ctl.run(0, "export", "--finished-until", second.column("finishTime")).lists("orderId", "1")
	ctl.run(0, "list", "--json", "--limit=1", "--finished-since=yesterday", "--until=tomorrow").lists("orderId", "2")
	ctl.run(0, "export", "--csv", "--until=1d").prints(`\A\x{feff}order_number.*\n\z`)
}
