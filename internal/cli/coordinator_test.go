package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAllocatorsFindTheirKeysInTheSecretsFolder(t *testing.T) {
	t.Parallel()
	webhook := httptest.NewServer(http.NotFoundHandler())
	defer webhook.Close()
	secrets, config := t.TempDir(), filepath.Join(t.TempDir(), "muster.yaml")
	for path, text := range map[string]string{
		filepath.Join(secrets, "hook.key"): strings.Repeat("k", 32),
		config: `
modes: {duel: {teams: {count: 2, size: 1}}}
allocators: {own: {webhook: {secret_file: hook.key}, regions: {default: {url: "` + webhook.URL + `"}}}}`,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, args := range [][]string{
		devArgs(t.TempDir(), "--config", config),
		{"coordinator", "--data", t.TempDir(), "--listen", anyPort, "--nats-listen", anyPort, "--config", config},
	} {
		refused(t, append(args, "--log-level=error"), "hook.key", "secrets folder")
		launch(t, append(args, "--secrets-dir", secrets)...).awaitReady(t).stop(t)
	}
}
