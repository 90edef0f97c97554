// Package origin tells whether a web page on another site has made a browser
// send a request. Without tokens, nothing else keeps such a page out.
package origin

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// IsLoopback reports whether a request names this machine as localhost or by a
// loopback address. Any site can point a name of its own at 127.0.0.1, and its
// pages then pass for the server's own.
func IsLoopback(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback()
	}
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

var protection = http.NewCrossOriginProtection()

// IsForeign reports whether another site's page is posting to this server, or
// fetching or framing one of its pages. Following a link, as from an alert, is
// none of those.
func IsForeign(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	embedded := (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
	return embedded || protection.Check(r) != nil
}

// IsOwn reports whether no other site had any part in a request, not even by a link.
func IsOwn(r *http.Request) bool {
	asPost := *r
	asPost.Method = http.MethodPost // The check lets every GET pass.
	return protection.Check(&asPost) == nil
}
