// Package agones is the transit-agent's side of Agones. It talks to the SDK server in its own pod, so
// that a server in use is not scaled down, and one that nobody uses does not stay allocated.
package agones

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	// MatchLabel is the label in which a coordinator names the match that a GameServer was allocated for.
	MatchLabel = "muster/match"
	// Released is that label's value once the match turns out not to need it.
	Released = "released"

	// lastAllocated is the annotation that Agones changes at every allocation.
	lastAllocated = "agones.dev/last-allocated"

	lookEvery = time.Second
	// releasedIdle gives the agent time to hear of a match that took the server after all.
	releasedIdle  = 5 * time.Second
	maxReplyBytes = 1 << 20
)

// Options configure a Sidecar.
type Options struct {
	// URL is the SDK server's REST address, such as http://localhost:9358. No other is contacted.
	URL string
	// Busy reports whether the server has a match or a player.
	Busy func() bool
	// Idle is how long an allocated server may stay unused. It must exceed the modes' reserve timeout. The default is 2 min.
	Idle time.Duration
	// Healthy, if set, makes the Sidecar call Ready and Health for the game, while it returns true.
	Healthy func() bool
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Sidecar keeps a GameServer's state in step with its use.
type Sidecar struct {
	opts   Options
	client *http.Client

	// allocation tells one allocation from the next, and idleSince is when this one was last new or in use.
	allocation string
	idleSince  time.Time
	// protected is whether the present spell of use has been seen Allocated. A game that then calls Ready means it.
	protected bool
}

type gameServer struct {
	Meta struct {
		Labels, Annotations map[string]string
	} `json:"object_meta"`
	Status struct{ State string }
}

// New checks the options. Beside does the work.
func New(opts Options) (*Sidecar, error) {
	if u, err := url.Parse(opts.URL); err != nil || u.Scheme != "http" || u.Host == "" {
		return nil, fmt.Errorf("agones sdk: %q must look like http://localhost:9358", opts.URL)
	}
	if opts.Idle = cmp.Or(opts.Idle, 2*time.Minute); opts.Idle < releasedIdle {
		return nil, fmt.Errorf("agones idle: must be at least %s, not %s", releasedIdle, opts.Idle)
	}
	opts.URL, opts.Logger = strings.TrimSuffix(opts.URL, "/"), cmp.Or(opts.Logger, slog.Default())
	return &Sidecar{opts: opts, client: &http.Client{
		Timeout: 2 * time.Second, Transport: &http.Transport{},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Beside runs an agent, and works for as long as that takes, which includes its close. After a close it shuts
// the GameServer down, or the kubelet would restart the agent and so undo the drain.
func (s *Sidecar) Beside(ctx context.Context, agent func(context.Context) error) error {
	defer s.client.CloseIdleConnections()
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() { s.watch(life) })
	err := agent(ctx)
	stop()
	watching.Wait()
	if err != nil {
		return err
	}
	if err := s.call(context.WithoutCancel(ctx), "/shutdown", nil); err != nil {
		s.opts.Logger.Warn("the server has closed, but Agones could not be told to shut it down", "error", err)
	}
	return nil
}

// watch works until the context ends, and waits out an SDK server that does not answer.
func (s *Sidecar) watch(ctx context.Context) {
	for failing := false; ; {
		err := s.look(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.opts.Logger.Warn("the Agones SDK server does not answer; trying on", "error", err)
		}
		failing = err != nil
		select {
		case <-time.After(lookEvery):
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sidecar) look(ctx context.Context) error {
	busy := s.opts.Busy()
	if busy {
		s.idleSince = time.Now()
	}
	healthy := s.opts.Healthy != nil && s.opts.Healthy()
	if healthy {
		if err := s.call(ctx, "/health", nil); err != nil {
			return err
		}
	}
	var server gameServer
	if err := s.call(ctx, "/gameserver", &server); err != nil {
		return err
	}
	state, match := server.Status.State, server.Meta.Labels[MatchLabel]
	if allocation := state + " " + match + " " + server.Meta.Annotations[lastAllocated]; allocation != s.allocation {
		s.allocation, s.idleSince = allocation, time.Now()
	}
	s.protected = busy && (s.protected || state == "Allocated")

	switch idle := time.Since(s.idleSince); {
	case state == "Scheduled" && healthy:
		return s.call(ctx, "/ready", nil)
	case state == "Ready" && busy && !s.protected:
		return s.call(ctx, "/allocate", nil)
	case state == "Allocated" && !busy && (idle >= s.opts.Idle || match == Released && idle >= releasedIdle):
		s.opts.Logger.Info("shutting down a server that is allocated and unused", "match", match, "idle", idle.Round(time.Second))
		return s.call(ctx, "/shutdown", nil)
	}
	return nil
}

// call gets a path into reply, or if that is nil, posts to it.
func (s *Sidecar) call(ctx context.Context, path string, reply any) error {
	method, body := http.MethodGet, ""
	if reply == nil {
		method, body, reply = http.MethodPost, "{}", &struct{}{}
	}
	req, err := http.NewRequestWithContext(ctx, method, s.opts.URL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: status %d", path, resp.StatusCode)
	}
	return json.NewDecoder(io.LimitReader(resp.Body, maxReplyBytes)).Decode(reply)
}
