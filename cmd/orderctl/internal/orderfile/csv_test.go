package orderfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const itemHeader = "order_number,account,currency,sku,quantity,price\n"

func readSheet(file string, options Options, note func(string, ...any)) ([]Entry, error) {
	return collect(Read(File{Reader: strings.NewReader(file), Name: "orders.csv"}, options, note))
}

func readMapped(file string, mapped columns) ([]Entry, error) {
	return readSheet(file, Options{Column: mapped}, func(string, ...any) {})
}

func TestSheetsAsPeopleSaveThem(t *testing.T) {
	const (
		heading = "order_number,account,currency,sku,quantity,price,start_time,metadata.Gift\n"
		first   = "#1001,,,book,2,19.99,,\n007,bo,JPY,tea,1,450,,\n"
		second  = "#1001,Zoë,EUR,pen,3,1299.50,2030-03-25,yes\n"
		clean   = heading + first + second
	)
	want := []*ordersv1.OrderRequest{
		{
			OrderNumber: "#1001", Account: "Zoë", Currency: "EUR", Metadata: map[string]string{"Gift": "yes"},
			StartTime: timestamppb.New(time.Date(2030, 3, 25, 0, 0, 0, 0, time.Local)),
			Items:     []*ordersv1.Item{{Sku: "book", Quantity: 2, UnitPrice: 1999}, {Sku: "pen", Quantity: 3, UnitPrice: 129950}},
		},
		{OrderId: 7, OrderNumber: "007", Account: "bo", Currency: "JPY", Items: []*ordersv1.Item{{Sku: "tea", Quantity: 1, UnitPrice: 450}}},
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t"))
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"clean":               clean,
		"BOM and CRLF":        "\ufeff" + with("\n", "\r\n"),
		"CR":                  with("\n", "\r"),
		"semicolons":          with(",", ";", "19.99", "19,99", "1299.50", "1.299,50", "2030-03-25", "25.03.2030"),
		"tabs":                with(",", "\t"),
		"Unicode text":        utf16,
		"empty rows":          "\n,,,\n" + heading + "\n,,,,,,,\n" + first + " \n" + second + ",,\n",
		"title":               "sep=,\n12\" records; by account\n\"Orders,\nMarch\",,\n\n" + clean,
		"other spellings":     with("order_number", "Order ID", "sku", "SKU", "start_time", "startTime", "metadata", "METADATA", "EUR", "eur"),
		"padded":              with(",", " , "),
		"formatted":           with(",2,", ",2.0,", "1299.50", `"€1,299.50"`, "007", `"=""007"""`, "2030-03-25", "3/25/2030 12:00 AM"),
		"month by name":       with("2030-03-25", "25-Mar-2030"),
		"month first by name": with("2030-03-25", `"March 25, 2030 0:00"`),
		"trailing delimiter":  with("\n", ",\n"),
		"joined":              "\ufeff" + clean + "\ufeff" + clean,
		"joined, respelled":   clean + with("order_number", "Order Number"),
		"title with fields":   "Account,shop,Currency,EUR\n" + clean,
		"repeated cells":      with("#1001,,,book,2,19.99,,", "#1001,Zoë,eur,book,2,19.99,2030-03-25 00:00,yes"),
		"other columns":       "n,notes," + heading + "0,\"a\nb\"," + strings.Replace(first, "\n", "\n1,,", 1) + "2,," + second,
	} {
		if got, err := readMapped(file, nil); err != nil || !holds(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestAShopsExportIsMappedAndFilledIn(t *testing.T) {
	options := Options{
		Account: "shop", Currency: "EUR", Ignore: []string{"total"},
		Column: columns{orderNumber: "Name", sku: "Lineitem sku", quantity: "lineitem Quantity", price: "Lineitem price", "metadata.name": "Name"},
	}
	const file = "Name,Order ID,Currency,Total,Lineitem quantity,Lineitem price,Lineitem sku\n#1,55,USD,9.00,1,5.00,a\n#2,56,,1.00,1,1.00,b\n"
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	got, err := readSheet(file, options, note)
	if err != nil || !slices.Equal(notes, []string{"Ignoring these columns: Order ID, Total."}) || !holds(got, []*ordersv1.OrderRequest{
		{OrderNumber: "#1", Account: "shop", Currency: "USD", Metadata: map[string]string{"name": "#1"}, Items: []*ordersv1.Item{{Sku: "a", Quantity: 1, UnitPrice: 500}}},
		{OrderNumber: "#2", Account: "shop", Currency: "EUR", Metadata: map[string]string{"name": "#2"}, Items: []*ordersv1.Item{{Sku: "b", Quantity: 1, UnitPrice: 100}}},
	}) {
		t.Errorf("got %v, %v, and the notes %q", got, err, notes)
	}
}

func TestABadRowHoldsBackItsWholeOrder(t *testing.T) {
	// The bad row is row 5: the title counts, and the line break inside a cell does not.
	const start = "Orders\nnote,order_id,account,currency,sku,quantity,Price,expire_time\n\"a\nb\",2,bo,EUR,a,1,1.00,\n,1,ada,EUR,a,1,1.00,\n"
	for bad, want := range map[string]string{
		`,1,,,b,1,1.299,`:                    `row 5, column "Price": "1.299" is ambiguous`,
		`,1,,,b,1,0.999,`:                    `row 5, column "Price": "0.999" has more decimals than the 2 of EUR (order 1 is left out)`,
		`,1,,,b,1,,`:                         `row 5, column "Price": is empty`,
		`,01,,,b,1.5,1,`:                     `row 5, column "quantity": "1.5" is not a whole number`,
		`,1,,,b,0,1,`:                        `row 5, column "quantity": quantity must be positive`,
		`,1,,,,1,1,`:                         `row 5, column "sku": is empty; fill it in`,
		`,1,,,4.00638E+12,1,1,`:              `row 5, column "sku": "4.00638E+12" is a long number`,
		`,1,,,#N/A,1,1,`:                     `row 5, column "sku": "#N/A" is a spreadsheet's error`,
		`,1,cy,,b,1,1,`:                      `row 5, column "account": "cy" disagrees with "ada" in row 4`,
		`,1,,,b,1,1,03/04/2026`:              `row 5, column "expire_time": "03/04/2026" is ambiguous`,
		`,1,,,b,1,1,46000`:                   `row 5, column "expire_time": "46000" is not a time`,
		`,1,,,b,1,1,2030-01-01 10:00:00 EST`: `row 5, column "expire_time": "2030-01-01 10:00:00 EST" is not a time`,
		`,1,,,b,1,1,1900-01-01`:              `row 5, column "expire_time": expire_time must be after 1970`,
		`,1,,,b,1,-5,`:                       `row 4: items add up to -400`,
		`,1,,,b,1,19,99,`:                    `row 5: has more cells`,
		`one, two,1,,,b,1,1,`:                `row 5: has more cells`,
		`,,ada,,b,1,1,`:                      `row 5, column "order_id": is empty. The row's item may be part of any order of its account`,
	} {
		got, err := readMapped(start+bad, nil)
		if err != nil || len(got) < 2 || got[0].Problem != nil || slices.ContainsFunc(got[1:], func(e Entry) bool { return e.Problem == nil }) {
			t.Errorf("%s: got %v, %v; want order 2 alone", bad, got, err)
		} else if said := fmt.Sprintf("%s: %v", got[1].Place, got[1].Problem); !strings.HasPrefix(said, want) {
			t.Errorf("%s: got %s, want %s", bad, said, want)
		}
	}
}

func TestDefaultsMakeNoOrderOfAFooter(t *testing.T) {
	const file = "order_id,sku,quantity,start_time\n1,a,1,2030-03-25\nTotal,,1,\nExported by ada\n"
	var notes string
	got, err := readSheet(file, Options{Account: "shop", Currency: "EUR"}, func(format string, _ ...any) { notes += format })
	if err != nil || len(got) != 3 || got[0].Problem != nil || got[1].Problem == nil || got[2].Problem == nil {
		t.Errorf("got %v, %v; want order 1 alone", got, err)
	}
	if !strings.Contains(notes, "read as local time") {
		t.Errorf("got the notes %q, want one about the time without a zone", notes)
	}
}

func TestAChangedOrderNumberIsRefused(t *testing.T) {
	for _, number := range []string{"1.23457E+15", "1,23457E+15", "1E+15", "1.23457E15", "1e+15", "12E+14", "1001.0", "1001.000", "1,001", "#REF!", "0", ""} {
		got, err := readMapped("order_number;account\n"+number+";ada\n", nil)
		if err != nil || len(got) != 1 || got[0].Problem == nil || got[0].Place != `row 2, column "order_number"` {
			t.Errorf("%s: got %v, %v", number, got, err)
		}
	}
}

func TestAnUnclearSheetYieldsNoOrder(t *testing.T) {
	for _, test := range []struct {
		want, file string
		columns    columns
	}{
		{"no header", "Name,Email\n1,a\n", nil},
		{"no header", "", nil},
		{"no column account", "order_id\n1\n", nil},
		{"two columns hold account", "order_id,account,Account\n1,a,b\n", nil},
		{"no column currency", "order_id,account,sku,quantity,price\n", nil},
		{"no column quantity", "order_id,account,sku,qty\n", nil},
		{"every order would be free", "order_id,account,sku,quantity,cost\n1,a,b,1,5\n", nil},
		{"every order would be free", "order_number,account,currency,product,qty,amount\n1,a,EUR,b,1,5\n", nil},
		{"--column price= ", "order_number;account;Artikel;Menge;Preis\n1;a;b;1;5\n", nil},
		{"row 3: is a second header", itemHeader + "1,a,EUR,b,1,5\norder_number,account,currency,sku,quantity,price,metadata.gift\n3,a,EUR,b,1,5,yes\n", nil},
		{"row 3: is a second header", itemHeader + "1,a,EUR,b,1,5\norder_number,account,currency,sku,price,quantity\n3,a,EUR,b,5,1\n", nil},
		{"row 3: is a second header", itemHeader + "1,a,EUR,b,1,5\nOrder Number;account;currency;sku;quantity;price\n1;a;EUR;c;1;5\n", nil},
		{"row 3: is a second header", "Name,account\n1,a\naccount,Name\n7,2\n", columns{orderNumber: "Name"}},
		{"no column quantity", "order_number,account,currency,sku,qty,price\n1,a,EUR,b,1,5\n" + itemHeader + "3,a,EUR,b,1,5\n", nil},
		{`no column "Item" among`, "order_id,account,Items\n", columns{sku: "Item"}},
		{`row 3, column "account": not UTF-8`, "order_id,account\n1,a\n2,Zo\xeb\n", nil},
		{"row 3: ", "order_id,account\n1,a\n2,\"b\n1,c\n", nil},
	} {
		if got, err := readMapped(test.file, test.columns); len(got) > 0 || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%q: got %v and %v, want %s", test.file, got, err, test.want)
		}
	}
	if got, err := readMapped("order_id,account,sku,quantity,cost\n1,a,b,1,5\n", columns{price: ""}); err != nil || len(got) != 1 || got[0].Problem != nil {
		t.Errorf("a file that is said to have no prices: got %v, %v", got, err)
	}
}

func TestAnItemWithoutANumberHoldsBackTheOrdersThatItMayBelongTo(t *testing.T) {
	const start = itemHeader + "1001,,,b,1,5.00\n1002,bo,EUR,b,1,5.00\n1003,,EUR,b,1,5.00\n"
	const end = "\n1001,ada,EUR,d,1,5.00\n"
	for row, want := range map[string]string{
		"1001.0,,,c,1,7.00":       `row 5, column "order_number": "1001.0" looks like`,
		"#N/A,,,c,1,7.00":         `row 5, column "order_number": "#N/A" is a spreadsheet's error`,
		"#N/A,#N/A,,c,1,7.00":     `row 5, column "order_number": "#N/A" is a spreadsheet's error`,
		"0,,,c,1,7.00":            `row 5, column "order_number": `,
		",,,,1,7.00":              `row 5, column "order_number": is empty`,
		",ada,EUR,c,1,7.00":       "sent 1002",
		"1001.0,ada,EUR,c,1,7.00": "sent 1002",
		",cy,EUR,c,1,7.00":        "sent 1001 1002", // Order 1003 names no account of its own.
		"Total,,,,4,20.00":        "sent 1001 1002 1003",
		",Exported by ada":        "sent 1001 1002 1003",
	} {
		entries, err := readSheet(start+row+end, Options{Account: "shop"}, t.Logf)
		got := "sent"
		for _, entry := range entries {
			if entry.Problem == nil {
				got += fmt.Sprint(" ", entry.Order.GetOrderId())
			}
		}
		if err == nil && got != want || err != nil && (len(entries) > 0 || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: %s, with the error %v; want %s", row, got, err, want)
		}
	}
}

func TestAnOrderNumberThatIsTextIsKept(t *testing.T) {
	for cell, want := range map[string]string{"12E14": "12E14", `"=""10.234"""`: "10.234", "'10.234": "10.234"} {
		if got, err := readMapped("order_number,account\n"+cell+",ada\n", nil); err != nil || !holds(got, []*ordersv1.OrderRequest{{OrderNumber: want, Account: "ada"}}) {
			t.Errorf("%s: got %v, %v", cell, got, err)
		}
	}
}

func TestOnlyCommasAndSemicolonsImplyADecimalMark(t *testing.T) {
	for delimiter, ambiguous := range map[string]bool{",": false, ";": true, "\t": true, "|": true} {
		got, err := readMapped(strings.ReplaceAll(itemHeader+"1,a,KWD,b,1,1.299\n", ",", delimiter), nil)
		if err != nil || len(got) != 1 || strings.Contains(fmt.Sprint(got[0].Problem), "is ambiguous") != ambiguous {
			t.Errorf("%q: got %v, %v", delimiter, got, err)
		}
	}
}

func TestALocalTimeMustOccurExactlyOnce(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	defer func(local *time.Location) { time.Local = local }(time.Local)
	time.Local = berlin
	for text, want := range map[string]string{
		"2027-03-28 01:59":       "2027-03-28 00:59:00",
		"2027-03-28 02:30":       "does not exist",
		"2027-03-28 03:00":       "2027-03-28 01:00:00",
		"2027-10-31 01:59":       "2027-10-30 23:59:00",
		"2027-10-31 02:30":       "occurs twice",
		"2027-10-31 02:30+02:00": "2027-10-31 00:30:00",
		"2027-10-31 03:00":       "2027-10-31 02:00:00",
	} {
		at, _, err := parseTime(text, "")
		if err == nil && at.UTC().Format(time.DateTime) != want || err != nil && !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %s", text, at, err, want)
		}
	}
}
