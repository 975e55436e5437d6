package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

// runOffline runs one of the commands that need no server, in this process.
func runOffline(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var commands struct {
		Simulate simulateCmd `cmd:""`
		Check    checkCmd    `cmd:""`
	}
	var out strings.Builder
	parsed, err := kong.Must(&commands, kong.BindTo(&out, (*io.Writer)(nil))).Parse(args)
	if err == nil {
		err = parsed.Run()
	}
	return out.String(), err
}

func TestSimulateGivesTheSameFilesEveryTime(t *testing.T) {
	simulated := func(seed string) string {
		matches, report := filepath.Join(t.TempDir(), "matches.jsonl"), filepath.Join(t.TempDir(), "report.html")
		all, err := runOffline(t, "simulate", "--duration", "1m", "--seed", seed, "--matches", matches, "--report", report)
		if err != nil {
			t.Fatal(err)
		}
		for path, want := range map[string]string{matches: `"mode":"duel"`, report: "Quality against target wait"} {
			text, err := os.ReadFile(path)
			if err != nil || !strings.Contains(string(text), want) {
				t.Fatalf("%s lacks %s (%v)", path, want, err)
			}
			if path == matches {
				all += string(text)
			}
		}
		return all
	}
	if first := simulated("1"); first != simulated("1") || first == simulated("2") {
		t.Error("the output does not follow the seed alone")
	}
}

func TestSimulateAndCheckSayWhatIsWrong(t *testing.T) {
	input := filepath.Join(t.TempDir(), "modes.yaml")
	if err := os.WriteFile(input, []byte("modes:\n  duel:\n    teems: 2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"line 3: modes.duel.teems: unknown key": {"check", input},
		"either a configuration file or":        {"check"},
		"would be overwritten":                  {"simulate", "--config", input, "--report", input},
		`"dual" is not in the configuration`:    {"simulate", "--mode", "dual"},
		"must be above zero":                    {"simulate", "--rate", "0"},
		"more than the limit":                   {"simulate", "--rate", "1e9"},
	} {
		if _, err := runOffline(t, args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", args, err, want)
		}
	}
}

func TestCheckListsTheModesOfAValidFile(t *testing.T) {
	if out, err := runOffline(t, "check", "../../examples/modes.yaml"); err != nil || !strings.Contains(out, "hunt: players 6, teams 2") {
		t.Errorf("got %q, %v", out, err)
	}
}
