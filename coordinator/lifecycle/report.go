package lifecycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Report is a ticket and its past as an operator may see them. It is nil whenever TicketView is.
func Report(r record.Reader, key record.Key, now int64) *musterv1.TicketReport {
	view := TicketView(r, key, now)
	if view == nil {
		return nil
	}
	t := record.Get[*storev1.Ticket](r, key)
	report := &musterv1.TicketReport{Lobby: key.Lobby, Ticket: view.Ticket, Request: t.Request, Trace: t.Trace}
	note := func(at int64, match, format string, args ...any) {
		report.Timeline = append(report.Timeline, &musterv1.Moment{
			SecondsAgo: float64(max(0, now-at)) / 1000, MatchId: match, What: fmt.Sprintf(format, args...),
		})
	}
	if t.Request != nil {
		note(t.Since, "", "queued for %s", t.Request.Mode)
	}
	for _, setback := range t.Setbacks {
		if setback.Reason == musterv1.Reason_REASON_MOVED {
			note(setback.At, "", "moved with its players to another server")
		} else {
			note(setback.At, setback.Match, "lost its match: %s", wire.Words(setback.Reason))
		}
	}
	switch t.Phase {
	case matched:
		m := record.Get[*storev1.Match](r, record.MatchKey(t.Match))
		if view.Moving {
			note(t.LeftAt, "", "set off with its players for %s", m.Server)
		} else {
			note(t.LeftAt, t.Match, "matched%s", suffix(" on ", m.GetServer()))
		}
		if m == nil {
			break
		}
		for _, seat := range partyOf(m, key).GetSeats() {
			if seat.State != expected {
				note(seat.Settled, view.Ticket.MatchId, "%s: %s%s", seat.Player.Id, wire.Words(seat.State), suffix(", ", wire.Words(seat.Reason)))
			}
		}
	case moved:
		note(t.Ended, "", "handed over to %s", t.MovedTo)
	case cancelled, expired, failed:
		note(t.Ended, t.Match, "%s%s%s", wire.Words(view.Ticket.State), suffix(": ", wire.Words(t.Reason)), suffix("; ", t.Detail))
	default:
	}
	slices.SortStableFunc(report.Timeline, func(a, b *musterv1.Moment) int { return cmp.Compare(b.SecondsAgo, a.SecondsAgo) })
	return report
}

func suffix(separator, text string) string {
	if text == "" {
		return ""
	}
	return separator + text
}
