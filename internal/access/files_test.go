package access

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nkeys"
)

func newFolder(t *testing.T) (at func(string) string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new")
	must(t, Init(dir, Server{}))
	at = func(name string) string { return filepath.Join(dir, name) }
	_, err := IssueAgent(at(SigningKeyFile), "eu.lobby 1", 0, at("a.creds"))
	must(t, err)
	return at
}

// contents also checks that nothing is open to other users.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		must(t, err)
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		if !info.IsDir() {
			data, err := os.ReadFile(path)
			must(t, err)
			files[path] = string(data)
		}
		return nil
	}))
	return files
}

func TestMistakesAreNamedAndChangeNothing(t *testing.T) {
	at, other := newFolder(t), newFolder(t)
	issue := func(key, id string, lifetime time.Duration, out string) error {
		_, err := IssueAgent(at(key), id, lifetime, at(out))
		return err
	}
	routes := func(routes ...string) error { return Init(at("x"), Server{Routes: routes}) }
	seed, err := newKey(nkeys.PrefixByteUser).Seed()
	must(t, err)
	must(t, AddSigningKey(at(""), at("second.key")))

	before := contents(t, at(""))
	for _, c := range []struct {
		want string
		err  error
	}{
		{"never overwritten", Init(at(""), Server{})},
		{"never overwritten", issue(SigningKeyFile, "b", 0, "a.creds")},
		{"never overwritten", IssueCoordinator(at(""), at(CoordinatorFile))},
		{"never overwritten", AddSigningKey(at(""), at(SigningKeyFile))},
		{"must not be empty", issue(SigningKeyFile, "", 0, "b.creds")},
		{"at least 1s", issue(SigningKeyFile, "b", -time.Hour, "b.creds")},
		{"wrong kind of file", issue(AuthorityFile, "b", 0, "b.creds")},
		{"wrong kind of file", issue(CoordinatorFile, "b", 0, "b.creds")},
		{"does not belong", Revoke(at(""), other("a.creds"))},
		{"does not belong", Revoke(at(""), at(SystemFile))},
		{"not a signing key of", Revoke(at(""), other(SigningKeyFile))},
		{"give a public key", Revoke(at(""), string(seed))},
		{"at least 3 nodes", routes("a:1", "b:1")},
		{"same port", routes("a:1", "b:1", "c:2")},
		{"must look like", routes("a:1", "b:1", "c")},
		{"must look like", routes("a:1", "b:1", "x@c:1")},
		{"go together", Init(at("x"), Server{CertFile: "cert"})},
		{"needs a CA file", Init(at("x"), Server{CertFile: "cert", KeyFile: "key", VerifyClients: true})},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) || strings.Contains(c.err.Error(), string(seed)) {
			t.Errorf("want %q, got %v", c.want, c.err)
		}
	}
	if !maps.Equal(before, contents(t, at(""))) {
		t.Error("a refused command changed the folder")
	}
}

func TestAgentTakesItsIDFromItsCredentials(t *testing.T) {
	at := newFolder(t)
	must(t, createUnconfined(at("foreign.creds"), "made by nsc", newKey(nkeys.PrefixByteAccount)))
	for _, c := range []struct{ creds, id, want, failure string }{
		{creds: at("a.creds"), want: "eu.lobby 1"},
		{creds: at("a.creds"), id: "eu.lobby 1", want: "eu.lobby 1"},
		{creds: at("a.creds"), id: "b", failure: `is for the server "eu.lobby 1"`},
		{creds: at(CoordinatorFile), id: "b", failure: "not for an agent"},
		{creds: at(SigningKeyFile), failure: "not a NATS credentials file"},
		{creds: at("foreign.creds"), id: "b", want: "b"},
		{id: "b", want: "b"},
	} {
		id, err := AgentID(c.creds, c.id)
		if id != c.want || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%+v: got %q, %v", c, id, err)
		}
	}
}
