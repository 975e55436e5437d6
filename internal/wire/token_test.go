package wire_test

import (
	"regexp"
	"testing"

	"github.com/mustermm/muster/internal/wire"
)

func FuzzToken(f *testing.F) {
	for _, text := range []string{"ana", "steam:765", "a.b", "*", ">", "Zoë", "a b\r\n", "=", "=2e", "=2E", "=61", "=2", "a==2e"} {
		f.Add(text)
	}
	safe := regexp.MustCompile(`^[-_=a-zA-Z0-9]*$`)
	f.Fuzz(func(t *testing.T, text string) {
		token := wire.Token(text)
		if back, ok := wire.ParseToken(token); !ok || back != text || !safe.MatchString(token) {
			t.Errorf("%q became %q and came back as %q, %v", text, token, back, ok)
		}
		if id, ok := wire.ParseToken(text); ok && wire.Token(id) != text {
			t.Errorf("%q is a second spelling of %q", text, id)
		}
	})
}
