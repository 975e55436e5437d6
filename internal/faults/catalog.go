package faults

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/internal/faults/rig"
)

// kind is one way to do harm.
type kind struct {
	name string
	// weight is how often it is drawn, once every kind has had a turn.
	weight int
	// It lasts between least and most. If the others are meant to take over, it also lasts until they have.
	least, most time.Duration
	takenOver   bool
	// onAgent kinds go along with a fault of the cluster.
	onAgent bool
	inject  injector
}

type (
	injector func(context.Context, *strike) (repair, error)
	repair   = func(context.Context) error
)

// strike is one fault under way.
type strike struct {
	*suite
	fault
	// victims must all be ready again after the repair.
	victims []*rig.Process
	// began is when the harm was done.
	began time.Time
}

const (
	second = time.Second
	// pastLease and pastTimeout are long enough for a coordinator, and for a game server, to be given up.
	pastLease   = shard.LeaseTime + 3*second
	pastTimeout = 20 * second

	outage     = "outage"
	skewPrefix = "skew-"
)

var catalog = []kind{
	{name: "kill-coordinator", weight: 4, takenOver: true, inject: on(coordinator, replace(kill))},
	{name: "stop-coordinator", weight: 4, takenOver: true, inject: on(coordinator, replace(stop))},
	{name: "restart-coordinator", weight: 4, most: second, inject: on(coordinator, restart(kill))},
	{name: "pause-coordinator", weight: 3, least: 2 * second, most: pastLease, inject: on(coordinator, pause)},
	{name: "cut-coordinator", weight: 2, least: 2 * second, most: pastLease, inject: on(coordinator, cut)},
	{name: "slow-coordinator", weight: 3, least: 2 * second, most: 5 * second, inject: on(coordinator, slow)},
	{name: "twin-coordinator", weight: 2, least: 3 * second, most: 5 * second, inject: twin},
	{name: skewPrefix + "coordinator", weight: 2, inject: on(coordinator, skew)},

	{name: "kill-leader", weight: 3, takenOver: true, inject: on(leader, restart(kill))},
	{name: "pause-leader", weight: 2, least: 2 * second, most: 12 * second, inject: on(leader, pause)},
	{name: "cut-leader", weight: 2, least: 2 * second, most: 12 * second, inject: on(leader, cut)},
	{name: "slow-leader", weight: 2, least: 2 * second, most: 5 * second, inject: on(leader, slow)},
	{name: "lose-quorum", weight: 1, least: 3 * second, most: 12 * second, inject: on(twoNodes, restart(kill))},
	{name: "restart-cluster", weight: 1, most: 2 * second, inject: on(cluster, restart(kill))},
	{name: outage, inject: on(allNodes, restart(kill))},
	{name: "crowd-store", weight: 1, least: 3 * second, most: 4 * second, inject: onStore((*rig.Rig).CrowdStore)},
	{name: "fill-store", weight: 1, least: 3 * second, most: 6 * second, inject: onStore((*rig.Rig).FillStore)},

	{name: "kill-lobby", onAgent: true, weight: 6, most: 3 * second, inject: on(lobby, restart(kill))},
	{name: "kill-arena", onAgent: true, weight: 6, most: 3 * second, inject: on(arena, restart(kill))},
	{name: "pause-agent", onAgent: true, weight: 4, least: second, most: 6 * second, inject: on(agent, pause)},
	{name: "cut-agent", onAgent: true, weight: 3, least: second, most: 6 * second, inject: on(agent, cut)},
	{name: "slow-agent", onAgent: true, weight: 3, least: 2 * second, most: 5 * second, inject: on(agent, slow)},
	{name: skewPrefix + "agent", onAgent: true, weight: 2, inject: on(agent, skew)},
	{name: "lose-lobby", onAgent: true, weight: 1, least: pastTimeout, most: pastTimeout, inject: on(lobby, pause)},
	{name: "lose-arena", onAgent: true, weight: 1, least: pastTimeout, most: pastTimeout, inject: on(arena, restart(kill))},
}

// A target chooses the victims.
type target func(context.Context, *strike) ([]*rig.Process, error)

func (s *strike) oneOf(processes []*rig.Process) ([]*rig.Process, error) {
	return []*rig.Process{processes[s.pick%len(processes)]}, nil
}

func lobby(_ context.Context, s *strike) ([]*rig.Process, error) { return s.oneOf(s.lobbies) }

func arena(_ context.Context, s *strike) ([]*rig.Process, error) {
	if busy := s.load.BusyArenas(); busy != nil {
		return s.oneOf(busy)
	}
	return s.oneOf(s.arenas)
}

func agent(_ context.Context, s *strike) ([]*rig.Process, error) {
	return s.oneOf(slices.Concat(s.lobbies, s.load.BusyArenas()))
}

// coordinator chooses among those that hold a shard, since the loss of any other costs nothing.
func coordinator(ctx context.Context, s *strike) ([]*rig.Process, error) {
	holders, err := s.holders(ctx)
	if err != nil {
		return nil, err
	}
	return s.oneOf(holders)
}

func leader(ctx context.Context, s *strike) ([]*rig.Process, error) {
	nodes, err := s.rig.ByRank(ctx)
	return nodes[:min(1, len(nodes))], err
}

func twoNodes(_ context.Context, s *strike) ([]*rig.Process, error) {
	spared := s.pick % len(s.rig.NATS)
	return slices.Concat(s.rig.NATS[:spared], s.rig.NATS[spared+1:]), nil
}

func allNodes(_ context.Context, s *strike) ([]*rig.Process, error) { return s.rig.NATS, nil }

func cluster(_ context.Context, s *strike) ([]*rig.Process, error) {
	return slices.Concat(s.rig.NATS, s.coordinators), nil
}

// A harm is done to one victim.
type harm func(context.Context, *strike, *rig.Process) (undo func(), err error)

func on(choose target, do harm) injector {
	return func(ctx context.Context, s *strike) (_ repair, err error) {
		if s.victims, err = choose(ctx, s); err != nil {
			return nil, err
		}
		s.began = time.Now()
		undos := make([]func(), len(s.victims))
		for i, victim := range s.victims {
			if undos[i], err = do(ctx, s, victim); err != nil {
				return nil, err
			}
		}
		return func(context.Context) error {
			for _, undo := range undos {
				undo()
			}
			return nil
		}, nil
	}
}

func kill(_ context.Context, p *rig.Process)   { p.Kill() }
func stop(ctx context.Context, p *rig.Process) { p.Stop(ctx) }

func restart(end func(context.Context, *rig.Process)) harm {
	return func(ctx context.Context, _ *strike, p *rig.Process) (func(), error) {
		end(ctx, p)
		return p.Start, nil
	}
}

// replace brings a coordinator back under a new id, so that it inherits nothing.
func replace(end func(context.Context, *rig.Process)) harm {
	return func(ctx context.Context, s *strike, p *rig.Process) (func(), error) {
		p.RunAs(p.Name + "-" + strconv.Itoa(s.number))
		return restart(end)(ctx, s, p)
	}
}

// skew restarts a process with its clock 30 s off, as it then stays.
func skew(ctx context.Context, s *strike, p *rig.Process) (func(), error) {
	if p.Binary, p.Env = s.skewedBinary(), nil; s.number%2 == 0 {
		p.Env = []string{rig.ClockBehind}
	}
	return restart(kill)(ctx, s, p)
}

func pause(_ context.Context, _ *strike, p *rig.Process) (func(), error) {
	p.Pause()
	return p.Resume, nil
}

func cut(ctx context.Context, _ *strike, p *rig.Process) (func(), error) {
	return func() { p.Links.Mend(ctx) }, p.Links.Cut()
}

// slow adds from 50 ms, which only hurts, to 1.6 s, at which calls take effect after they have timed out.
func slow(ctx context.Context, s *strike, p *rig.Process) (func(), error) {
	return func() { p.Links.Mend(ctx) }, p.Links.Slow(50 * time.Millisecond << (s.pick / 100 % 6))
}

// twin starts a second coordinator under a running one's id. Both then hold the same shards and the same
// tickets, for seconds on end, as a worker that wakes from a pause does for a moment.
func twin(ctx context.Context, s *strike) (repair, error) {
	original, err := coordinator(ctx, s)
	if err != nil {
		return nil, err
	}
	s.victims = original
	s.twin.RunAs(original[0].ID())
	s.began = time.Now()
	s.twin.Start()
	return func(context.Context) error {
		// Nobody would take over what the twin had been delivered, since its id lives on.
		s.twin.Kill()
		original[0].Kill()
		original[0].Start()
		return nil
	}, rig.AwaitReady(ctx, s.twin)
}

func onStore(do func(*rig.Rig, context.Context) (repair, error)) injector {
	return func(ctx context.Context, s *strike) (repair, error) {
		s.began = time.Now()
		return do(s.rig, ctx)
	}
}
