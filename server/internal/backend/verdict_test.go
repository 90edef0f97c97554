package backend

import (
	"net/http"
	"strings"
	"testing"
)

func TestWhatAnAnswerMeans(t *testing.T) {
	var (
		order        = rules{purpose: orders}
		callsBack    = rules{purpose: orders, callbacks: true}
		lookup       = rules{purpose: lookups, callbacks: true}
		notification = rules{purpose: notifications, callbacks: true}

		confirmed  = http.Header{"Orderd-Verdict": {"confirmed"}}
		rejected   = http.Header{"Orderd-Verdict": {"rejected"}}
		challenged = http.Header{"X-Amzn-Waf-Action": {"challenge"}}
	)
	const page, text = true, false
	for name, test := range map[string]struct {
		rules           rules
		status          int
		header          http.Header
		page            bool
		strict, lenient verdict
		advice          string // part of the doubt under strict replies; if it is empty, so is the doubt
	}{
		"a challenge":                 {callsBack, 202, challenged, text, retry, retry, "firewall"},
		"a challenge over a verdict":  {order, 200, http.Header{"X-Amzn-Waf-Action": {""}, "Orderd-Verdict": {"confirmed"}}, text, retry, retry, "firewall"},
		"a declared 402":              {order, 402, rejected, text, reject, reject, ""},
		"a declared 422 with a page":  {order, 422, rejected, page, reject, reject, ""},
		"a verdict in capitals":       {order, 422, http.Header{"Orderd-Verdict": {"Rejected"}}, text, reject, reject, ""},
		"a declared page":             {order, 200, confirmed, page, confirm, confirm, ""},
		"a declared 202":              {order, 202, confirmed, text, confirm, confirm, ""},
		"a declared 202 is no wait":   {callsBack, 202, confirmed, text, confirm, confirm, ""},
		"a page with 200":             {order, 200, nil, page, retry, confirm, "Orderd-Verdict: confirmed"},
		"a page with 201":             {order, 201, nil, page, retry, retry, "Orderd-Verdict: confirmed"},
		"a page with 202":             {callsBack, 202, nil, page, retry, retry, "leave out the body"},
		"a page with 402":             {order, 402, nil, page, retry, retry, "Orderd-Verdict: rejected"},
		"a page with 502":             {order, 502, nil, page, retry, retry, ""},
		"a bare 402":                  {order, 402, nil, text, retry, reject, "Orderd-Verdict: rejected"},
		"a bare 422":                  {order, 422, nil, text, retry, reject, "Orderd-Verdict: rejected"},
		"a 422 that says confirmed":   {order, 422, confirmed, text, retry, reject, "Orderd-Verdict: rejected"},
		"a 202 that is waited on":     {callsBack, 202, nil, text, awaitCallback, awaitCallback, ""},
		"a 202 that nobody waits on":  {order, 202, nil, text, retry, confirm, "--callback-timeout"},
		"a 200":                       {callsBack, 200, nil, text, confirm, confirm, ""},
		"a 204":                       {order, 204, nil, text, confirm, confirm, ""},
		"a 200 that says rejected":    {order, 200, rejected, text, retry, retry, "402 or 422"},
		"a misspelt verdict":          {order, 200, http.Header{"Orderd-Verdict": {"reject"}}, text, retry, retry, "402 or 422"},
		"a 400 that says rejected":    {order, 400, rejected, text, retry, retry, ""},
		"a 500 that says confirmed":   {order, 500, confirmed, text, retry, retry, ""},
		"a lookup's 202":              {lookup, 202, nil, text, confirm, confirm, ""},
		"a lookup's page":             {lookup, 200, nil, page, retry, confirm, "Orderd-Verdict: confirmed"},
		"a lookup's bare 422":         {lookup, 422, nil, text, retry, reject, "Orderd-Verdict: rejected"},
		"a lookup's declared 422":     {lookup, 422, rejected, text, reject, reject, ""},
		"a notification's 202":        {notification, 202, nil, text, confirm, confirm, ""},
		"a notification's challenge":  {notification, 202, challenged, text, retry, retry, "firewall"},
		"a notification's page":       {notification, 200, nil, page, retry, retry, "Orderd-Verdict: confirmed"},
		"a notification's own page":   {notification, 200, confirmed, page, confirm, confirm, ""},
		"a notification's 422":        {notification, 422, nil, text, retry, retry, ""},
		"a notification is not final": {notification, 422, rejected, text, retry, retry, ""},
	} {
		if got, _ := test.rules.judge(test.status, test.header, test.page); got != test.lenient {
			t.Errorf("%s: verdict %d without strict replies, want %d", name, got, test.lenient)
		}
		test.rules.strict = true
		got, doubt := test.rules.judge(test.status, test.header, test.page)
		if got != test.strict || !strings.Contains(doubt, test.advice) || (doubt == "") != (test.advice == "") {
			t.Errorf("%s: verdict %d and %q, want %d and %q", name, got, doubt, test.strict, test.advice)
		}
	}
}
