package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnImportedRuleSetChecksAndSimulates(t *testing.T) {
	var imported, output strings.Builder
	if code := Main([]string{"import", "flexmatch", "../flexmatch/testdata/joust.json", "--regions", "eu,us"}, &imported, &output); code != 0 {
		t.Fatal(output.String())
	}
	file := filepath.Join(t.TempDir(), "modes.yaml")
	if err := os.WriteFile(file, []byte(imported.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	Main([]string{"check", file}, &output, &output)
	Main([]string{"simulate", "--config", file, "--duration", "20s"}, &output, &output)
	if got := output.String(); !strings.Contains(got, "Regions: eu, us\n  joust: players 2") || !strings.Contains(got, " matches from ") || strings.Contains(got, ": 0 matches") {
		t.Error(got)
	}
}

func TestARefusedRuleSetPrintsNoConfiguration(t *testing.T) {
	file := filepath.Join(t.TempDir(), "twice.json")
	if err := os.WriteFile(file, []byte("{\"teams\": [],\n\"teams\": []}"), 0o600); err != nil {
		t.Fatal(err)
	}
	var stdout, stderr strings.Builder
	if code := Main([]string{"import", "flexmatch", file}, &stdout, &stderr); code == 0 || stdout.Len() > 0 || !strings.Contains(stderr.String(), "twice.json: line 2") {
		t.Errorf("exit %d with %q and %q", code, stdout.String(), stderr.String())
	}
}
