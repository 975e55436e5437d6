// Package httpapi is the HTTP plumbing that Muster's Connect services share.
package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/wire"
)

var errorWriter = connect.NewErrorWriter()

// refuse answers in the protocol of the request.
func refuse(w http.ResponseWriter, r *http.Request, code connect.Code, err error) {
	_ = errorWriter.Write(w, r, connect.NewError(code, err)) // It fails only when the client has gone.
}

// Guard admits only requests that carry token as a bearer credential. With no token, it admits only
// requests addressed to a loopback host, so that a web page cannot reach the listener by DNS rebinding.
func Guard(next http.Handler, token string) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case token == "" && !wire.Loopback((&url.URL{Host: r.Host}).Hostname()):
			refuse(w, r, connect.CodePermissionDenied,
				fmt.Errorf("host %q is not loopback; a listener without a token serves only localhost", r.Host))
		case token != "" && !bears(r, want):
			w.Header().Set("WWW-Authenticate", "Bearer")
			refuse(w, r, connect.CodeUnauthenticated, errors.New("send the API token as Authorization: Bearer TOKEN"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// bears compares digests, so that the time taken tells nothing of the token's length either.
func bears(r *http.Request, want [sha256.Size]byte) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
