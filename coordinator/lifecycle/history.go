package lifecycle

import (
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Each of these logs an event and returns it, so that the caller can add what is special to its kind.

func (s *Step) log(event *musterv1.HistoryEvent) *musterv1.HistoryEvent {
	s.Tx.Log(event)
	return event
}

func (s *Step) logTicket(kind musterv1.HistoryKind, key record.Key, t *storev1.Ticket) *musterv1.HistoryEvent {
	return s.log(&musterv1.HistoryEvent{
		Kind: kind, Mode: t.Request.GetMode(), Lobby: key.Lobby, TicketId: key.ID, MatchId: t.Match, Reason: t.Reason, Trace: t.Trace,
		WaitSeconds: float64(s.Now-t.Since) / 1000,
	})
}

func (s *Step) logMatch(kind musterv1.HistoryKind, id string, m *storev1.Match) *musterv1.HistoryEvent {
	return s.log(&musterv1.HistoryEvent{Kind: kind, Mode: m.GetMode(), MatchId: id, Server: m.GetServer(), Reason: m.GetReason()})
}

func (s *Step) logRoster(kind musterv1.HistoryKind, id string, m *storev1.Match, parties []*storev1.Party, hold *storev1.Hold) *musterv1.HistoryEvent {
	event := s.logMatch(kind, id, m)
	event.Match = roster(id, m, parties, hold)
	for _, party := range parties {
		if party.Trace == "" {
			continue
		}
		if event.PartyTraces == nil {
			event.PartyTraces = map[int32]string{}
		}
		event.PartyTraces[party.Number] = party.Trace
	}
	return event
}

func (s *Step) logSeat(kind musterv1.HistoryKind, id string, m *storev1.Match, party *storev1.Party, seat *storev1.Seat) *musterv1.HistoryEvent {
	event := s.logMatch(kind, id, m)
	event.PlayerId, event.TicketId, event.Lobby, event.Reason, event.Trace = seat.Player.Id, party.Ticket, party.Source, seat.Reason, party.Trace
	return event
}

// logIfDropped records a migrating player who lost their seat, and whom no server is left to send again.
func (s *Step) logIfDropped(m *storev1.Match, party *storev1.Party, seat *storev1.Seat) {
	lost := seat.Reason == musterv1.Reason_REASON_NO_SHOW || seat.Reason == musterv1.Reason_REASON_DESTINATION_LOST
	if m.Migration && lost && (seat.Departed || s.gone(party.Source)) {
		s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED, "", m, party, seat).Server = party.Source
	}
}

func (s *Step) logArrival(id string, m *storev1.Match, party *storev1.Party, seat *storev1.Seat, again bool) {
	switch {
	case m.Hall:
		s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_IN_TRANSIT, "", m, party, seat)
	case m.Migration:
		s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_MIGRATED, "", m, party, seat)
	case !isMove(m):
		event := s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED, id, m, party, seat)
		if !again && fateOf(party) == allArrived {
			event.TicketState, event.WaitSeconds = musterv1.TicketState_TICKET_STATE_ARRIVED, float64(party.Waited)/1000
		}
	}
}
