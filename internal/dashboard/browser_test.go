package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/dashboard"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/natsx/natstest"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// hang is how long a test waits for what should take a moment, before it fails.
const hang = time.Minute

var quiet = slog.New(slog.DiscardHandler)

// cluster is a real coordinator behind an admin listener whose link can be broken.
type cluster struct {
	t               *testing.T
	nats            *natstest.NATS
	admin           coordinator.Admin
	url             string
	stopCoordinator func()
	broken          atomic.Pointer[func(*http.Request)]
}

func startCluster(t *testing.T, token string) *cluster {
	t.Parallel()
	c := &cluster{t: t, nats: natstest.Server(t)}
	worker, err := coordinator.New(c.nats.Connect(t), coordinator.Options{
		Config: []byte("modes:\n  duel:\n    teams: {count: 2, size: 1}\n"), MinTravelTimeout: 10 * hang, Logger: quiet,
	})
	c.stopCoordinator, c.admin = c.run(worker, err), worker.Admin()
	c.breakLink(nil)

	path, api := c.admin.Handler()
	mux := http.NewServeMux()
	mux.Handle("/", dashboard.Handler())
	mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		if before := *c.broken.Load(); before != nil {
			_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a client that gives up
			before(r)
			panic(http.ErrAbortHandler)
		}
		httpapi.Guard(api, token).ServeHTTP(w, r)
	})
	listener := httptest.NewServer(mux)
	t.Cleanup(listener.Close)
	c.url = listener.URL
	return c
}

// breakLink drops every call once the function has returned. Nil mends the link.
func (c *cluster) breakLink(before func(*http.Request)) { c.broken.Store(&before) }

func (c *cluster) run(service clustertest.Service, err error) (stop func()) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
	ctx, stop := context.WithCancel(c.t.Context())
	c.t.Cleanup(stop)
	ended := make(chan error, 1)
	go func() { ended <- service.Run(ctx) }()
	select {
	case <-service.Ready():
		c.t.Cleanup(func() {
			if err := <-ended; err != nil {
				c.t.Error(err)
			}
		})
	case err := <-ended:
		c.t.Fatal(err)
	}
	return stop
}

func (c *cluster) lobby(id, build string) *lobbyagent.Agent {
	lobby, err := lobbyagent.New(c.nats.Connect(c.t), lobbyagent.Options{
		ID: id, Address: id, Build: build, GameTimeout: time.Hour, OrderTimeout: time.Hour, Logger: quiet,
	})
	c.run(lobby, err)
	return lobby
}

func (c *cluster) arena(id, build string) {
	c.run(transitagent.New(c.nats.Connect(c.t), transitagent.Options{ID: id, Address: id, Build: build, GameTimeout: time.Hour, Logger: quiet}))
}

func (c *cluster) enqueue(lobby *lobbyagent.Agent, ticket, player string) {
	must(c.t, lobby.Enqueue, &musterv1.EnqueueRequest{TicketId: ticket, Mode: "duel", Players: []*musterv1.Player{{Id: player, Rating: 1500}}})
}

func must[Q, R any](t *testing.T, call func(context.Context, *Q) (*R, error), req *Q) {
	t.Helper()
	if _, err := call(t.Context(), req); err != nil {
		t.Fatal(err)
	}
}

// page is a tab of headless Chromium. An exception that the page does not catch fails the test.
type page struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) page {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.WindowSize(1280, 800),
		chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-sync", true))
	ctx, quit := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(quit)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			details, _ := json.Marshal(thrown.ExceptionDetails)
			t.Errorf("the page threw %s", details)
		}
	}))
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.Navigate(url)); err != nil {
		t.Fatal(err)
	}
	return page{t, ctx}
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("there is no chromium on PATH")
	}
	t.Skip("there is no chromium on PATH")
	return ""
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, hang)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func (p page) search(id string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](`document.querySelector('#query').select()`), chromedp.SendKeys(chromedp.CSS("#query"), id+"\r"))
}

// holds waits until an expression is true.
func (p page) holds(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(hang); ; time.Sleep(50 * time.Millisecond) {
		done, err := chromedp.Run(p.ctx, chromedp.Evaluate[bool](expression))
		if done {
			return
		}
		if time.Now().After(deadline) {
			text, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.body.innerText`))
			p.t.Fatalf("never true: %s (%v). The page says:\n%s", expression, err, text)
		}
	}
}

// shows waits until an element is visible with all the texts in it.
func (p page) shows(selector string, texts ...string) {
	p.t.Helper()
	wanted, _ := json.Marshal(texts)
	p.holds(fmt.Sprintf(`((e) => e.checkVisibility() && %s.every((text) => e.innerText.includes(text)))(document.querySelector(%q))`, wanted, selector))
}
