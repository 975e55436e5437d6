package rollout

import (
	"context"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

const (
	pollInterval = 500 * time.Millisecond
	// tallyLag is how long a landing or a drop may take to show in the cluster's status.
	tallyLag = 3 * time.Second
	// outageWait is how long a call is repeated while no coordinator can answer it.
	outageWait = time.Minute
)

// Admin is the admin API, as a client or a coordinator's own.
type Admin = musterv1connect.AdminServiceClient

// persist repeats a call through a short outage. Every call that it is given is safe to repeat.
func persist[Req, Resp any](ctx context.Context, call func(context.Context, Req) (Resp, error), req Req) (Resp, error) {
	for start := time.Now(); ; {
		resp, err := call(ctx, req)
		code := connect.CodeOf(err)
		if code != connect.CodeUnavailable && code != connect.CodeDeadlineExceeded || time.Since(start) > outageWait || !ctxtime.Sleep(ctx, time.Second) {
			return resp, err
		}
	}
}

func listServers(ctx context.Context, admin Admin) (fleet []*server, err error) {
	for after := ""; ; after = fleet[len(fleet)-1].Id {
		page, err := persist(ctx, admin.ListServers, &musterv1.ListServersRequest{After: after})
		if err != nil {
			return nil, err
		}
		if fleet = append(fleet, page.Servers...); !page.More {
			return fleet, nil
		}
	}
}

// watcher follows the fleet, and counts the players who have been moved since it began.
type watcher struct {
	admin             Admin
	before            *musterv1.MigrationTally
	fleet             []*server
	target            string
	migrated, dropped int32
}

// watch fails at once if no coordinator answers, which is more likely a wrong address than an outage.
func watch(ctx context.Context, admin Admin) (*watcher, error) {
	status, err := admin.GetStatus(ctx, &musterv1.GetStatusRequest{})
	return &watcher{admin: admin, before: status.GetMigration()}, err
}

func (w *watcher) refresh(ctx context.Context) error {
	status, err := persist(ctx, w.admin.GetStatus, &musterv1.GetStatusRequest{})
	if err != nil {
		return err
	}
	w.target = status.TargetBuild
	w.migrated = int32(status.Migration.GetMigrated() - w.before.GetMigrated())
	w.dropped = int32(status.Migration.GetDropped() - w.before.GetDropped())
	w.fleet, err = listServers(ctx, w.admin)
	return err
}

func (w *watcher) find(id string) *server {
	for _, s := range w.fleet {
		if s.Id == id {
			return s
		}
	}
	return nil
}

func (w *watcher) inTransit() (guests int32) {
	for _, s := range w.fleet {
		if s.Role == hall && s.State != silent {
			guests += s.Used
		}
	}
	return guests
}

// Drained is how a drain ended. The counts are the whole cluster's, over the time that it took.
type Drained struct{ Migrated, Dropped int32 }

// Drain closes one server softly, and waits until it has left the fleet or been restarted.
// It calls progress with each look at the server.
func Drain(ctx context.Context, admin Admin, id string, progress func(*musterv1.ServerStatus)) (Drained, error) {
	w, err := watch(ctx, admin)
	if err != nil {
		return Drained{}, err
	}
	if _, err := admin.DrainServer(ctx, &musterv1.DrainServerRequest{Server: id}); err != nil {
		return Drained{}, err
	}
	for ordered := time.Now(); ; {
		if err := w.refresh(ctx); err != nil {
			return Drained{}, err
		}
		s := w.find(id)
		if s == nil || restarted(s, ordered) {
			break
		}
		progress(s)
		if !ctxtime.Sleep(ctx, pollInterval) {
			return Drained{}, context.Cause(ctx)
		}
	}
	if !ctxtime.Sleep(ctx, tallyLag) {
		return Drained{}, context.Cause(ctx)
	}
	err = w.refresh(ctx)
	return Drained{w.migrated, w.dropped}, err
}

// restarted tells a server that has closed and come back from one whose drain does not show yet.
func restarted(s *server, ordered time.Time) bool {
	return s.State == open && time.Since(ordered) > tallyLag
}
