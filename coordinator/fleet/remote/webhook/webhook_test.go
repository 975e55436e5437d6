package webhook_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/fleet/remote/remotetest"
	"github.com/mustermm/muster/coordinator/fleet/remote/webhook"
)

func TestOnlyAFreshAndUnchangedRequestVerifies(t *testing.T) {
	// The example in docs/servers.md, signed by openssl.
	const (
		secret    = "0123456789abcdef0123456789abcdef"
		body      = `{"action":"allocate","matchId":"M","role":"arena","region":"eu","mode":"duel"}`
		signature = "v1=5b35dfa4fba285ded440997f4c7c394f8010c6c5bd636df2c4ef1aa53b8f6a6e"
	)
	for _, c := range []struct {
		name, secret, timestamp, body string
		age                           time.Duration
	}{
		{"good", secret, "1800000000", body, 5 * time.Minute},
		{"old", secret, "1800000000", body, 6 * time.Minute},
		{"early", secret, "1800000000", body, -6 * time.Minute},
		{"redated", secret, "1800000001", body, 0},
		{"changed", secret, "1800000000", strings.Replace(body, "allocate", "release", 1), 0},
		{"other secret", secret + "x", "1800000000", body, 0},
	} {
		header := http.Header{"Muster-Timestamp": {c.timestamp}, "Muster-Signature": {signature}}
		if err := webhook.Verify([]byte(c.secret), header, []byte(c.body), time.Unix(1800000000, 0).Add(c.age)); (err == nil) != (c.name == "good") {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func TestTheSecretIsReadForEachRequestAndMustBeLong(t *testing.T) {
	dir := t.TempDir()
	host := remotetest.New(t, remotetest.Webhook, dir)
	host.Add("hall", nil)
	provider := webhook.New(*host.Spec.Webhook, remote.NewClient(host.Spec.Regions, remote.Secrets(dir)), remote.Secrets(dir))
	req := remote.Request{Match: "M", Need: fleet.Need{Region: "default"}}
	if got, err := provider.Allocate(t.Context(), req); got != "hall" {
		t.Fatalf("got %q, %v", got, err)
	}
	for secret, want := range map[string]string{strings.Repeat("x", 32): "status 401", "short": "at least 32 bytes"} {
		if err := os.WriteFile(filepath.Join(dir, host.Spec.Webhook.SecretFile), []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := provider.Allocate(t.Context(), req); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
