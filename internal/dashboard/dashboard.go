// Package dashboard is the operator's live page. It serves only static files, so it needs no token:
// the page gets its data from the AdminService beside it.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var files embed.FS

// policy lets the page load and call only its own origin. Trusted Types make the browser refuse any
// attempt to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at /. Its links are relative, so a proxy may put it under a prefix.
func Handler() http.Handler {
	page, _ := fs.Sub(files, "page") // it fails only for a malformed name
	server := http.FileServerFS(page)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		// After an upgrade, old and new modules must not be mixed.
		w.Header().Set("Cache-Control", "no-cache")
		server.ServeHTTP(w, r)
	})
}
