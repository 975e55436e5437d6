package transitagent

import (
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	gathering = musterv1.MatchState_MATCH_STATE_GATHERING
	assembled = musterv1.MatchState_MATCH_STATE_ASSEMBLED
	running   = musterv1.MatchState_MATCH_STATE_RUNNING
	ended     = musterv1.MatchState_MATCH_STATE_ENDED
	aborted   = musterv1.MatchState_MATCH_STATE_ABORTED

	// quietLookInterval is for a match that only its game is expected to change.
	quietLookInterval = 20 * time.Second
)

// match is the arena's side of one match. Each answer goes through apply and then reconcile, so the order
// in which news comes does not matter.
type match struct {
	arena  *arena
	id     string
	view   *wirev1.MatchView // the newest; nil until a coordinator has shown that the match exists
	watch  agent.Watch
	asked  int // ops under way
	seated []seat

	roster              *musterv1.Match // as the game was told; nil until then
	fills               int32           // that the roster shows
	sought              int32           // the most fills that a look has been made for
	number              uint64          // its place among the matches that the game was told of
	onRoster, onVacated []func()
	revoked             []string            // the players whose revocation the game was told of
	told                musterv1.MatchState // the last state that had its event

	inherited bool // it was here before this run of the agent
	lost      bool // the game that had it fell silent
	sendHome  bool
	moves     int // under way
	forgotten bool
}

// seat is a player who was admitted.
type seat struct {
	player string
	sent   bool // on a move home, or past one
	// The player has left a match that has backfill, and a coordinator is being told or has been.
	vacating, vacated bool
	leaves            int // how often that has begun
}

func (s *seat) timesLeft() int {
	if s == nil {
		return 0
	}
	return s.leaves
}

func (m *match) over() bool { return m.view.GetState() >= ended }

// ask sends an op about the match, applies the view in its answer, and calls then.
func (m *match) ask(policy link.Policy, caller *link.Caller, request *wirev1.Op, then func(link.Answer)) {
	m.asked++
	m.arena.Link.Submit(&link.Op{Policy: policy, Caller: caller, Target: m.watch.Coordinator, Done: func(answer link.Answer) {
		m.watch.Answered(answer)
		m.apply(answer.Result.GetMatch())
		then(answer)
		m.asked--
		m.reconcile()
	}}, request)
}

// apply takes a view, unless a newer one has overtaken it. An old view's roster is still good.
func (m *match) apply(view *wirev1.MatchView) {
	if view == nil || m.forgotten {
		return
	}
	if m.view == nil || view.Version >= m.view.Version {
		changed := view.Version != m.view.GetVersion()
		m.view = view
		longest := agent.LookInterval
		if view.State >= running && len(m.seated)+len(view.Revoked) >= len(m.roster.GetSeats()) {
			changed, longest = false, quietLookInterval
		}
		m.watch.Heard(m.arena.Core, changed, longest)
	}
	switch {
	case view.Roster == nil:
	case m.roster == nil && m.concernsGame():
		m.fills = view.Fills
		m.announce(view.Roster)
	case m.roster != nil && view.Fills > m.fills:
		m.refill(view)
	}
}

func (m *match) rosterIsCurrent() bool { return m.roster != nil && m.fills >= m.view.Fills }

// concernsGame is false before a match is placed, and for one that came and went without touching this server.
func (m *match) concernsGame() bool {
	return m.view.GetState() >= gathering && (m.view.SlotHeld || !m.over() || len(m.seated) > 0 || m.inherited)
}

func (m *match) announce(roster *musterv1.Match) {
	a := m.arena
	a.announced++
	m.roster, m.number = roster, a.announced
	a.Emit(m.rosterEvent(roster))
	if m.inherited {
		for _, s := range roster.Seats {
			if player := s.GetPlayer().GetId(); s.State == musterv1.SeatState_SEAT_STATE_ARRIVED {
				m.seat(player, a.Presence.MayBeHere(player))
			}
		}
	}
	m.releaseWaiters()
}

func (m *match) releaseWaiters() {
	for _, release := range m.onRoster {
		release()
	}
	m.onRoster = nil
}

func (m *match) seatOf(player string) *seat {
	if i := slices.IndexFunc(m.seated, func(s seat) bool { return s.player == player }); i >= 0 {
		return &m.seated[i]
	}
	return nil
}

func (m *match) seat(player string, here bool) {
	a := m.arena
	if s := m.seatOf(player); s != nil {
		s.vacated = false
	} else {
		m.seated = append(m.seated, seat{player: player})
		a.Tracker.Returned(player)
	}
	a.ForgetMigrant(player)
	a.Presence.Hold(player, m, here)
	a.Presence.Seat(player, m.id)
}

// reconcile tells the game what is new, moves players home, and forgets a match that needs nothing more.
// It is harmless to repeat.
func (m *match) reconcile() {
	m.arena.Unsettle()
	switch {
	case m.forgotten:
	case m.roster != nil:
		m.tell()
		m.followRoster()
		draining := m.arena.Draining() // Then Evacuate moves the players.
		if !draining && (m.view.State == aborted || m.over() && m.sendHome) {
			m.moveHome()
		}
		if m.over() && !m.view.SlotHeld && m.moves == 0 && m.asked == 0 && (!draining || !m.holdsAnyone()) {
			m.forget()
		}
	case m.asked > 0:
	case m.concernsGame():
		m.look(agent.Fresh, nil)
	case m.view == nil || m.over():
		m.forget()
	}
}

func (m *match) tell() {
	for _, revoked := range m.view.Revoked {
		if !slices.Contains(m.revoked, revoked.PlayerId) {
			m.revoked = append(m.revoked, revoked.PlayerId)
			m.arena.Emit(&musterv1.Event{Kind: &musterv1.Event_SeatRevoked{SeatRevoked: revoked}})
		}
	}
	if m.told != m.view.State {
		m.told = m.view.State
		if event := m.stateEvent(); event != nil {
			m.arena.Emit(event)
		}
	}
}

func (m *match) rosterEvent(roster *musterv1.Match) *musterv1.Event {
	return &musterv1.Event{Kind: &musterv1.Event_Match{Match: roster}}
}

// stateEvent is what the match's state asks of the game, or nil. The game's own calls ask nothing of it.
func (m *match) stateEvent() *musterv1.Event {
	switch view := m.view; {
	case view.State == assembled:
		return &musterv1.Event{Kind: &musterv1.Event_Assembled{
			Assembled: &musterv1.Assembled{MatchId: m.id, Missing: slices.Clone(m.revoked)},
		}}
	case view.State == aborted && view.Reason != musterv1.Reason_REASON_MATCH_ABORTED:
		return &musterv1.Event{Kind: &musterv1.Event_MatchOver{
			MatchOver: &musterv1.MatchOver{MatchId: m.id, Reason: view.Reason, SlotHeld: view.SlotHeld},
		}}
	default:
		return nil
	}
}

// currentRoster brings the roster up to date with what has been heard since.
func (m *match) currentRoster() *musterv1.Match {
	roster := m.roster.CloneVT()
	roster.State, roster.Reason = m.view.State, m.view.Reason
	for _, s := range roster.Seats {
		player := s.GetPlayer().GetId()
		if i := slices.IndexFunc(m.view.Revoked, func(r *musterv1.SeatRevoked) bool { return r.PlayerId == player }); i >= 0 {
			s.State, s.Reason = musterv1.SeatState_SEAT_STATE_REVOKED, m.view.Revoked[i].Reason
		} else if taken := m.seatOf(player); taken != nil && (taken.vacating || taken.vacated) {
			s.State = musterv1.SeatState_SEAT_STATE_LEFT
		} else if taken != nil || roster.State == assembled {
			s.State = musterv1.SeatState_SEAT_STATE_ARRIVED
		}
	}
	return roster
}

// forget leaves the match only to the ops that still point at it, whose late views it then ignores.
func (m *match) forget() {
	a := m.arena
	for _, s := range m.seated {
		a.Presence.Release(s.player, m)
	}
	if m.over() {
		a.finished.add(a.Now, m.id)
	}
	m.forgotten = true
	m.releaseWaiters()
	delete(a.matches, m.id)
}

// look reads the match again, and calls then, if it is set.
func (m *match) look(freshness wirev1.Freshness, then func()) {
	known := m.view != nil
	look := &wirev1.LookMatch{MatchId: m.id, Freshness: freshness, Roster: !m.rosterIsCurrent()}
	m.watch.Begin()
	m.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_LookMatch{LookMatch: look}}, func(answer link.Answer) {
		again := m.watch.End(m.arena.Core, answer)
		switch missing := known && wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_NOT_FOUND; {
		case m.forgotten:
		case again:
			m.look(agent.Hinted, nil)
		case missing && freshness != agent.Fresh:
			m.look(agent.Fresh, nil)
		case m.roster == nil && freshness == agent.Fresh && known && answer.Result.GetMatch().GetRoster() == nil:
			m.forget() // Asking again would get no further. If it holds a slot, the server's view brings it back.
		case missing && !m.played(): // Only its game ends a running match.
			m.vanish(aborted)
		}
		if then != nil {
			then()
		}
	})
}

// played reports whether the game may be running the match. One that only an old copy shows as running has had nobody seated here.
func (m *match) played() bool { return m.view.State == running && (m.inherited || len(m.seated) > 0) }

// vanish closes a match whose record has gone, which takes a long absence or a loss of data.
func (m *match) vanish(state musterv1.MatchState) {
	last := &wirev1.MatchView{Id: m.id, Version: m.view.Version, State: m.view.State, Reason: m.view.Reason}
	if !m.over() {
		last.State, last.Reason = state, musterv1.Reason_REASON_DESTINATION_LOST
	}
	m.apply(last)
}

// PlayerLeft implements presence.Holder. A seat stays its player's, who may reconnect, until backfill takes it.
func (m *match) PlayerLeft() {
	if m.roster.GetBackfill() || m.roster != nil && m.arena.Draining() {
		m.reconcile()
	}
}
