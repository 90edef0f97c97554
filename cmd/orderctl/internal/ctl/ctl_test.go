package ctl

import (
	"net"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

func TestMistakesAreRefusedBeforeConnecting(t *testing.T) {
	blank := filepath.Join(t.TempDir(), "blank")
	if err := os.WriteFile(blank, []byte("# nothing\n\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	latin1 := filepath.Join(t.TempDir(), "latin1.json")
	if err := os.WriteFile(latin1, []byte("{\"to\":\"K\xf6ln\"}"), 0o600); err != nil {
		t.Fatal(err)
	}
	// Should a mistake get through, it must not reach a developer's own server.
	nobody, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer nobody.Close()
	t.Setenv("ORDERCTL_SERVER", nobody.Addr().String())
	for want, args := range map[string][]string{
		"empty or zero":                   {"get", "000"},
		"give a JSON object":              {"order", "1", "--account=a", "--payload=[1]"},
		"bad JSON":                        {"order", "1", "--account=a", "--payload={a:1}"},
		"duplicate map key":               {"order", "1", "--account=a", `--payload={"a":1,"a":2}`},
		"put it in quotes":                {"order", "1", "--account=a", `--payload={"a":9007199254740993}`},
		"save it as UTF-8":                {"order", "1", "--account=a", "--payload=@" + latin1},
		"--payload is given twice":        {"amend", "1", "--payload={}", "--payload={}"},
		`"" is not a duration`:            {"order", "1", "--account=a", "--start-time="},
		`"-1h" is not a duration`:         {"order", "1", "--account=a", "--expire-time=-1h"},
		"say what to change":              {"amend", "1", "--force"},
		`"account" is not items`:          {"amend", "1", "--clear=account"},
		"flags of their own":              {"amend", "1", "--set=currency=EUR"},
		`"payload.a" is not payload.KEY=`: {"amend", "1", "--set=payload.a"},
		"payload.a is given twice":        {"amend", "1", "--set=payload.a=1", "--set=payload.a:=2"},
		`"a", which is not an object`:     {"amend", "1", "--set=payload.a=1", "--set=payload.a.b=2"},
		`"Bonn" is not JSON`:              {"amend", "1", "--set=payload.city:=Bonn"},
		"metadata holds only text":        {"amend", "1", "--set=metadata.gift:=true"},
		"9007199254740995":                {"amend", "1", "--set=payload.id:=9007199254740995"},
		"--work-id is empty":              {"complete", "1", "--receipt=a", "--work-id="},
		"--receipt=TEXT or --reject":      {"complete", "1"},
		"can't be used together":          {"complete", "1", "--receipt=a", "--reject=b"},
		"--cursor-file is empty":          {"events", "--cursor-file="},
		"say which notifications":         {"notifications", "cancel"},
		"or else --all":                   {"notifications", "cancel", "--all", "--order=1"},
		"--account":                       {"order", "1"},
		"SKU:QUANTITY:PRICE":              {"order", "1", "--account=a", "--item=book"},
		"1299 for 12.99":                  {"order", "1", "--account=a", "--item=book:1:12.99"},
		"its own --item":                  {"order", "1", "--account=a", "--item=book:1:5,pen:2:3"},
		`"k" is given twice`:              {"order", "1", "--account=a", "--metadata=k=1", "--metadata=k=2"},
		"not KEY=VALUE":                   {"order", "1", "--account=a", "--metadata=k"},
		"--status is given twice":         {"list", "--status=failed", "--status=rejected"},
		"--failed, --waiting":             {"retry"},
		"--account is empty":              {"export", "--account="},
		"--key is empty":                  {"ticket", "list", "--key", ""},
		"such as 90m":                     {"retry", "--failed", "--since=01/02/2026"},
		`"confirmed"`:                     {"list", "--status=done"},
		"is not metadata.KEY":             {"export", "--csv", "--column=gift"},
		"is not HEADER=VALUE":             {"import", "-", "--only=open"},
		`"A" is given twice`:              {"import", "-", "--only=a=1", "--only=A=2"},
		"not a known encoding":            {"import", "-", "--encoding=ansi"},
		"not one of [shopify]":            {"import", "-", "--from=etsy"},
		"is not FIELD=HEADER":             {"import", "-", "--csv", "--column=colour=Item"},
		"sku is given twice":              {"import", "-", "--csv", "--column=sku=a", "--column=SKU=b"},
		"--until must be after":           {"export", "--since=today", "--until=today"},
		"--finished-until must be":        {"list", "--finished-since=1d", "--finished-until=2d"},
		"--until is given twice":          {"list", "--until=1d", "--until=2d"},
		`"-1d" is not a duration`:         {"list", "--since=-1d"},
		`"1d-1h" is not a duration`:       {"list", "--since=1d-1h"},
		"or -, not both":                  {"cancel", "1", "-"},
		"--customer is empty":             {"erase", "--account=a", "--customer="},
		"--backend is empty":              {"pool", "pause", "--backend="},
		"--backend is for orders":         {"limit", "--backend=a", "--lookups"},
		"is not for a backend":            {"limit", "--backend=a", "--unfinished=1"},
		"--backend can't be":              {"limit", "--account=a", "--backend=b"},
		`"low","normal","high"`:           {"order", "1", "--account=a", "--priority=urgent"},
		"either their ids":                {"erase"},
		"or else --account":               {"erase", "1", "--account=a"},
		"--ticket is empty":               {"audit", "--ticket="},
		"or --ticket, not both":           {"audit", "1", "--ticket=t"},
		"--reject needs a reason":         {"complete", "1", "--reject="},
		"from 1 to 1000":                  {"import", "-", "--concurrency=0"},
		`"20/x" is not a rate`:            {"limit", "--rate=20/x"},
		`"20" is not a rate`:              {"limit", "--rate=20"},
		`"-1/s" is not a rate`:            {"limit", "--rate=-1/s"},
		`"NaN/s" is not a rate`:           {"limit", "--rate=NaN/s"},
		`"inf/h" is not a rate`:           {"limit", "--rate=inf/h"},
		"--rate: 0 is not a limit":        {"limit", "--rate=0/m"},
		"--running: 0 is not":             {"limit", "--running=0"},
		`"-1" is not a whole`:             {"limit", "--running=-1"},
		`"" is not a whole`:               {"limit", "--unfinished="},
		"4294967296 is too large":         {"limit", "--running=4294967296"},
		"--running is given twice":        {"limit", "--running=1", "--running=none"},
		"for all accounts together":       {"limit", "--account=a", "--rate=1/s"},
		"--each-account can't be":         {"limit", "--account=a", "--each-account"},
		"lifts the whole limit":           {"limit", "--lift", "--running=1"},
		"lookups have no account":         {"limit", "--lookups", "--each-account"},
		"--lookups takes neither":         {"pool", "pause", "--lookups", "--account=a"},
		"account is empty":                {"pool", "resume", "--account="},
		"not the URL":                     {"pool", "--server=http://" + nobody.Addr().String()},
		"a host and a port":               {"pool", "--server= "},
		"not UTF-8":                       {"order", "1", "--account=Zo\xeb"},
		"holds no token":                  {"pool", "--token-file", blank},
		"holds no PEM certificate":        {"pool", "--tls-ca", blank},
		"--tls-key":                       {"pool", "--tls-cert", blank},
	} {
		var stdout, stderr strings.Builder
		code := Run(t.Context(), args, nil, &stdout, &stderr)
		if code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%q: exit %d, stdout %q, stderr %q; want exit 2 and %q", args, code, &stdout, &stderr, want)
		}
	}
}

func TestValues(t *testing.T) {
	for text, want := range map[string]item{"book:2": {"book", 2, 0}, "urn:isbn:1:2:-50": {"urn:isbn:1", 2, -50}} {
		var got item
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		today, _ := time.ParseInLocation(time.DateOnly, time.Now().Format(time.DateOnly), time.Local)
		for text, want := range map[string]time.Time{
			"2h":                        time.Now().Add(-2 * time.Hour),
			"1d":                        time.Now().Add(-24 * time.Hour),
			"1d12h":                     time.Now().Add(-36 * time.Hour),
			"today":                     today,
			"Yesterday":                 today.AddDate(0, 0, -1),
			"2026-12-25":                time.Date(2026, 12, 25, 0, 0, 0, 0, time.Local),
			"2026-12-25T10:00:00+01:00": time.Date(2026, 12, 25, 9, 0, 0, 0, time.UTC),
		} {
			var got moment
			if err := got.UnmarshalText([]byte(text)); err != nil || !got.time.Equal(want) {
				t.Errorf("%s: got %v, %v", text, got.time, err)
			}
		}
		var start deadline
		if err := start.UnmarshalText([]byte("2h")); err != nil || time.Until(start.at.AsTime()) != 2*time.Hour {
			t.Errorf("a deadline of 2h: got %v, %v", start.at, err)
		}
	})
}

func TestARateIsShownAsItWasTyped(t *testing.T) {
	for text, perSecond := range map[string]float64{"20/s": 20, "100000/s": 1e5, "90/m": 1.5, "7/m": 7.0 / 60, "500/h": 500.0 / 3600, "0.5/h": 0.5 / 3600} {
		var got rate
		if err := got.UnmarshalText([]byte(text)); err != nil || got.perSecond != perSecond || got.String() != text {
			t.Errorf("%s: got %v a second, shown as %s, %v", text, got.perSecond, got, err)
		}
	}
}

func TestAdviceIsSafeToPaste(t *testing.T) {
	for order, want := range map[orderNumber]string{
		"EU-2026-000123": "EU-2026-000123", "#1001": "'#1001'", "a'$(b)": `'a'\''$(b)'`, "--force": "-- '--force'",
	} {
		if got := commandFor("get", order); got != "orderctl get "+want {
			t.Errorf("%s: got %s", order, got)
		}
	}
}

func TestEveryWaitIsPutIntoWords(t *testing.T) {
	for value, name := range activev1.Wait_name {
		if got := waitingFor(activev1.Wait(value)); (got == "") != (value == 0) || strings.ContainsAny(got, "_(") {
			t.Errorf("%s: got %q", name, got)
		}
	}
	if got, want := waitingFor(99), "something that a newer orderctl can name (99)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMissingBackendOrReceiverIsNamedByItsSetting(t *testing.T) {
	for want, got := range map[string]string{
		"--backend":    explain(fault.New(codes.NotFound, "BACKEND_NOT_FOUND", "no such backend")).advice,
		"--notify-url": strings.Join(notificationRow(&activev1.Ticket{WaitingFor: activev1.Wait_WAIT_BACKEND}), " "),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("want %s in %q", want, got)
		}
	}
}

func TestEscape(t *testing.T) {
	const text = "Zoë 👩‍🍳 \x1b[2J\r\n\x7f\u009b\u202e\u2028\xff"
	if got, want := escape(text, goEscape), `Zoë 👩‍🍳 \x1b[2J\r\n\x7f\u009b\u202e\u2028`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCSVCellsStayText(t *testing.T) {
	for want, cells := range map[string][]string{
		`'=1+1,'+1,'-1,'@a,' =1,'\t=1,'＝1,a=1,"two` + "\n" + `""lines""",\x1b[2J\r=1`: {"=1+1", "+1", "-1", "@a", " =1", "\t=1", "＝1", "a=1", "two\r\n\"lines\"", "\x1b[2J\r=1"},
		// A spreadsheet may split the line on semicolons.
		`x;'=1+1;,a; b,";'""@a","x;` + "\n'=1\"":                            {"x;=1+1;", "a; b", `;"@a`, "x;\n=1"},
		`"=""007""","=""123456789012""","=""12E3""",12345678901,0`:          {"007", "123456789012", "12E3", "12345678901", "0"},
		`"=""10.50""","=""3/4""","=""2024-01""",1001-1,111-2222222-3333333`: {"10.50", "3/4", "2024-01", "1001-1", "111-2222222-3333333"},
	} {
		for i, cell := range cells {
			cells[i] = textCell(cell)
		}
		var out strings.Builder
		if (&console{stdout: &out}).printCSV(cells); out.String() != want+"\n" {
			t.Errorf("got %q, want %q", &out, want)
		}
	}
}

func TestNarratorTellsEachEventOnce(t *testing.T) {
	stalled := &activev1.Attempt{Number: 1, Node: "a", Worker: 1, Outcome: activev1.Outcome_OUTCOME_STALLED, Failure: &activev1.Failure{Message: "silent"}}
	attempts := []*activev1.Attempt{stalled, {Number: 2, Node: "b", Worker: 9}}
	var told strings.Builder
	story := narrator{say: (&console{stdout: &told}).printf}
	for _, ticket := range []*activev1.Ticket{
		{State: activev1.State_STATE_QUEUED},
		{State: activev1.State_STATE_RUNNING, Attempts: attempts},
		{State: activev1.State_STATE_RUNNING, Attempts: attempts},
		{State: activev1.State_STATE_RUNNING, Attempts: attempts, Progress: "charging", CancelRequested: true},
	} {
		story.tell(ticket)
	}
	var got string
	for line := range strings.Lines(told.String()) {
		got += line[len(time.TimeOnly)+2:]
	}
	const want = `queued
attempt 1 stalled on worker 1 of a: silent
attempt 2 running on worker 9 of b
attempt 2 running on worker 9 of b: charging (asked to stop)
`
	if got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func TestHelpNamesEveryRole(t *testing.T) {
	token, _ := reflect.TypeFor[connection]().FieldByName("Token")
	for _, role := range []string{"client", "backend", "viewer", "support", "admin"} {
		if !strings.Contains(token.Tag.Get("help"), role) {
			t.Errorf("the help of --token leaves out the %s role", role)
		}
	}
}

func TestAuditListsAKeyUnderOrder(t *testing.T) {
	for i, cell := range auditRow(&activev1.AuditEntry{Key: "EU-1"}) {
		if (cell == "EU-1") != (auditHeading[i] == "ORDER") {
			t.Errorf("%q is listed under %s", cell, auditHeading[i])
		}
	}
}
