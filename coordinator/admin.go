package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// adminTimeout bounds an operator's call, other than a wait for history.
const adminTimeout = 5 * time.Second

// Admin is the operator's API. Its errors are *connect.Error.
type Admin struct{ c *Coordinator }

var _ musterv1connect.AdminServiceHandler = Admin{}

// Admin returns the operator's API, which answers "unavailable" while the coordinator is not ready.
func (c *Coordinator) Admin() Admin { return Admin{c} }

// Handler serves the API over HTTP. It checks no token.
func (a Admin) Handler() (path string, h http.Handler) {
	return httpapi.Handler[musterv1connect.AdminServiceHandler](musterv1connect.NewAdminServiceHandler, a)
}

// serve runs one call on a working coordinator.
func serve[R any](ctx context.Context, a Admin, call func(context.Context, *R) error) (*R, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	response, err := new(R), a.c.Check()
	if err == nil {
		err = call(ctx, response)
	}
	if err != nil {
		return nil, httpapi.Error(err)
	}
	return response, nil
}

// step commits one step of the state machine, and then calls done on the loop if it went through.
func (c *Coordinator) step(ctx context.Context, keys []record.Key, run func(*lifecycle.Step) error, done func(record.Reader)) error {
	outcome := make(chan error, 1)
	j := c.loop.newJob(finishing, costOfWrite, keys, func(s *lifecycle.Step) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return run(s)
	})
	j.done = func(r record.Reader, err error) {
		if err == nil && done != nil {
			done(r)
		}
		outcome <- err
	}
	c.inbox.submit(j)
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// onLoop returns what a function finds when the loop runs it.
func onLoop[T any](ctx context.Context, c *Coordinator, read func() T) (result T, err error) {
	found := make(chan T, 1)
	c.inbox.post(func() { found <- read() })
	select {
	case result = <-found:
		return result, nil
	case <-ctx.Done():
		return result, ctx.Err()
	}
}

// GetConfig returns the cluster's configuration.
func (a Admin) GetConfig(ctx context.Context, _ *musterv1.GetConfigRequest) (*musterv1.GetConfigResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.GetConfigResponse) error {
		text, version, err := a.c.store.Config.Get(ctx)
		out.Yaml, out.Version = string(text), int32(version)
		return err
	})
}

// ApplyConfig replaces the cluster's configuration, if this coordinator can run the new one.
func (a Admin) ApplyConfig(ctx context.Context, req *musterv1.ApplyConfigRequest) (*musterv1.ApplyConfigResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.ApplyConfigResponse) error {
		if err := wire.CheckText("yaml", req.Yaml, store.MaxConfigBytes); err != nil {
			return err
		}
		text := []byte(req.Yaml)
		if err := a.c.checkConfig(text); err != nil {
			return wire.Invalid("yaml", "%v", err)
		}
		stored, version, err := a.c.store.Config.Get(ctx)
		if out.Changed = !bytes.Equal(stored, text); err == nil && out.Changed {
			version, err = a.c.store.Config.Replace(ctx, text, version)
		}
		if errors.Is(err, store.ErrConflict) {
			return errors.New("someone else applied a configuration at the same moment; this one was not applied")
		}
		if err != nil {
			return err
		}
		out.Version, out.Behind = int32(version), a.c.spread(ctx, version)
		return nil
	})
}

// spread hurries a configuration to every coordinator, and returns those that do not have it after a few seconds.
func (c *Coordinator) spread(ctx context.Context, version uint64) (behind []string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for {
		_ = c.members.amend(ctx, func(*storev1.Cluster) {}) // after a failure, the members just show as behind
		behind = nil
		for _, member := range c.members.cluster().Members {
			if member.Config < version {
				behind = append(behind, member.Id)
			}
		}
		if behind == nil || !ctxtime.Sleep(ctx, 100*time.Millisecond) {
			return behind
		}
	}
}

// PauseMode stops or resumes matching in a mode.
func (a Admin) PauseMode(ctx context.Context, req *musterv1.PauseModeRequest) (*musterv1.PauseModeResponse, error) {
	return serve(ctx, a, func(ctx context.Context, _ *musterv1.PauseModeResponse) error {
		if _, err := a.c.rules.Load().mode(req.Mode); err != nil {
			return err
		}
		return a.c.members.amend(ctx, func(cluster *storev1.Cluster) {
			if cluster.PausedModes = slices.DeleteFunc(cluster.PausedModes, func(mode string) bool { return mode == req.Mode }); !req.Resume {
				cluster.PausedModes = append(cluster.PausedModes, req.Mode)
			}
		})
	})
}

// SetTarget names the build that moved players must land on.
func (a Admin) SetTarget(ctx context.Context, req *musterv1.SetTargetRequest) (*musterv1.SetTargetResponse, error) {
	return serve(ctx, a, func(ctx context.Context, _ *musterv1.SetTargetResponse) error {
		if err := cmp.Or(
			wire.CheckText("build", req.Build, wire.MaxIDBytes),
			wire.CheckText("rollout.build", req.Rollout.GetBuild(), wire.MaxIDBytes),
			wire.CheckText("rollout.detail", req.Rollout.GetDetail(), 4*wire.MaxDetailBytes),
		); err != nil {
			return err
		}
		if err := a.c.members.amend(ctx, func(cluster *storev1.Cluster) {
			if cluster.TargetBuild = req.Build; req.Rollout != nil {
				cluster.Rollout = req.Rollout.CloneVT()
				cluster.Rollout.Updated = timestamppb.Now()
			}
		}); err != nil {
			return err
		}
		// A drain usually follows, and must find the fence in place on every coordinator.
		for set := a.c.members.cluster().Now; ; {
			if !slices.ContainsFunc(a.c.members.cluster().Members, func(m *storev1.Member) bool { return m.Renewed < set }) {
				return nil
			}
			if signal(a.c.renewNow); !ctxtime.Sleep(ctx, 50*time.Millisecond) {
				return errors.New("the target is set, but a coordinator has not confirmed it yet")
			}
		}
	})
}

// DrainServer closes a server softly.
func (a Admin) DrainServer(ctx context.Context, req *musterv1.DrainServerRequest) (*musterv1.DrainServerResponse, error) {
	return serve(ctx, a, func(ctx context.Context, _ *musterv1.DrainServerResponse) error {
		if err := wire.CheckID("server", req.Server); err != nil {
			return err
		}
		return a.c.step(ctx, nil, func(s *lifecycle.Step) error { return s.Drain(req.Server) }, nil)
	})
}

// AnnounceRestart tells a server's game of a planned restart.
func (a Admin) AnnounceRestart(ctx context.Context, req *musterv1.AnnounceRestartRequest) (*musterv1.AnnounceRestartResponse, error) {
	return serve(ctx, a, func(ctx context.Context, _ *musterv1.AnnounceRestartResponse) error {
		if err := cmp.Or(wire.CheckID("server", req.Server), wire.CheckAnnouncement(req.Announcement)); err != nil {
			return err
		}
		return a.c.step(ctx, nil, func(s *lifecycle.Step) error { return s.Announce(req.Server, req.Announcement) }, nil)
	})
}
