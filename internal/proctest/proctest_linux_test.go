package proctest

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestAChildEndsWithATestThatTimesOut(t *testing.T) {
	if os.Getenv("PROCTEST_HANG") != "" {
		child := Command(t.Context(), "sleep", "60")
		child.Stdout = os.Stdout
		t.Fatal(child.Run())
	}
	hung := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name(), "-test.timeout", "1s")
	hung.Env = append(os.Environ(), "PROCTEST_HANG=1")
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	hung.Stdout, hung.Stderr = writer, writer
	if err := errors.Join(hung.Start(), writer.Close(), reader.SetDeadline(time.Now().Add(30*time.Second))); err != nil {
		t.Fatal(err)
	}
	// The child shares the pipe, which therefore ends only once both have.
	out, err := io.ReadAll(reader)
	if hung.Wait() == nil || err != nil || !strings.Contains(string(out), "test timed out") {
		t.Fatalf("%v after:\n%s", err, out)
	}
}
