package orderfile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func readWith(t *testing.T, name, content string, flags ...string) ([]Entry, error) {
	t.Helper()
	var options Options
	if _, err := kong.Must(&options).Parse(flags); err != nil {
		t.Fatal(err)
	}
	var notes string
	note := func(format string, args ...any) { notes += fmt.Sprintf(format, args...) + " " }
	entries, err := collect(Read(File{Reader: strings.NewReader(content), Name: name}, options, note))
	if err != nil {
		err = fmt.Errorf("%s%w", notes, err)
	}
	return entries, err
}

// told puts what became of a file into one line, such as "A1 2×tea@450 EUR; skipped; bad".
func told(entries []Entry, err error) string {
	var parts []string
	for _, entry := range entries {
		order := entry.Order
		part := order.GetOrderNumber()
		for _, item := range order.GetItems() {
			part += fmt.Sprintf(" %d×%s@%d", item.GetQuantity(), item.GetSku(), item.GetUnitPrice())
		}
		part += " " + order.GetCurrency()
		if order.GetStartTime() != nil {
			part += order.GetStartTime().AsTime().Local().Format(time.DateOnly)
		}
		if entry.Problem != nil {
			part = fmt.Sprintf("bad %s: %v", entry.Place, entry.Problem)
		} else if entry.Skipped != "" {
			part = "skipped"
		}
		parts = append(parts, part)
	}
	if err != nil {
		parts = append(parts, "refused: "+err.Error())
	}
	return strings.Join(parts, "; ")
}

// check takes flags with | between them. A wanted text that ends in … need only begin the actual one.
func check(t *testing.T, name, content, flags, want string) {
	t.Helper()
	got := told(readWith(t, name, content, strings.FieldsFunc(flags, func(r rune) bool { return r == '|' })...))
	if start, cut := strings.CutSuffix(want, "…"); got != want && (!cut || !strings.HasPrefix(got, start)) {
		t.Errorf("%s %s\n%.300s\n got %s\nwant %s", name, flags, content, got, want)
	}
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// The files are made up, in the shapes of real exports.
func TestExportsMakeNoWrongOrder(t *testing.T) {
	const shopify = "#1001 2×book@1500 1×Mug - blue@1000 1×shipping@500 1×discount@-400 1×tax@320 USD; #1002 1×tea@500 1×shipping@200 EUR; skipped; skipped; skipped; skipped; "
	for _, test := range []struct{ file, flags, want string }{
		{"symbol-with-full-stop.csv", "", "K1 1×tea@5000 DKK"},
		{"line-total.csv", "", `bad row 2, column "total": "30.00" disagrees with the items, which add up to 90.00…`},
		{"line-total.csv", "--column=line_total=price", "L1 3×tea@1000 EUR"},
		{"status.csv", "", `refused: The column "Status" has values such as ["open" "cancelled"]. Add --only 'Status=VALUE,…' or --ignore Status. a column that can change…`},
		{"status.csv", "--only=Status=open", "S1 1×tea@450 EUR; skipped"},
		{"status.csv", "--ignore=status", "S1 1×tea@450 EUR; S2 1×tea@450 EUR"},
		{"status.csv", "--only=State=open", `refused: there is no column "State"…`},
		{"ignored-currency.csv", "--currency=EUR", `refused: The column "Order Currency" has values such as ["JPY"]. Add --column 'currency=Order Currency' or --ignore 'Order Currency'.…`},
		{"ignored-currency.csv", "--currency=EUR|--column=currency=Order Currency", "J1 1×tea@450 JPY"},
		{"cut-off.csv", "", "T1 1×tea@1999 EUR; bad row 3: has fewer cells…"},
		{"split-number.csv", "", `C1 1×tea@500 EUR; bad row 3, column "price": "19" lacks the decimals…`},
		{"footer.csv", "", "G1 1×tv@450 EUR; bad row 3: is a total…"},
		{"joined.csv", "", "D1 1×pen@100 EUR"},
		{"inch.csv", "--column=sku=title", `I1 1×24" screen@450 EUR`},
		{"windows-1252.csv", "", "W1 1×tea@450 EUR"},
		{"windows-1252.csv", "--column=sku=note", `refused: row 2, column "note": not UTF-8 text; name the file's encoding, as in --encoding windows-1252…`},
		{"windows-1252.csv", "--only=note=Köln", `refused: row 2, column "note": not UTF-8…`},
		{"windows-1252.csv", "--column=sku=note|--encoding=windows-1252", "W1 1×Köln@450 EUR"},
		{"windows-1252.csv", "--column=sku=note|--encoding=cp850", "W1 1×K÷ln@450 EUR"},
		{"windows-1252.csv", "--column=sku=note|--encoding=utf-8", "bad row 2, column \"note\": \"K\ufffdln\" has lost a character…"},
		{"thousands.csv", "", "U1 1×tv@129900 USD; U2 1×tea@450 USD"},
		{"report.txt", "--account=a|--column=quantity=quantity-purchased|--column=line_total=item-price", "111-1 3×tea@1000 USD"},
		{"shopify.csv", "--account=a|--from=shopify", shopify + "skipped"},
		{"shopify.csv", "--account=a|--from=Shopify|--only=financial status=paid,pending", shopify + "#1007 1×tea@500 USD"},
		{"shopify.csv", "--account=a|--from=shopify|--ignore=Financial Status,Cancelled at", strings.TrimSuffix(shopify, "skipped; skipped; skipped; ") + "#1004 1×tea@500 USD; #1005…"},
		{"shopify.csv", "--account=a|--from=shopify|--ignore=Taxes", `bad row 2, column "Total": "44.20" disagrees…`},
	} {
		check(t, test.file, testdata(t, test.file), test.flags, test.want)
	}
}

func TestShopifysCustomerAndAddressComeAlong(t *testing.T) {
	entries, err := readWith(t, "orders.csv", testdata(t, "shopify.csv"), "--from=shopify", "--account=a")
	if err != nil {
		t.Fatal(err)
	}
	want, _ := structpb.NewStruct(map[string]any{"address": map[string]any{
		"name": "Ada Example", "street": "1 Long Road, rear", "city": "Boston", "zip": "02134", "country": "US",
	}})
	if got := entries[0].Order; got.GetCustomer() != "ada@example.com" || !proto.Equal(got.GetPayload(), want) {
		t.Errorf("got %v", got)
	}
}

func TestTheRulesOfASheet(t *testing.T) {
	const item = "order_number,sku,quantity,price"
	for _, test := range []struct{ file, flags, want string }{
		// Columns that can change what an order means.
		{item + ",Status\nA,a,1,1,a\nA,a,1,1,a\nA,a,1,1,b\nA,a,1,1,c\nA,a,1,1,d\nA,a,1,1,e\nA,a,1,1,f\nA,a,1,1,g", "", `refused: The column "Status" has values such as ["a" "b" "c" "d" "e"].…`},
		{item + ",Status\nA,a,1,1,x", "--column=metadata.status=Status", "A 1×a@100 EUR"},
		{item + ",total\nA,a,1,1,2", "--column=total=", "A 1×a@100 EUR"},
		{strings.Join(FinanceHeading, ",") + ",customer\nA,a,accepted,EUR,0,,,,,", "--ignore=status,total|--column=price=", "refused: this was written by export --csv…"},
		{"Name,Lineitem name,Lineitem quantity,Lineitem price\nA,Mug,1,5", "--from=shopify", "A 1×Mug@500 EUR"},

		{item + ",State\nA,a,1,1,new\nB,a,1,1,Canceled", "", `refused: The column "State" has values such as ["new" "Canceled"]. Add --only…`},
		{item + ",shipping_total\nA,a,1,1,0", "", `refused: The column "shipping_total" has values such as ["0"]. Add --column 'shipping=…`},

		// Money that no total would miss.
		{item + ",Order Shipping\nA,a,1,3.00,0\nB,a,1,3.00,4.5", "", `refused: The column "Order Shipping" has values such as ["0" "4.5"]. Add --column 'shipping=Order Shipping'…`},
		{item + ",shipping-tax\nA,a,1,3.00,$0.16", "", `refused: The column "shipping-tax" has values such as ["$0.16"]. Add --column 'tax=shipping-tax'…`},
		{item + ",VAT %\nA,a,1,3.00,19", "", `refused: The column "VAT %" has values such as ["19"]. Add --only…`},
		{item + ",Coupon\nA,a,1,3.00,-1.00", "", `refused: The column "Coupon" has values such as ["-1.00"]. Add --column 'discount=Coupon'…`},
		{item + ",SALES\nA,a,26,100.0,3773.38", "", `refused: The column "SALES" has values such as ["3773.38"]. Add --column 'line_total=SALES'…`},
		{item + ",Order Shipping,total\nA,a,1,3.00,4.5,3.00", "", "A 1×a@300 EUR"},
		{item + ",Shipping Zip,Shipping Street,Sales Tax,Coupon,Reservation,State\nA,a,1,3.00,60629,1 Main St,0.00,SAVE10,7,IL", "", "A 1×a@300 EUR"},

		// Filters take or leave whole orders.
		{item + ",Status\nA,a,1,1,\nB,a,1,1,done\nA,b,1,1,OPEN\nB,b,x,1,\nC,a,1,1,", "--only=Status=new, open", "A 1×a@100 1×b@100 EUR; skipped; skipped"},
		{item + ",Status\nA,a,1,1,\nB,a,1,1,\nB,a,1,1,done", "--only=Status=", "A 1×a@100 EUR; skipped"},
		{item + ",Status\nA,a,1,1,open\nA,b,1,1,done", "--only=Status=open", `bad row 3: "Status" is "done", so only a part…`},
		{item + ",Status\nA,a,1,1,99,open", "--only=Status=open", "bad row 2: has more cells…"},

		// A discount or a tax may be a rate, unless the order's total or a flag says that it is money.
		{item + ",Discount\nA,a,1,90.00,0\nB,a,1,90.00,10.00", "", `A 1×a@9000 EUR; bad row 3, column "Discount": "10.00" may be a rate…`},
		{item + ",tax\nA,a,1,90.00,19.00", "", `bad row 2, column "tax": "19.00" may be a rate…`},
		{item + ",discount,total\nA,a,1,90.00,10.00,80.00\nB,a,1,90.00,10.00,", "", `A 1×a@9000 1×discount@-1000 EUR; bad row 3, column "discount": "10.00" may be a rate…`},
		{"Name,Lineitem name,Lineitem quantity,Lineitem price,Taxes\nA,Mug,1,5.00,0.80", "--from=shopify", `bad row 2, column "Taxes": "0.80" may be a rate…`},
		{item + ",Discount\nA,a,1,9.00,0.15", "--column=discount=Discount", "A 1×a@900 1×discount@-15 EUR"},

		// Amounts.
		{"order_number,sku,quantity,line_total\nA,a,3,10.00\nA,b,3,-0.05", "", "A 2×a@333 1×a@334 1×b@-1 2×b@-2 EUR"},
		{"order_number,sku,quantity,line_total\nA,a,0,10.00", "", `bad row 2, column "quantity": quantity must be positive…`},
		{item + ",line_total\nA,a,2,1.00,2.00\nB,a,2,1.00,2.01", "", `A 2×a@100 EUR; bad row 3, column "line_total": "2.01" is not the price times…`},
		{item + ",shipping,tax,discount\nA,a,1,9.00,2.00,0.00,-1.00\nA,b,1,1.00,,0.00,", "--column=discount=discount", "A 1×a@900 1×b@100 1×shipping@200 1×discount@-100 EUR"},
		{item + ",tax\nA,a,1,9.00,0.90\nA,b,1,1.00,0.10", "--column=tax=tax", "A 1×a@900 1×b@100 1×tax@90 1×tax@10 EUR"},
		{item + ",shipping\nA,a,1,9.00,2.00\nA,b,1,1.00,2.00", "", `bad row 3, column "shipping": "2.00" is repeated…`},
		{item + ",shipping,total\nA,a,1,9.00,2.00,12.00\nA,b,1,1.00,2.00,12", "", "A 1×a@900 1×b@100 1×shipping@200 EUR"},
		{item + ",shipping,tax,total\nA,a,1,5.00,2.00,0.40,12.80\nA,b,1,5.00,2.00,0.40,12.80", "", "A 1×a@500 1×b@500 1×shipping@200 1×tax@40 1×tax@40 EUR"},
		{item + ",shipping,total\nA,a,1,5.00,2.00,13.00\nA,b,1,5.00,2.00,", "", `bad row 2, column "total": "13.00" disagrees with the items, which add up to 12.00…`},
		{
			item + ",t,u,d,e\nA,a,1,9.00,0.90,0.10,1.00,-2.00", "--column=tax=t|--column=tax=u|--column=discount=d|--column=discount=e",
			"A 1×a@900 1×discount@-100 1×discount@-200 1×tax@90 1×tax@10 EUR",
		},
		{item + ",t,u,total\nA,a,1,9.00,0.90,0.10,9.00", "--column=tax=t|--column=tax=u", "A 1×a@900 EUR"},
		{item + ",total\nA,,2,28.00,28.00\nA,a,1,13.00,\nA,b,1,15.00,", "", "A 1×a@1300 1×b@1500 EUR"},
		{item + ",total\nA,,1,0.00,13.00\nA,a,1,13.00,", "", `bad row 2, column "sku": is empty; fill it in, or add --column fallback_sku=HEADER…`},
		{item + "\nA,,1,13.00\nA,a,1,13.00", "", `bad row 2, column "sku": is empty…`},
		{
			"Name,Lineitem name,Lineitem quantity,Lineitem price,Outstanding Balance\nA,a,1,9.00,-0.03\nB,a,1,9.00,9.00\nC,a,2,9.00,9.00", "--from=shopify",
			`A 1×a@900 EUR; B 1×a@900 EUR; bad row 4, column "Outstanding Balance": "9.00" is a part of the total…`,
		},
		{item + ",outstanding\nA,a,2,9.00,-9.00", "", `bad row 2, column "outstanding": "-9.00" is a part of the total…`},
		{item + ",total\nA,a,1,9.00,10.00\nA,b,1,1.00,11.00", "", `bad row 3, column "total": "11.00" disagrees with "10.00"…`},
		{item + ",shipping\nA,a,1,9.00,\n,,,,2.00", "", `refused: row 3, column "order_number": is empty…`},

		// A column settles its doubtful cells, if its others agree.
		{item + "\nA,a,1,1.299\nB,a,1,\"4,50\"", "", "A 1×a@129900 EUR; B 1×a@450 EUR"},
		{item + "\nA,a,1,4.50\nB,a,1,\"4,50\"\nC,a,1,1.00\nD,a,1,\"1,299\"", "", `A 1×a@450 EUR; B 1×a@450 EUR; C 1×a@100 EUR; bad row 5, column "price": "1,299" is ambiguous…`},
		{item + "\nA,a,1,4.50\nB,a,1,1.000", "", `A 1×a@450 EUR; bad row 3, column "price": "1.000" is ambiguous…`},
		{item + ",currency\nA,a,1,\"4,50\",EUR\nB,a,1,1.299,KWD", "", `A 1×a@450 EUR; bad row 3, column "price": "1.299" is ambiguous…`},
		{"order_number;sku;quantity;price;currency\nA;a;1;4.50;USD\nB;a;1;1.299;KWD\nC;a;1;1,299;KWD", "", `A 1×a@450 USD; B 1×a@1299 KWD; bad row 4, column "price": "1,299" is ambiguous…`},
		{item + ",currency\nA,a,1,\"kr.1,299\",DKK", "", `bad row 2, column "price": "kr.1,299" is ambiguous…`},
		{item + "\nA,a,2.0,1\nB,a,\"1,000\",1", "", "A 2×a@100 EUR; B 1000×a@100 EUR"},
		{"order_number,currency,start_time\nA,EUR,04.03.2030\nB,EUR,25.03.2030", "", "A EUR2030-03-04; B EUR2030-03-25"},
		{"order_number,currency,start_time\nA,EUR,4/3/2030\nB,EUR,3/25/2030", "", "A EUR2030-04-03; B EUR2030-03-25"},
		{"order_number,start_time\nA,4/3/2030\nB,3/25/2030\nC,25/3/2030", "", `bad row 2, column "start_time": "4/3/2030" is ambiguous…`},

		// A comma that splits an amount, and a whole amount that merely stands before a number.
		{item + ",note\nA,a,1,5.00,\nB,a,1,1,299.00", "", `A 1×a@500 EUR; bad row 3, column "price": "1" lacks…`},
		{item + ",note\nA,a,1,5.00,\nB,a,1,NaN,99", "", `A 1×a@500 EUR; bad row 3, column "price": "NaN" is not a price…`},
		{"order_number,sku,price,quantity,note\nA,a,5.00,1,\nB,a,19,99,1", "", `A 1×a@500 EUR; bad row 3, column "price": "19" lacks…`},
		{"order_number,sku,price,quantity\nA,a,4.5,1\nB,a,19,12\nC,a,3,1", "", "A 1×a@450 EUR; B 12×a@1900 EUR; C 1×a@300 EUR"},
		{item + ",note\nA,a,1,5,\nB,a,1,19,99", "", "A 1×a@500 EUR; B 1×a@1900 EUR"},
		{"order_number;sku;quantity;price;note\nA;a;1;5,00;\nB;a;1;19;99", "", "A 1×a@500 EUR; B 1×a@1900 EUR"},

		// Rows.
		{"note,order_number,currency\nx,A,EUR\nA,EUR", "--column=price=", "bad row 3: has fewer cells than the header has names, so it may be cut off; delete it if it is a footer (order A…"},
		{"order_number,account\nA,a\nGrand total:,1 order", "", "A EUR; bad row 3: is a total…"},
		{item + ",account\nA,a,1,1,\nSumme,,,,1 Bestellung", "", "A 1×a@100 EUR; bad row 3: is a total or has no item…"},
		{item + "\nA,a,1,1\nA,a,1,1\n" + item + "\nB,b,1,1\n" + item + "\nA,a,1,1.00\nA,a,1,1", "", "A 1×a@100 1×a@100 EUR; B 1×b@100 EUR"},
		{item + "\nA,a,1,1\n" + item + "\nA,b,1,1", "", "bad row 4: the order is also in row 2…"},
		{item + strings.Repeat("\nA,a,1,1", mostRows+1), "", `bad row 10002, column "order_number": is the same in more than…`},

		// Quotes.
		{"order_number\tsku\tquantity\tprice\nA\t\"Big\" mug\t1\t1\nB\t24\"\t1\t1", "", `A 1×"Big" mug@100 EUR; B 1×24"@100 EUR`},
		{item + "\n\"A\",a,1,\"1\" x\n", "", "refused: row 2: a cell begins with a quote…"},
		{item + ",note\nA,24\",1,1,\"two\nlines\"\nB,\"5\" nail\",1,1,", "", `A 1×24"@100 EUR; B 1×5" nail@100 EUR`},
		{item + ",note\nA,24\",1,1,\"open\nB,a,1,1,\"x\"\n", "", "refused: row 2: a cell begins with a quote…"},
		{item + "\nA,a,1,\"12", "", "refused: row 2: a cell begins with a quote…"},

		{"order_number,sku,quantity,St\xfcckpreis\nA,a,1,1", "--column=price=Stückpreis", `refused: there is no column "Stückpreis" among ["order_number" "sku" "quantity" "St\xfcckpreis"]. The file is not UTF-8…`},
		{"order_number,payload.a,payload.a.b\nA,x,y", "", `bad row 2, column "payload.a.b"…`},
		{"order_number,priority\nA,urgent", "", `bad row 2, column "priority": "urgent" must be low, normal or high…`},
	} {
		check(t, "orders.csv", test.file, "--account=a|--currency=EUR|"+test.flags, test.want)
	}
}

func TestEachUndecidedColumnGetsAFlagThatSuitsIt(t *testing.T) {
	flags := map[string]string{
		"ORDERSTATUS": "--only '", "Cancelled at": "--only '", "Discount %": "--only '", "Percent discount": "--only '", "Discount Code": "--only '",
		"Item discount": "--column 'discount=", "Grand Total": "--column 'total=", "Line-item total": "--column 'line_total=",
		"Starts": "--column 'start_time=", "Expiry": "--column 'expire_time=",
	}
	file := "order_number,note," + strings.Join(slices.Collect(maps.Keys(flags)), ",") + "\nA,x" + strings.Repeat(",1", len(flags))
	got := told(readWith(t, "orders.csv", file, "--account=a", "--column=price="))
	for header, flag := range flags {
		if !strings.Contains(got, "Add "+flag+header) || strings.Count(got, "Add ") != len(flags) {
			t.Errorf("%s: got %s", header, got)
		}
	}
}

func TestOnlyAChargeTakesASecondColumn(t *testing.T) {
	for second, taken := range map[string]bool{"tax=b": true, "tax=A": false, "price=b": false} {
		if err := (&columns{tax: "a", price: "a"}).UnmarshalText([]byte(second)); (err == nil) != taken {
			t.Errorf("%s: got %v", second, err)
		}
	}
}

func TestAFileIsReadInItsFormatOrGetsOneError(t *testing.T) {
	const order = `{"orderNumber":"A","account":"a","currency":"EUR"}`
	for _, test := range []struct{ name, file, flags, want string }{
		{"orders.TXT", "\n " + order, "", "A EUR"},
		{"orders.xlsx", "PK\x03\x04\n{\n", "--from=shopify", "refused: this is a workbook…"},
		{"orders.csv", "PK\x03\x04\n{\n", "", "refused: this is a workbook…"},
		{"orders.xls", "\xd0\xcf\x11\xe0\n{\n", "", "refused: this is a workbook…"},
		{"-", "\xd0\xcf\x11\xe0\n{\n", "--encoding=windows-1252", "refused: this is a workbook…"},
		{"report.xls", "order_number\taccount\tcurrency\nA\ta\tEUR\n", "--csv", "A EUR"},
		{"orders.xml", strings.Repeat("<row/>\n", 1000) + order, "", "refused: the input is not JSON…"},
		{"-", "order_number,account\nA,a\n", "", "refused: the input is not JSON. If it is CSV, add --csv…"},
		{"-", order, "--only=status=open", "refused: --from, --column, --only and --ignore are for CSV…"},
		{"-", "Exported today\n" + order, "", "bad line 1: not a whole JSON object; put each order on a line of its own, with no comma after it; A EUR"},
		{"-", strings.Replace(order, `"A"`, "\"K\xf6ln\"", 1), "--encoding=latin1", "Köln EUR"},
		{"-", strings.Replace(order, `"A"`, "\"K\xf6ln\"", 1), "--encoding=utf-8", "bad line 1: not UTF-8…"},
		{"-", "", "", ""},
	} {
		check(t, test.name, test.file, test.flags, test.want)
	}
}

func TestPriorityIsLowUnlessToldOtherwise(t *testing.T) {
	const low, normal, high = ordersv1.Priority_PRIORITY_LOW, ordersv1.Priority_PRIORITY_UNSPECIFIED, ordersv1.Priority_PRIORITY_HIGH
	for name, file := range map[string]string{
		"a.csv":  "order_id,priority\n1,\n2,Normal\n3,high\n4,PRIORITY_LOW",
		"a.json": `[{"orderId":1,"priority":null}, {"orderId":2,"priority":"PRIORITY_UNSPECIFIED"}, {"orderId":3,"priority":"high"}, {"orderId":4,"priority":1}]`,
	} {
		for flag, unnamed := range map[string]ordersv1.Priority{"--currency=": low, "--priority=normal": normal, "--priority=HIGH": high} {
			var want []*ordersv1.OrderRequest
			for i, priority := range []ordersv1.Priority{unnamed, normal, high, low} {
				want = append(want, &ordersv1.OrderRequest{OrderId: int64(i + 1), Account: "a", Priority: priority})
			}
			if got, err := readWith(t, name, file, "--account=a", flag); err != nil || !holds(got, want) {
				t.Errorf("%s %s: got %v, %v", name, flag, got, err)
			}
		}
	}
}
