package cli

import (
	"errors"
	"strings"
	"testing"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestTerminalProgressRedrawsOneLine(t *testing.T) {
	var screen strings.Builder
	progress := &display{out: &screen, terminal: true}
	for done := range int32(3) {
		progress.rollout(&musterv1.Rollout{State: musterv1.RolloutState_ROLLOUT_STATE_RUNNING, Servers: 4, ServersDone: done})
	}
	frames := strings.Split(screen.String(), eraseLine)
	if last := frames[len(frames)-1]; strings.Contains(screen.String(), "\n") || strings.Count(last, "█") != barWidth/2 {
		t.Errorf("%q", frames)
	}
}

func TestDeployCommandsCloseRealSidecars(t *testing.T) {
	t.Parallel()
	worker := launch(t, "coordinator", "--data", t.TempDir(), "--listen", anyPort, "--nats-listen", anyPort).awaitReady(t)
	admin := "MUSTER_ADMIN=" + worker.address(t, "admin")
	sidecar := func(id, build string) *running {
		agent := launch(t, "lobby-agent", "--listen", anyPort, "--nats", worker.address(t, "nats"), "--id", id, "--address", id, "--build", build)
		agent.awaitReady(t).lobby(t).call("Poll", `{"waitSeconds":0}`)
		return agent
	}
	says := func(want string, args ...string) {
		t.Helper()
		if out, err := command(t, append(args, admin)...).Output(); err != nil || !strings.Contains(string(out), want) {
			t.Fatalf("%q: %v: %s", args, err, out)
		}
	}
	old := sidecar("old", "1")

	says("restart in 10m", "drain", "old", "--in", "10m")
	says("no restart", "drain", "old", "--withdraw")
	refused(t, []string{"drain", "nobody", admin}, `no server "nobody"`)
	refused(t, []string{"drain", "old", "--in", "1m", "--wait", admin}, "--wait", "--in")
	refused(t, []string{"target", "2", "--clear", admin}, "not both")
	says(`build "1"; open lobbies of it: 1`, "target", "1")
	says("no target", "target", "--clear")

	if out, err := command(t, "rollout", "--to", "2", "--room-wait", "1ms", admin).CombinedOutput(); err == nil || !strings.Contains(string(out), "no room") {
		t.Fatalf("with no new server: %v: %s", err, out)
	}
	says(`build "2"`, "target")
	fresh := sidecar("fresh", "2")
	says("1 of 1 servers", "rollout", "--to", "2")
	says("no target", "target")
	says("has closed", "drain", "fresh", "--wait")
	if err := errors.Join(old.wait(), fresh.wait()); err != nil {
		t.Error(err)
	}
}
