package telemetry

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// maxModes bounds the mode label over a process's life, however often the configuration changes.
	maxModes = 256
	// other stands for the values of a label beyond its limit.
	other = "(other)"
)

var (
	waitBuckets   = []float64{0.01, 0.05, 0.25, 1, 2.5, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600}
	ratingBuckets = []float64{0, 1, 2.5, 5, 10, 25, 50, 100, 150, 200, 300, 500, 1000}
)

// transition is a change to a ticket, a seat or a match.
type transition uint8

const (
	queued transition = iota
	assigned
	returned
	arrived
	cancelled
	expired
	failed
	admitted
	missed
	left
	made
	filled
	started
	ended
	aborted
	transitions
)

var transitionWords = [transitions]string{
	"queued", "assigned", "returned", "arrived", "cancelled", "expired", "failed",
	"admitted", "missed", "left",
	"made", "filled", "started", "ended", "aborted",
}

// usual holds, by reason, the transitions that are shown as 0 before they first happen, since rate() cannot
// see a series being born.
var usual = map[musterv1.Reason][]transition{
	musterv1.Reason_REASON_UNSPECIFIED:      {queued, assigned, arrived, admitted, made, started, ended},
	musterv1.Reason_REASON_CANCELLED:        {cancelled},
	musterv1.Reason_REASON_NO_MATCH:         {expired},
	musterv1.Reason_REASON_NO_CAPACITY:      {expired},
	musterv1.Reason_REASON_LOBBY_LOST:       {failed},
	musterv1.Reason_REASON_NO_SHOW:          {returned, missed},
	musterv1.Reason_REASON_TELEPORT_FAILED:  {returned, missed},
	musterv1.Reason_REASON_DESTINATION_LOST: {returned, aborted},
}

// counts holds the metrics that come from events.
type counts struct {
	registry                     *prometheus.Registry
	tickets, seats, matches      *prometheus.CounterVec
	wait, spread, teamGap        *prometheus.HistogramVec
	inTransit, migrated, dropped prometheus.Counter

	// modes belongs to the goroutine that calls add.
	modes map[string]*modeCounts
}

// modeCounts keeps one mode's series at hand, because finding one by its labels takes a hash and a lock.
type modeCounts struct {
	*counts
	name                  string
	wait, spread, teamGap prometheus.Observer
	// byReason is indexed by transition, and then by reason.
	byReason [transitions][]prometheus.Counter
}

func newCounts() *counts {
	registry := prometheus.NewRegistry()
	with := promauto.With(registry)
	counter := func(name, help string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"mode", "transition", "reason"})
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"mode"})
	}
	migrations := with.NewCounterVec(prometheus.CounterOpts{
		Name: "muster_migrations_total", Help: "Players from closing servers, by what became of them.",
	}, []string{"outcome"})
	return &counts{
		registry: registry,
		tickets:  counter("muster_ticket_transitions_total", "Tickets that changed state."),
		seats:    counter("muster_seat_transitions_total", "Players who took, missed or left a seat in a match."),
		matches:  counter("muster_match_transitions_total", "Matches that changed state."),
		wait:     histogram("muster_ticket_wait_seconds", "How long assigned tickets waited for their match.", waitBuckets),
		spread:   histogram("muster_match_rating_spread", "A new match's highest ticket rating less its lowest.", ratingBuckets),
		teamGap:  histogram("muster_match_team_gap", "A new match's highest team mean less its lowest.", ratingBuckets),

		inTransit: migrations.WithLabelValues("in_transit"),
		migrated:  migrations.WithLabelValues("migrated"),
		dropped:   migrations.WithLabelValues("dropped"),
		modes:     map[string]*modeCounts{},
	}
}

// declare makes a mode's usual series exist. Any goroutine may call it.
func (c *counts) declare(mode string) {
	m := c.newMode(mode)
	for reason, all := range usual {
		for _, t := range all {
			m.series(t, reason)
		}
	}
}

func (c *counts) newMode(name string) *modeCounts {
	return &modeCounts{
		counts: c, name: name,
		wait: c.wait.WithLabelValues(name), spread: c.spread.WithLabelValues(name), teamGap: c.teamGap.WithLabelValues(name),
	}
}

func (c *counts) mode(name string) *modeCounts {
	if m := c.modes[name]; m != nil {
		return m
	}
	if len(c.modes) >= maxModes {
		name = other
	}
	if c.modes[name] == nil {
		c.modes[name] = c.newMode(name)
	}
	return c.modes[name]
}

func (c *counts) add(event *musterv1.HistoryEvent) {
	switch event.Kind {
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_IN_TRANSIT:
		c.inTransit.Inc()
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_MIGRATED:
		c.migrated.Inc()
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED:
		c.dropped.Inc()
	default:
		// The cancel of a ticket that was never queued has no mode.
		if event.Mode != "" {
			c.mode(event.Mode).add(event)
		}
	}
}

func (m *modeCounts) add(event *musterv1.HistoryEvent) {
	const none = musterv1.Reason_REASON_UNSPECIFIED
	switch event.Kind {
	case musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED:
		m.count(queued, none)
	case musterv1.HistoryKind_HISTORY_KIND_TICKET_RETURNED:
		m.count(returned, event.Reason)
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED:
		m.count(admitted, none)
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_MISSED:
		m.count(missed, event.Reason)
	case musterv1.HistoryKind_HISTORY_KIND_PLAYER_LEFT:
		m.count(left, none)
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_MADE:
		m.count(made, none)
		m.spread.Observe(event.Match.GetSpread())
		m.teamGap.Observe(event.Match.GetTeamGap())
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_FILLED:
		m.count(filled, none)
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_STARTED:
		m.count(started, none)
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_ENDED:
		m.count(ended, none)
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED:
		m.count(aborted, event.Reason)
	default:
	}
	switch event.TicketState {
	case musterv1.TicketState_TICKET_STATE_ARRIVED:
		m.count(arrived, none)
	case musterv1.TicketState_TICKET_STATE_CANCELLED:
		m.count(cancelled, event.Reason)
	case musterv1.TicketState_TICKET_STATE_EXPIRED:
		m.count(expired, event.Reason)
	case musterv1.TicketState_TICKET_STATE_FAILED:
		m.count(failed, event.Reason)
	default:
	}
	for seat := range tickets(event.Match) {
		m.count(assigned, none)
		m.wait.Observe(seat.WaitSeconds)
	}
}

func (m *modeCounts) count(t transition, reason musterv1.Reason) {
	if m.byReason[t] == nil {
		m.byReason[t] = make([]prometheus.Counter, len(musterv1.Reason_name))
	}
	known := m.byReason[t]
	// A reason can come from a game, which may send any number.
	if reason < 0 || int(reason) >= len(known) {
		reason = musterv1.Reason_REASON_UNSPECIFIED
	}
	if known[reason] == nil {
		known[reason] = m.series(t, reason)
	}
	known[reason].Inc()
}

func (m *modeCounts) series(t transition, reason musterv1.Reason) prometheus.Counter {
	family := m.tickets
	if t >= made {
		family = m.matches
	} else if t >= admitted {
		family = m.seats
	}
	return family.WithLabelValues(m.name, transitionWords[t], cmp.Or(wire.Label(reason), "none"))
}
