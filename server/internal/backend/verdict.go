package backend

import (
	"net/http"
	"strings"
)

const (
	// verdictHeader is how a backend shows that an answer is its own.
	verdictHeader = "Orderd-Verdict"
	// challengeHeader marks a challenge from AWS WAF, which comes as an empty 202.
	challengeHeader = "X-Amzn-Waf-Action"

	howToConfirm = "if the backend meant it as a success, add the header '" + verdictHeader + ": confirmed'"
	howToReject  = "if the backend meant it as a rejection, add the header '" + verdictHeader + ": rejected'"
	howToDefer   = "if the backend will call back, start orderd with --callback-timeout"
)

// A verdict is what an answer does to the order, lookup or notification that was sent.
type verdict int

const (
	retry verdict = iota
	confirm
	reject
	awaitCallback
)

// A purpose is what a destination is sent.
type purpose int

const (
	orders purpose = iota
	lookups
	notifications
)

// rules say how the answers of one destination are read.
type rules struct {
	purpose purpose
	// strict retries the answers that something in front of the backend may have given.
	strict bool
	// callbacks lets a 202 promise a later answer. Only an order can have one.
	callbacks bool
}

// judge decides what a webhook's answer means; the first case that fits wins.
// If it retries an answer whose status would have settled the matter, doubt
// says why, in words that follow "the webhook answered 200 OK".
func (r rules) judge(status int, header http.Header, page bool) (_ verdict, doubt string) {
	declared := strings.ToLower(header.Get(verdictHeader))
	success := status/100 == 2
	refusal := (status == http.StatusPaymentRequired || status == http.StatusUnprocessableEntity) && r.purpose != notifications
	promise := status == http.StatusAccepted && r.purpose == orders
	switch {
	case header.Values(challengeHeader) != nil:
		return retry, " with a firewall's challenge (x-amzn-waf-action; let orderd's requests through the firewall)"
	case refusal && declared == "rejected":
		return reject, ""
	case success && declared == "confirmed":
		return confirm, ""
	case success && declared != "" && r.purpose != notifications:
		return retry, " with an " + verdictHeader + " other than 'confirmed' (a rejection needs 'rejected' and the status 402 or 422)"
	case page && status == http.StatusOK && !r.strict && r.purpose != notifications:
		return confirm, ""
	case page && promise:
		return retry, " with an HTML page or a PHP error (if the backend will call back, leave out the body; " + howToConfirm + ")"
	case page && success:
		return retry, " with an HTML page or a PHP error (" + howToConfirm + ")"
	case page && refusal:
		return retry, " with an HTML page or a PHP error (" + howToReject + ")"
	case refusal && r.strict:
		return retry, " (" + howToReject + ")"
	case refusal:
		return reject, ""
	case promise && r.callbacks:
		return awaitCallback, ""
	case promise && r.strict:
		return retry, " (" + howToDefer + "; " + howToConfirm + ")"
	case success:
		return confirm, ""
	default:
		return retry, ""
	}
}
