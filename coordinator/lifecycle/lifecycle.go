// Package lifecycle is the state machine. It is pure: a Step takes records and the time, and leaves
// changed records and a list of effects.
//
//	event                 ticket                     match                   the server's hold
//	Enqueue               -> QUEUED
//	Cancel, Expire        QUEUED -> final
//	Claim                 QUEUED -> MATCHED          -> CLAIMED
//	Assign                                           CLAIMED -> GATHERING    -> RESERVED
//	Answer                FAILED if it declines      all accept, or ABORTED
//	Cancel, Dissolve      -> CANCELLED or RETURNED   CLAIMED -> ABORTED
//	Admit                 (reads as ARRIVED)         a seat arrives
//	Travel, Tend          -> RETURNED or FAILED      a seat is revoked
//	(no seat is expected)                            -> ASSEMBLED
//	Resume                RETURNED -> QUEUED or FAILED
//	Start                                                                    -> RUNNING
//	End                   -> RETURNED if expected    expected seats revoked  -> OVER
//	Abort, Tend           -> RETURNED if expected    -> ABORTED              -> OVER
//	Release                                                                  OVER -> gone
//	Vacate, Backfill                                 a seat is left          opens
//	Claim for backfill    QUEUED -> MATCHED          -> GATHERING again
//	Move                  -> MATCHED, to the move    -> GATHERING            -> RESERVED
//	Admit on a move       -> MOVED; RETURNED there   a seat arrives
//
// Any event may be repeated, delayed or overtaken. Each race has one record that both sides write:
// the player's between two tickets, the ticket's between Cancel and Claim, the match's between Admit
// and a revocation, and the server's between two matches that want one slot.
package lifecycle

import (
	"time"

	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// Short names for the states in the table above.
const (
	queued    = storev1.TicketPhase_TICKET_PHASE_QUEUED
	matched   = storev1.TicketPhase_TICKET_PHASE_MATCHED
	returned  = storev1.TicketPhase_TICKET_PHASE_RETURNED
	cancelled = storev1.TicketPhase_TICKET_PHASE_CANCELLED
	expired   = storev1.TicketPhase_TICKET_PHASE_EXPIRED
	failed    = storev1.TicketPhase_TICKET_PHASE_FAILED
	moved     = storev1.TicketPhase_TICKET_PHASE_MOVED

	claimed   = storev1.MatchPhase_MATCH_PHASE_CLAIMED
	gathering = storev1.MatchPhase_MATCH_PHASE_GATHERING
	assembled = storev1.MatchPhase_MATCH_PHASE_ASSEMBLED
	aborted   = storev1.MatchPhase_MATCH_PHASE_ABORTED

	reserved = storev1.HoldState_HOLD_STATE_RESERVED
	running  = storev1.HoldState_HOLD_STATE_RUNNING
	over     = storev1.HoldState_HOLD_STATE_OVER
)

const (
	// grace gives whoever keeps a timer the first go at it, before any reader settles what is overdue.
	grace = 2 * time.Second
	// resumeMargin is how long a lobby has to answer for a returned ticket, once its last order has run out.
	resumeMargin = 15 * time.Second
	// leastRetry is the least time that a ticket gets when it is queued again, unless its mode gives less.
	leastRetry = 30 * time.Second
	// moveLinger keeps a move's seats until the lobby's heartbeat counts the players itself.
	moveLinger = 5 * time.Second
	// AbandonAfter is how long a running match outlives its silent server, which may only be cut off.
	AbandonAfter = 10 * time.Minute
)

// Policy is the part of a mode that the state machine needs.
type Policy struct {
	TicketTTL      time.Duration
	ReserveTimeout time.Duration
	ArrivalTimeout time.Duration
	LoadTimeout    time.Duration
	StartTimeout   time.Duration
	MaxRequeues    int
	// ReadyCheck is how long players have to accept a match, or zero if they are not asked.
	// Cooldown is how long one who does not accept may not queue.
	ReadyCheck, Cooldown time.Duration
	// Backfill lets a running match take more players. With AutoBackfill it need not ask.
	Backfill, AutoBackfill bool
	// Seats is the most players of each team, by name.
	Seats map[string]int
	// RatingAttribute names the attribute that stands for a player's rating, if one does.
	RatingAttribute string
	// Rejoin keeps the way from a player to their match for as long as it runs.
	Rejoin bool
}

// Longest is how long a live ticket that no hold covers can go without being written.
func (p Policy) Longest() time.Duration {
	return max(p.TicketTTL, p.ReadyCheck+p.ReserveTimeout, p.Cooldown, p.ArrivalTimeout+resumeMargin) + grace
}

// Env is what a Step needs besides records.
type Env interface {
	// Policy falls back to the defaults for a move, and for a mode that has been removed.
	Policy(mode string) Policy
	// Version is that of the configuration in use.
	Version() uint64
	// Refuses says why the configuration in use has no place for a ticket, if it has none.
	Refuses(*storev1.Ticket) error
	// Secret returns an unguessable text.
	Secret() string
}

// EffectKind says what to do once a Step is committed.
type EffectKind uint8

// The effects.
const (
	// Post asks that the ticket be in its work queue.
	Post EffectKind = iota + 1
	// Retire says that the ticket's queue message, for this attempt, is no longer needed.
	Retire
	// HintTicket tells the server to look at the ticket.
	HintTicket
	// HintMatch tells the server to look at the match.
	HintMatch
	// HintServer tells the server to look at its own record.
	HintServer
	// Reserve asks for a server for the match, which everyone has accepted.
	Reserve
)

// Effect is about the ticket or match ID of a Server.
type Effect struct {
	Kind    EffectKind
	Attempt uint32
	Server  string
	ID      string
}

// Step applies one event.
type Step struct {
	Tx  record.Tx
	Env Env
	// Self is the coordinator that takes the step.
	Self    string
	Now     int64
	Effects []Effect
}

func (s *Step) emit(kind EffectKind, key record.Key, attempt uint32) {
	s.Effects = append(s.Effects, Effect{Kind: kind, Server: key.Lobby, ID: key.ID, Attempt: attempt})
}

func (s *Step) hintMatch(id string, m *storev1.Match) {
	if m.Server != "" && !isMove(m) {
		s.Effects = append(s.Effects, Effect{Kind: HintMatch, Server: m.Server, ID: id})
	}
}

func (s *Step) hintServer(id string) {
	s.Effects = append(s.Effects, Effect{Kind: HintServer, Server: id})
}

func (s *Step) after(d time.Duration) int64 { return s.Now + d.Milliseconds() }

func (s *Step) overdue(deadline int64) bool { return s.Now > deadline+grace.Milliseconds() }

func (s *Step) ticket(key record.Key) *storev1.Ticket { return record.Get[*storev1.Ticket](s.Tx, key) }

func (s *Step) match(id string) *storev1.Match {
	return record.Get[*storev1.Match](s.Tx, record.MatchKey(id))
}

func (s *Step) server(id string) *storev1.Server {
	return record.Get[*storev1.Server](s.Tx, record.ServerKey(id))
}

// matchOf returns the match of a MATCHED ticket. Nil means that it is long over and the ticket arrived.
func (s *Step) matchOf(t *storev1.Ticket) *storev1.Match {
	m := s.match(t.Match)
	if m == nil || m.Fills < t.Fills {
		s.Tx.Confirm(record.MatchKey(t.Match))
	}
	return m
}

func (s *Step) editTicket(key record.Key) *storev1.Ticket {
	t := s.Tx.Edit(key).(*storev1.Ticket)
	t.Version++
	return t
}

func (s *Step) editMatch(id string) *storev1.Match {
	m := s.Tx.Edit(record.MatchKey(id)).(*storev1.Match)
	m.Version++
	return m
}

func (s *Step) editServer(id string) *storev1.Server {
	server := s.Tx.Edit(record.ServerKey(id)).(*storev1.Server)
	// Starting from the time keeps versions rising when a forgotten server comes back.
	server.Written, server.Version = s.Now, max(server.Version+1, uint64(s.Now)<<10)
	return server
}
