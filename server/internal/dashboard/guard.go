package dashboard

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/orderd/orderd/server/internal/origin"
)

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

	maxForm = 16 << 10
)

// guard keeps other sites from using an operator's browser against the dashboard.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	next = http.MaxBytesHandler(next, maxForm)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")

		switch {
		case d.config.Tokens == nil && !origin.IsLoopback(r):
			http.Error(w, "Without tokens the dashboard answers only to localhost and loopback addresses. "+
				"Set --admin-token to reach it by another name.", http.StatusForbidden)
		case origin.IsForeign(r):
			http.Error(w, "The dashboard refuses requests made by another site.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// localPath returns target if it stays on this site, and else the overview.
func localPath(target string) string {
	// Parse refuses the control characters that browsers skip, but not the
	// backslash that they read as a slash.
	_, err := url.Parse(target)
	if err != nil || !strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") || strings.Contains(target, `\`) {
		return "/"
	}
	return target
}
