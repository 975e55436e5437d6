package remote_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mustermm/muster/coordinator/fleet/remote"
)

func TestOnlyFilesInsideTheSecretsFolderAreRead(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "secrets")
	if err := errors.Join(
		os.MkdirAll(filepath.Join(dir, "..data"), 0o700),
		os.WriteFile(filepath.Join(dir, "..data", "key"), []byte("inside\n"), 0o600),
		os.WriteFile(filepath.Join(top, "outside"), []byte("outside"), 0o600),
		os.Symlink("..data/key", filepath.Join(dir, "key")), // as Kubernetes mounts a secret
		os.Symlink("../outside", filepath.Join(dir, "escape")),
	); err != nil {
		t.Fatal(err)
	}
	if got, err := remote.Secrets(dir).Read("key"); string(got) != "inside" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, name := range []string{"escape", "../outside", filepath.Join(top, "outside"), "missing"} {
		if err := (remote.Spec{Webhook: &remote.WebhookSpec{SecretFile: name}}).CheckFiles(remote.Secrets(dir)); err == nil {
			t.Errorf("read %s", name)
		}
	}
	t.Chdir(dir)
	if _, err := remote.Secrets("").Read("key"); err == nil {
		t.Error("read a file with no folder given")
	}
}

func TestABadReplyIsAnErrorThatSaysWhy(t *testing.T) {
	mux := http.NewServeMux()
	reply := func(path string, status int, body string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/base/good")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})
	}
	reply("/base/good", http.StatusOK, `{}`)
	reply("/base/moved", http.StatusTemporaryRedirect, "")
	reply("/base/huge", http.StatusOK, strings.Repeat(" ", 1<<20)+"{}")
	reply("/base/page", http.StatusOK, "<html>")
	reply("/base/denied", http.StatusForbidden, `{"message":"no\nright"}`)
	server := httptest.NewServer(mux)
	defer server.Close()
	client := remote.NewClient(map[string]remote.Endpoint{"eu": {URL: server.URL + "/base/"}}, "")
	defer client.Close()

	for path, want := range map[string]string{
		"/good": "", "/moved": "status 307", "/huge": "longer than", "/page": "not the JSON", "/denied": `status 403 "no\nright"`,
	} {
		err := client.Post(t.Context(), "eu", path, nil, nil, &struct{}{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
