package lifecycle

import (
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Start marks a match as running. It writes only the server, so that many starts share one write.
func (s *Step) Start(server, id string) error {
	m, hold, err := s.own(server, id)
	switch {
	case err != nil:
		return err
	case !playable(hold):
		return wrongState(id, "is over")
	case hold.State == reserved:
		s.setHold(server, id, running)
		s.logMatch(musterv1.HistoryKind_HISTORY_KIND_MATCH_STARTED, id, m)
		if m.GetBackfill() && s.Env.Policy(m.Mode).AutoBackfill {
			s.setFilling(server, id, true)
		}
	}
	return nil
}

// End finishes a match. Anyone who is still expected loses their seat.
func (s *Step) End(server string, req *musterv1.EndMatchRequest) error {
	id := req.MatchId
	m, hold, err := s.own(server, id)
	if err != nil {
		return err
	}
	if playable(hold) {
		// Backfill can make an assembled match expect players again, so there the write must be tested.
		if m.GetPhase() == gathering || m.GetPhase() == assembled && m.Backfill {
			m = s.editMatch(id)
			s.revoke(id, m, musterv1.Reason_REASON_MATCH_ENDED, "", isExpected)
			m.Phase = assembled
		}
		s.setHold(server, id, over)
		s.logMatch(musterv1.HistoryKind_HISTORY_KIND_MATCH_ENDED, id, m).Result = req.Result
	}
	if req.Release {
		s.dropHold(server, id)
	}
	return nil
}

// Abort gives up a match at its server's wish.
func (s *Step) Abort(server string, req *musterv1.AbortMatchRequest) error {
	id := req.MatchId
	m, hold, err := s.own(server, id)
	switch {
	case err != nil:
		return err
	case playable(hold) && m != nil:
		reason := musterv1.Reason_REASON_MATCH_ABORTED
		if s.server(server).Draining {
			reason = musterv1.Reason_REASON_SERVER_CLOSED
		}
		s.abort(id, reason, req.Detail)
	case playable(hold):
		s.setHold(server, id, over)
	case m != nil && m.Phase != aborted:
		return wrongState(id, "has ended")
	}
	if req.Release {
		s.dropHold(server, id)
	}
	return nil
}

// Release frees the slot of a match that is over.
func (s *Step) Release(server, id string) error {
	_, hold, err := s.own(server, id)
	if err != nil {
		return err
	}
	if playable(hold) {
		return wrongState(id, "is not over; end or abort it first")
	}
	s.dropHold(server, id)
	return nil
}

// LookMatch checks that a match is this server's, and makes sure of one that seems to have ended:
// that is also how a match looks beside a copy of its server from before it was placed.
func (s *Step) LookMatch(server, id string) error {
	m, hold, err := s.own(server, id)
	if err == nil && !playable(hold) && m.GetPhase() != aborted {
		s.Tx.Confirm(record.MatchKey(id))
		s.Tx.Confirm(record.ServerKey(server))
	}
	return err
}

// Tend acts on whatever is due for a hold: a lost server, seats past their deadline, a match that
// was never started.
func (s *Step) Tend(serverID, id string) {
	server, m := s.server(serverID), s.placed(serverID, id)
	hold := holdOf(server, id)
	if hold == nil {
		s.Tx.Confirm(record.ServerKey(serverID))
		return
	}
	// Whether the match is late is decided by a record that may not be written.
	s.Tx.Confirm(record.MatchKey(id))

	if at := lostAt(server, hold); at != 0 && s.Now >= at {
		if m != nil && hold.State != over && (!isMove(m) || m.Phase != assembled) {
			s.abort(id, musterv1.Reason_REASON_DESTINATION_LOST, "")
		}
		s.dropHold(serverID, id)
		return
	}

	late := func(_ *storev1.Party, seat *storev1.Seat) bool {
		return seat.State == expected && s.Now >= seat.Deadline
	}
	switch {
	case anySeat(m, late):
		m = s.editMatch(id)
		s.revoke(id, m, musterv1.Reason_REASON_NO_SHOW, "", late)
		s.settleMatch(id, m)
	case m.GetPhase() != assembled || hold.State != reserved || s.Now < m.Deadline:
	case isMove(m):
		s.dropHold(serverID, id)
	default:
		s.abort(id, musterv1.Reason_REASON_NOT_STARTED, "")
	}
	s.reschedule(serverID, id)
}

// abort ends a match before its time. A slot that nobody reached is free at once; any other waits
// for the game to be ready again.
func (s *Step) abort(id string, reason musterv1.Reason, detail string) {
	m := s.editMatch(id)
	m.Phase, m.Reason = aborted, reason
	s.revoke(id, m, reason, detail, isExpected)
	if m.Server == "" {
		return
	}
	if !isMove(m) {
		s.logMatch(musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED, id, m)
	}
	m.Started = holdOf(s.editServer(m.Server), id).GetState() == running
	if isMove(m) || !m.Started && !anySeat(m, hasArrived) {
		s.dropHold(m.Server, id)
		return
	}
	s.setHold(m.Server, id, over)
	if !m.Started {
		// Those who arrived are owed their wait, and their next ticket finds it through these records.
		s.rewriteTickets(id, m, true)
	}
}

// own returns a server's match and its hold. One of the two may have been forgotten.
func (s *Step) own(server, id string) (*storev1.Match, *storev1.Hold, error) {
	m, hold := s.match(id), holdOf(s.server(server), id)
	if m == nil {
		s.Tx.Confirm(record.MatchKey(id))
	}
	if m == nil && hold == nil || m != nil && (m.Server != server || isMove(m)) {
		return nil, nil, wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "matchId: this server has no match %q", id)
	}
	return m, hold, nil
}

// placed returns a match only if it is on this server. A server can register a hold under any name.
func (s *Step) placed(server, id string) *storev1.Match {
	if m := s.match(id); m.GetServer() == server {
		return m
	}
	return nil
}

func wrongState(id, why string) error {
	return wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "matchId: match %q %s", id, why)
}

func isMove(m *storev1.Match) bool { return m.Mode == "" }
