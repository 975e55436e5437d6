package coordinator

import (
	"cmp"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func (a asker) admit(req *musterv1.AdmitRequest) (*job, error) {
	if err := wire.CheckID("playerId", req.PlayerId); err != nil {
		return nil, err
	}
	id, _ := wire.SplitAccessCode(req.AccessCode)
	if wire.CheckID("", id) != nil {
		return nil, lifecycle.ErrWrongCode
	}
	j := a.job(lifecycle.Any, costOfWrite/2, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
		admission, err := s.Admit(a.call.server, req.PlayerId, req.AccessCode)
		if err != nil {
			return err
		}
		if a.result().Admission = admission; admission.Response.MatchId != "" {
			a.result().Match = lifecycle.MatchView(s.Tx, a.call.server, id, false)
		} else {
			admission.Ticket = lifecycle.HandedOver(s.Tx, id, req.PlayerId, s.Now)
		}
		return nil
	})
	j.patient = true
	return j, nil
}

func (a asker) lookMatch(look *wirev1.LookMatch) (*job, error) {
	id, server := look.MatchId, a.call.server
	if look.Freshness == wirev1.Freshness_FRESHNESS_HINTED && a.inOrder(lifecycle.Arena) {
		if a.result().Match = a.peekMatch(server, id, look.Roster); a.result().Match != nil {
			return nil, nil
		}
	}
	j, err := a.matchJob(id, look.Roster, func(s *lifecycle.Step) error { return s.LookMatch(server, id) })
	if err == nil {
		j.Relaxed = look.Freshness != wirev1.Freshness_FRESHNESS_UNSPECIFIED
	}
	return j, err
}

func (a asker) startMatch(req *musterv1.StartMatchRequest) (*job, error) {
	return a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Start(a.call.server, req.MatchId) })
}

func (a asker) abortMatch(req *musterv1.AbortMatchRequest) (*job, error) {
	j, err := a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Abort(a.call.server, req) })
	if err = cmp.Or(err, wire.CheckText("detail", req.Detail, wire.MaxDetailBytes)); err != nil {
		return nil, err
	}
	j.cost = 8 * costOfWrite
	return j, nil
}

func (a asker) endMatch(req *musterv1.EndMatchRequest) (*job, error) {
	if err := wire.CheckResult(req.Result); err != nil {
		return nil, err
	}
	return a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.End(a.call.server, req) })
}

func (a asker) releaseMatch(req *musterv1.ReleaseMatchRequest) (*job, error) {
	return a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Release(a.call.server, req.MatchId) })
}

func (a asker) vacate(req *wirev1.Vacate) (*job, error) {
	if err := wire.CheckIDs("playerIds", req.PlayerIds, wire.MaxMatchPlayers); err != nil {
		return nil, err
	}
	return a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Vacate(a.call.server, req) })
}

func (a asker) backfill(req *wirev1.Backfill) (*job, error) {
	return a.matchJob(req.MatchId, false, func(s *lifecycle.Step) error { return s.Backfill(a.call.server, req) })
}

// matchJob makes an arena's job that is answered with the match. Most write only the server, which many share.
func (a asker) matchJob(id string, roster bool, run func(*lifecycle.Step) error) (*job, error) {
	if err := wire.CheckID("matchId", id); err != nil {
		return nil, err
	}
	j := a.job(lifecycle.Arena, costOfRead, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
		err := run(s)
		if err == nil {
			a.result().Match = lifecycle.MatchView(s.Tx, a.call.server, id, roster)
		}
		return err
	})
	j.shows, j.patient = id, true
	return j, nil
}
