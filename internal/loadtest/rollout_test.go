package loadtest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

func smallRollout(t *testing.T) Options {
	t.Helper()
	opts := small(t)
	opts.Rollout, opts.Mode, opts.Tickets, opts.Rate = true, "arena", 0, 5
	opts.Lobbies, opts.Arenas, opts.Players, opts.Surplus = 2, 1, 200, 1
	ownConfig(t, &opts)
	return opts
}

// forgetful is a lobby whose fences never rise, and whose tickets lose their wait in a move.
type forgetful struct {
	musterv1connect.LobbyServiceClient
}

func (l forgetful) AcquireSession(ctx context.Context, req *musterv1.AcquireSessionRequest) (*musterv1.AcquireSessionResponse, error) {
	resp, err := l.LobbyServiceClient.AcquireSession(ctx, req)
	if err != nil {
		return nil, err
	}
	_, err = l.ReleaseSession(ctx, &musterv1.ReleaseSessionRequest{PlayerId: req.PlayerId, Fence: resp.Fence})
	return &musterv1.AcquireSessionResponse{Fence: 1}, err
}

func (l forgetful) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	reply, err := l.LobbyServiceClient.Poll(ctx, req)
	reply = reply.CloneVT()
	for _, event := range reply.GetEvents() {
		if ticket := event.GetTicket(); ticket.GetReason() == musterv1.Reason_REASON_MOVED {
			ticket.WaitSeconds = 0
		}
	}
	return reply, err
}

// The runs mostly wait, so they go together whatever the limit on parallel tests.
func TestRolloutUnderLoad(t *testing.T) {
	t.Parallel()
	var runs sync.WaitGroup
	defer runs.Wait()
	for name, viaHall := range map[string]bool{"direct": false, "through a hall": true} {
		runs.Go(func() {
			t.Run(name, func(t *testing.T) {
				opts := smallRollout(t)
				opts.NoDirectHop = viaHall
				r := passes(t, opts)
				if r.Replaced != 4 || r.Migrated < opts.Players/4 || r.TicketsMoved == 0 || r.Saves < r.Migrated || r.Matches == 0 ||
					r.LongestClosePlayers == 0 || viaHall && r.ViaHall < r.Migrated || !viaHall && r.ViaHall > 0 {
					t.Errorf("%+v %+v", r.Deploy, r.Tally)
				}
			})
		})
	}
	t.Run("with faults planted", func(t *testing.T) {
		opts := smallRollout(t)
		report := tampered(t, opts, func(r *rig) {
			r.tamper = func(spec *game.VenueSpec) {
				if spec.Lobby != nil && spec.Build == r.newBuild() {
					spec.Lobby, spec.Build, spec.Capacity = forgetful{spec.Lobby}, r.oldBuild(), 10
				}
			}
		})
		missed := func(kind audit.Kind) bool { return report.Breaches[kind] == 0 }
		if report.Failure == "" || report.LandedOnOldBuild == 0 ||
			slices.ContainsFunc([]audit.Kind{audit.OldBuild, audit.ServerOverfilled, audit.StaleSave, audit.WaitLost}, missed) {
			t.Errorf("%q: %v", report.Failure, report.Breaches)
		}
	})
}
