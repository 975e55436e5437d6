// Package deploy holds no code. Its tests run, or hand to the real tools, the files beside them.
package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/mustermm/muster/internal/access/accesstest"
	"github.com/mustermm/muster/internal/proctest"
)

const natsModule = "github.com/nats-io/nats-server/v2"

var must = accesstest.Must

// bin holds muster and nats-server, built from this module's own versions.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "muster-deploy-"); err != nil {
		panic(err)
	}
	code := 1
	if out, err := exec.Command("go", "build", "-o", bin, "..", natsModule).CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	if err := os.RemoveAll(bin); err != nil {
		panic(err)
	}
	os.Exit(code)
}

// built returns a command that inherits no flag from the environment.
func built(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := proctest.Command(t.Context(), filepath.Join(bin, name), args...)
	cmd.Dir, cmd.Env = t.TempDir(), []string{}
	return cmd
}

// tool returns a command for an installed program. CI must have them all.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// help parses a muster command line without running it. The files and folders that it names are stood in for.
func help(t *testing.T, args []string) *exec.Cmd {
	cmd := built(t, "muster")
	for _, arg := range args {
		if flag, path, _ := strings.Cut(arg, "="); filepath.IsAbs(path) && filepath.Ext(path) == "" {
			arg = flag + "=" + cmd.Dir
		} else if filepath.IsAbs(path) {
			arg = flag + "=" + cmd.Path
		}
		cmd.Args = append(cmd.Args, arg)
	}
	cmd.Args = append(cmd.Args, "--help")
	return cmd
}

// parses also checks that the command reads each MUSTER_ variable in settings.
func parses(t *testing.T, args []string, settings string) {
	t.Helper()
	usage := output(t, help(t, args))
	for _, name := range regexp.MustCompile(`MUSTER_[A-Z_]+`).FindAllString(settings, -1) {
		if !strings.Contains(usage, "($"+name+")") {
			t.Errorf("%q does not read %s", args, name)
		}
	}
}

func TestAWrongFlagWouldBeNoticed(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"coordinator", "--no-such-flag"}, {"coordinator", "--store-limit=lots"}, {"close", "nothing"}} {
		if help(t, args).Run() == nil {
			t.Errorf("%q parsed", args)
		}
	}
}

func TestImageIsBuiltFromAllTheSourceWithThisGo(t *testing.T) {
	t.Parallel()
	release := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "../go.mod"))[1]
	if !strings.Contains(read(t, "Dockerfile"), " golang:"+release+" ") {
		t.Errorf("the Dockerfile does not use Go %s", release)
	}
	sent := strings.Split(read(t, "Dockerfile.dockerignore"), "\n")
	for pkg := range strings.FieldsSeq(output(t, exec.Command("go", "list", "-deps", ".."))) {
		path, ours := strings.CutPrefix(pkg, "github.com/mustermm/muster/")
		if top, _, _ := strings.Cut(path, "/"); ours && !slices.Contains(sent, "!"+top) {
			t.Errorf("the builder is not sent %s", path)
		}
	}
}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	units, err := filepath.Glob("systemd/*.service")
	if err != nil || len(units) == 0 {
		t.Fatal("no units: ", err)
	}
	var installed []string
	dir := t.TempDir()
	for _, unit := range units {
		text := read(t, unit)
		if _, rest, ok := strings.Cut(text, "\nExecStart=/usr/local/bin/muster "); ok {
			line, _, _ := strings.Cut(rest, "\n")
			parses(t, strings.Fields(strings.ReplaceAll(line, "%d", "/run/credentials")), text)
		}
		path := filepath.Join(dir, filepath.Base(unit))
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "/usr/local/bin", bin)), 0o644))
		installed = append(installed, path)
	}
	// It only warns of a setting that it does not know.
	out, err := tool(t, "systemd-analyze", append([]string{"verify"}, installed...)...).CombinedOutput()
	if err != nil || strings.Contains(string(out), "muster") {
		t.Errorf("%v: %s", err, out)
	}
}
