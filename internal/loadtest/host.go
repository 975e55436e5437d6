package loadtest

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/rollout"
	"github.com/mustermm/muster/internal/wire"
)

const (
	// lobbyUse is how full the lobbies are at the start.
	lobbyUse = 0.7
	// There is a hall for each playersPerHall players, which holds a wave of them with room to spare.
	playersPerHall, hallCapacity = 4000, 1000
	// warmUp is the play before the rollout, so that it finds matches running.
	warmUp         = 3 * time.Second
	rolloutTimeout = 50 * time.Minute // within a ticket's life
)

func (r *rig) oldBuild() string { return string(r.run) + "-old" }
func (r *rig) newBuild() string { return string(r.run) + "-new" }

// lateBuild has no arena until the rollout is over, so tickets that ask for it must wait through their moves.
func (r *rig) lateBuild() string { return string(r.run) + "-late" }

// host is what a studio runs its servers on. It starts a server of the new build as each old one exits.
type host struct {
	*rig
	town   *game.Town
	booted atomic.Int32
}

// newHost starts the old fleet with its players, and the first servers of the new one.
func newHost(ctx context.Context, r *rig, world *game.World) (*host, error) {
	h := &host{rig: r, town: game.NewTown(world, r.lateBuild())}
	opts := r.opts
	perLobby := float64(opts.Players) / float64(opts.Lobbies)
	capacity := int(math.Ceil(max(perLobby/lobbyUse, perLobby+2*largestParty)))

	lobbies, err := h.bootRole(ctx, "lobby", opts.Lobbies, capacity)
	if err != nil {
		return h, err
	}
	if _, err := h.bootRole(ctx, "arena", opts.Arenas, opts.Slots); err != nil {
		return h, err
	}
	if _, err := h.bootRole(ctx, "hall", 1+opts.Players/playersPerHall, max(hallCapacity, capacity)); err != nil {
		return h, err
	}

	var parties []game.Ticket
	for maker, left := newTicketMaker(r.run, opts), opts.Players; left > 0; {
		party := maker.nextUpTo(min(left, largestParty), time.Time{})
		parties, left = append(parties, party), left-len(party.Request.Players)
	}
	if err := h.town.Settle(parties, lobbies); err != nil {
		return h, err
	}
	// Until a lobby's next heartbeat, the coordinators take it to be empty.
	ctxtime.Sleep(ctx, wire.BeatInterval)
	return h, context.Cause(ctx)
}

// bootRole starts a role's old servers, which it returns, and its surplus of new ones.
func (h *host) bootRole(ctx context.Context, role string, count, capacity int) ([]*game.Venue, error) {
	venues := make([]*game.Venue, count+int(math.Ceil(float64(count)*h.opts.Surplus)))
	var booting errgroup.Group
	booting.SetLimit(maxBatch)
	for i := range venues {
		build := h.oldBuild()
		if i >= count {
			build = h.newBuild()
		}
		booting.Go(func() (err error) {
			venues[i], err = h.boot(ctx, role, build, capacity)
			return err
		})
	}
	return venues[:count], booting.Wait()
}

func (h *host) boot(ctx context.Context, role, build string, capacity int) (*game.Venue, error) {
	spec := game.VenueSpec{
		ID: h.serverID(role, int(h.booted.Add(1))), Build: build, Capacity: capacity,
		Hall: role == "hall", Overtime: build == h.oldBuild(),
	}
	newAgent := h.newTransit
	if role == "lobby" {
		newAgent = h.newLobby
	}
	agent, err := newAgent(&spec)
	if err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	if err := h.agents.launch(ctx, func() { close(exited) }, agent); err != nil {
		return nil, err
	}
	if h.tamper != nil {
		h.tamper(&spec)
	}
	life := h.town.Context()
	h.town.Go(func() {
		select {
		case <-exited:
			if _, err := h.boot(life, role, h.newBuild(), capacity); err != nil && life.Err() == nil {
				h.fail(err)
			}
		case <-life.Done():
		}
	})
	return h.town.AddVenue(spec), nil
}

// replace runs the rollout, as `muster rollout` does, and then lets the tickets that have waited all along play.
func (h *host) replace(ctx context.Context, report *Deploy) {
	h.town.QueuePatient()
	ctxtime.Sleep(ctx, warmUp)
	start := time.Now()
	end, err := rollout.Run(ctx, h.coordinators[0].Admin(), rollout.Options{
		Build: h.newBuild(), RoomWait: h.opts.Patience, Timeout: rolloutTimeout,
	})
	report.RolloutSeconds, report.Servers, report.Replaced = time.Since(start).Seconds(), int(end.GetServers()), int(end.GetServersDone())
	h.town.WindUp()
	_, late := h.boot(h.town.Context(), "arena", h.lateBuild(), wire.MaxSlots)
	report.stopped = errors.Join(err, late)
}
