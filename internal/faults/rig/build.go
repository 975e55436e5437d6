package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	musterPackage = "github.com/mustermm/muster"
	natsPackage   = "github.com/nats-io/nats-server/v2"
)

// Patch changes one file for one build, and leaves the source as it is.
type Patch struct {
	Package, File string
	// Old must occur exactly once.
	Old, New string
}

// Skew puts the wall clock 30 s ahead, or with ClockBehind 30 s behind, and leaves the monotonic one alone, as a
// wrong system time does. Go does not ask the C library for the time, so libfaketime cannot do this.
var Skew = []Patch{{
	Package: "time", File: "time.go",
	Old: "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n",
	New: "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n\tsec += skew\n",
}, {
	Package: "time", File: "zoneinfo_unix.go",
	Old: "func initLocal() {",
	New: `var skew = func() int64 {
	if _, behind := syscall.Getenv("CLOCK_BEHIND"); behind {
		return -30
	}
	return 30
}()

func initLocal() {`,
}}

// ClockBehind goes in the environment of a binary that was built with Skew.
const ClockBehind = "CLOCK_BEHIND=1"

// BuildMuster builds the muster binary from this module.
func BuildMuster(ctx context.Context, out string, patches ...Patch) error {
	overlay := map[string]string{}
	for i, patch := range patches {
		patched := fmt.Sprintf("%s.patch%d", out, i)
		original, err := patch.apply(ctx, patched)
		if err != nil {
			return err
		}
		overlay[original] = patched
	}
	spec, err := json.Marshal(map[string]any{"Replace": overlay})
	if err != nil {
		return err
	}
	if err := os.WriteFile(out+".overlay", spec, 0o600); err != nil {
		return err
	}
	return build(ctx, out, "-overlay", out+".overlay", musterPackage)
}

// BuildNATS builds the nats-server of the version that this module embeds.
func BuildNATS(ctx context.Context, out string) error { return build(ctx, out, natsPackage) }

func build(ctx context.Context, out string, args ...string) error {
	// Without debug tables the link takes half as long.
	_, err := goTool(ctx, append([]string{"build", "-buildvcs=false", "-ldflags=-w", "-o", out}, args...)...)
	return err
}

func (p Patch) apply(ctx context.Context, out string) (original string, err error) {
	dir, err := goTool(ctx, "list", "-find", "-f", "{{.Dir}}", p.Package)
	if err != nil {
		return "", err
	}
	original = filepath.Join(dir, p.File)
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), p.Old); n != 1 {
		return "", fmt.Errorf("cannot patch %s: it has %q %d times, not once", original, p.Old, n)
	}
	return original, os.WriteFile(out, []byte(strings.Replace(string(source), p.Old, p.New, 1)), 0o600)
}

func goTool(ctx context.Context, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
