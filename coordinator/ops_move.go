package coordinator

import (
	"cmp"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func (p planner) move(move *wirev1.Move) (*job, error) {
	if err := checkMove(move); err != nil {
		return nil, err
	}
	source := p.call.server
	id := lifecycle.MoveID(source, move.Id)
	keys := []record.Key{record.MatchKey(id)}
	if move.MatchId != "" {
		keys = append(keys, record.MatchKey(move.MatchId))
	}
	for _, ticket := range move.TicketIds {
		keys = append(keys, record.TicketKey(source, ticket))
	}
	j := p.job(lifecycle.Any, (len(keys)+1)*costOfWrite, keys, func(s *lifecycle.Step) error {
		return s.Move(source, move, p.fleet.Destinations(source, move))
	})
	j.done = func(r record.Reader, err error) {
		if err == nil {
			p.result().Route = lifecycle.MoveRoute(r, id, p.clock.millis())
		} else if move.Hall && wire.FaultOf(err) == wirev1.Fault_FAULT_BUSY {
			region := record.Get[*storev1.Server](r, record.ServerKey(source)).GetRegion()
			p.loop.allocators.wantHall(p.loop.rules.TransitAllocator, region)
		}
	}
	return j, nil
}

func checkMove(move *wirev1.Move) error {
	seen := map[string]bool{}
	for _, party := range move.Parties {
		if len(party.GetPlayerIds()) == 0 {
			return wire.Invalid("parties", "a party is empty")
		}
		for _, player := range party.PlayerIds {
			if err := wire.CheckID("parties", player); err != nil {
				return err
			}
			if seen[player] {
				return wire.Invalid("parties", "%q is named twice", player)
			}
			seen[player] = true
		}
	}
	if len(seen) == 0 || len(seen) > wire.MaxMatchPlayers {
		return wire.Invalid("parties", "have %d players; a move takes 1 to %d", len(seen), wire.MaxMatchPlayers)
	}
	if move.Hall && !move.Migration {
		return wire.Invalid("hall", "only a migration goes to a hall")
	}
	return cmp.Or(
		wire.CheckID("id", move.Id),
		wire.CheckText("matchId", move.MatchId, wire.MaxIDBytes),
		wire.CheckText("build", move.Build, wire.MaxIDBytes),
		wire.CheckIDs("ticketIds", move.TicketIds, wire.MaxMatchPlayers),
	)
}

func (p planner) dropped(report *wirev1.Dropped) (*job, error) {
	if err := wire.CheckIDs("playerIds", report.PlayerIds, wire.MaxCallOps); err != nil {
		return nil, err
	}
	return p.job(lifecycle.Any, costOfWrite, nil, func(s *lifecycle.Step) error {
		s.Dropped(p.call.server, report)
		return nil
	}), nil
}

func (p planner) rollCall(roll *wirev1.RollCall) (*job, error) {
	if err := wire.CheckIDs("playerIds", roll.PlayerIds, wire.MaxMatchPlayers); err != nil {
		return nil, err
	}
	keys := make([]record.Key, len(roll.PlayerIds))
	for i, player := range roll.PlayerIds {
		keys[i] = record.InTransitKey(player)
	}
	return p.job(lifecycle.Hall, len(keys)*costOfWrite, keys, func(s *lifecycle.Step) error {
		p.result().Passengers = s.RollCall(p.call.server, roll.PlayerIds)
		return nil
	}), nil
}

func (p planner) lock(req *wirev1.Lock) (*job, error) {
	if err := wire.CheckID("playerId", req.PlayerId); err != nil {
		return nil, err
	}
	return p.job(lifecycle.Any, costOfWrite, []record.Key{record.LockKey(req.PlayerId)}, func(s *lifecycle.Step) error {
		p.result().Lock = s.Lock(p.call.server, p.call.instance, req)
		return nil
	}), nil
}

func (p planner) rejoin(req *wirev1.Rejoin) (*job, error) {
	expiry, err := p.rules.Load().checkProof(req, p.call.server)
	if err = cmp.Or(wire.CheckID("playerId", req.PlayerId), err); err != nil {
		return nil, err
	}
	return p.job(lifecycle.Lobby, costOfWrite, []record.Key{record.PlayerKey(req.PlayerId)}, func(s *lifecycle.Step) (err error) {
		p.result().Route, err = s.Rejoin(req.PlayerId, expiry)
		return err
	}), nil
}
