package coordinator

import (
	"cmp"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func (p planner) admit(req *musterv1.AdmitRequest) (*job, error) {
	if err := wire.CheckID("playerId", req.PlayerId); err != nil {
		return nil, err
	}
	id, _ := wire.SplitAccessCode(req.AccessCode)
	if wire.CheckID("", id) != nil {
		return nil, lifecycle.ErrWrongCode
	}
	j := p.job(lifecycle.Any, costOfWrite/2, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
		admission, err := s.Admit(p.call.server, req.PlayerId, req.AccessCode)
		if err != nil {
			return err
		}
		if p.result().Admission = admission; admission.Response.MatchId != "" {
			p.result().Match = lifecycle.MatchView(s.Tx, p.call.server, id, false)
		} else {
			admission.Ticket = lifecycle.HandedOver(s.Tx, id, req.PlayerId, s.Now)
		}
		return nil
	})
	j.patient = true
	return j, nil
}

func (p planner) lookMatch(look *wirev1.LookMatch) (*job, error) {
	id, server := look.MatchId, p.call.server
	if look.Freshness == wirev1.Freshness_FRESHNESS_HINTED && p.inOrder(lifecycle.Arena) {
		if p.result().Match = p.peekMatch(server, id, look.Roster); p.result().Match != nil {
			return nil, nil
		}
	}
	j, err := p.matchJob(id, look.Roster, func(s *lifecycle.Step) error { return s.LookMatch(server, id) })
	if err == nil {
		j.Relaxed = look.Freshness != wirev1.Freshness_FRESHNESS_UNSPECIFIED
	}
	return j, err
}

func (p planner) startMatch(req *musterv1.StartMatchRequest) (*job, error) {
	return p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Start(p.call.server, req.MatchId) })
}

func (p planner) abortMatch(req *musterv1.AbortMatchRequest) (*job, error) {
	j, err := p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Abort(p.call.server, req) })
	if err = cmp.Or(err, wire.CheckText("detail", req.Detail, wire.MaxDetailBytes)); err != nil {
		return nil, err
	}
	j.cost = 8 * costOfWrite
	return j, nil
}

func (p planner) endMatch(req *musterv1.EndMatchRequest) (*job, error) {
	if err := wire.CheckResult(req.Result); err != nil {
		return nil, err
	}
	return p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.End(p.call.server, req) })
}

func (p planner) releaseMatch(req *musterv1.ReleaseMatchRequest) (*job, error) {
	return p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Release(p.call.server, req.MatchId) })
}

func (p planner) vacate(req *wirev1.Vacate) (*job, error) {
	if err := wire.CheckIDs("playerIds", req.PlayerIds, wire.MaxMatchPlayers); err != nil {
		return nil, err
	}
	return p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Vacate(p.call.server, req) })
}

func (p planner) backfill(req *wirev1.Backfill) (*job, error) {
	return p.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Backfill(p.call.server, req) })
}

// matchJob makes an arena's job that is answered with the match. Most write only the server, which many share.
func (p planner) matchJob(id string, roster bool, run func(*lifecycle.Step) error) (*job, error) {
	if err := wire.CheckID("matchId", id); err != nil {
		return nil, err
	}
	j := p.job(lifecycle.Arena, costOfRead, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
		err := run(s)
		if err == nil {
			p.result().Match = lifecycle.MatchView(s.Tx, p.call.server, id, roster)
		}
		return err
	})
	j.shows, j.patient = id, true
	return j, nil
}
