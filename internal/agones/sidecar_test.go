package agones

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// pod stands in for the SDK server's REST API and for the agent. It is a transport, since sockets would stop the fake clock.
type pod struct {
	t    *testing.T
	exit chan error // ends the agent's Run

	mu                  sync.Mutex
	state, match        string
	allocations, pings  int
	busy, healthy, down bool
}

func (p *pod) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, reply := httptest.NewRecorder(), "{}"
	switch call := r.Method + " " + r.URL.String(); {
	case p.down:
		w.WriteHeader(http.StatusServiceUnavailable)
	case call == "GET http://sdk.invalid/gameserver":
		reply = fmt.Sprintf(`{"object_meta":{"labels":{"muster/match":%q},"annotations":{"agones.dev/last-allocated":"%d"}},"status":{"state":%q}}`,
			p.match, p.allocations, p.state)
	case call == "POST http://sdk.invalid/health":
		p.pings++
	case call == "POST http://sdk.invalid/ready":
		p.state = "Ready"
	case call == "POST http://sdk.invalid/allocate":
		p.state = "Allocated"
	case call == "POST http://sdk.invalid/shutdown":
		p.state = "Shutdown"
	default:
		p.t.Errorf("unexpected call %s", call)
	}
	_, _ = w.WriteString(reply)
	return w.Result(), nil
}

func (p *pod) with(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *pod) after(d time.Duration, want string) {
	p.t.Helper()
	time.Sleep(d)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.state != want {
		p.t.Fatalf("the server is %s, want %s", p.state, want)
	}
}

func inPod(t *testing.T, state string, health bool, test func(p *pod)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		p := &pod{t: t, state: state, exit: make(chan error)}
		read := func(flag *bool) func() bool {
			return func() (value bool) { p.with(func() { value = *flag }); return value }
		}
		opts := Options{URL: "http://sdk.invalid/", Busy: read(&p.busy), Logger: slog.New(slog.DiscardHandler)}
		if health {
			opts.Healthy = read(&p.healthy)
		}
		s, err := New(opts)
		if err != nil {
			t.Fatal(err)
		}
		s.client.Transport = p
		defer close(p.exit)
		go func() { _ = s.Beside(t.Context(), func(context.Context) error { return <-p.exit }) }()
		test(p)
	})
}

const almostIdle = 2*time.Minute - 2*time.Second

func TestAServerThatIsAllocatedAndNeverUsedShutsDown(t *testing.T) {
	inPod(t, "Ready", false, func(p *pod) {
		p.after(time.Hour, "Ready")
		p.with(func() { p.state, p.match = "Allocated", "M" })
		p.after(almostIdle, "Allocated")
		p.with(func() { p.allocations++ }) // a coordinator that took over asks again
		p.after(almostIdle, "Allocated")
		p.after(4*time.Second, "Shutdown")
	})
}

func TestAServerInUseIsNeverShutDownEvenIfReleased(t *testing.T) {
	inPod(t, "Allocated", false, func(p *pod) {
		p.with(func() { p.match = Released })
		p.after(3*time.Second, "Allocated")
		p.with(func() { p.busy = true })
		p.after(time.Hour, "Allocated")
		p.with(func() { p.busy = false })
		p.after(7*time.Second, "Shutdown")
	})
}

func TestAReadyServerThatGetsPlayersIsProtectedOnce(t *testing.T) {
	inPod(t, "Ready", false, func(p *pod) {
		p.with(func() { p.busy, p.down = true, true })
		p.after(time.Minute, "Ready")
		p.with(func() { p.down = false })
		p.after(3*time.Second, "Allocated")
		p.with(func() { p.state = "Ready" }) // the game offers itself again while its players leave
		p.after(time.Minute, "Ready")
	})
}

func TestReadyAndHealthAreCalledOnlyIfAskedForAndHealthy(t *testing.T) {
	for asked, want := range map[bool]string{false: "Scheduled", true: "Ready"} {
		inPod(t, "Scheduled", asked, func(p *pod) {
			p.after(time.Minute, "Scheduled")
			p.with(func() {
				if p.healthy = true; p.pings > 0 {
					p.t.Error("an unhealthy server was reported healthy")
				}
			})
			p.after(time.Minute, want)
			p.with(func() {
				if (p.pings > 0) != asked {
					p.t.Errorf("asked %v: %d pings", asked, p.pings)
				}
			})
		})
	}
}

func TestAServerShutsDownWhenItsAgentHasClosedButNotWhenItFails(t *testing.T) {
	for want, result := range map[string]error{"Shutdown": nil, "Allocated": errors.New("the registration was refused")} {
		inPod(t, "Allocated", false, func(p *pod) {
			p.after(time.Second, "Allocated")
			p.exit <- result
			p.after(time.Second, want)
		})
	}
}

func TestThereIsNoDefaultAddressAndNoTinyIdleTime(t *testing.T) {
	for _, opts := range []Options{{}, {URL: "sdk.invalid:9358"}, {URL: "http://sdk.invalid", Idle: time.Second}} {
		if _, err := New(opts); err == nil {
			t.Errorf("accepted %+v", opts)
		}
	}
}
