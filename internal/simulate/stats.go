package simulate

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mustermm/muster/coordinator/match"
)

// Stats describes the tickets in one range of ratings.
type Stats struct {
	Label            string
	Tickets, Expired int
	// Waits are in seconds. An expired ticket counts with its whole life.
	WaitMean, WaitMedian, WaitP99 float64
	// Spread and TeamGap are means over matches, each counted in a range by its share of tickets there.
	Spread, TeamGap float64
	// Ping is the mean over the matched tickets that gave pings, if HasPing.
	Ping    float64
	HasPing bool

	waits []float64 // ascending
}

// Overall describes all of the run's tickets.
func (r *Run) Overall() Stats { return r.stats("all", math.Inf(-1), math.Inf(1)) }

// ByBand describes each of the mode's rating bands that had tickets.
func (r *Run) ByBand() []Stats {
	borders := r.Mode.Bands
	if len(borders) == 0 {
		return nil
	}
	first, last := borders[0], borders[len(borders)-1]
	bands := []Stats{r.stats(fmt.Sprintf("under %d", first), math.Inf(-1), float64(first))}
	for i, high := range borders[1:] {
		bands = append(bands, r.stats(fmt.Sprintf("%d-%d", borders[i], high), float64(borders[i]), float64(high)))
	}
	bands = append(bands, r.stats(fmt.Sprintf("%d and up", last), float64(last), math.Inf(1)))
	return slices.DeleteFunc(bands, func(s Stats) bool { return s.Tickets == 0 })
}

type mean struct{ sum, weight float64 }

func (m *mean) add(value, weight float64) { m.sum, m.weight = m.sum+value*weight, m.weight+weight }

func (m *mean) value() float64 { return m.sum / max(m.weight, math.SmallestNonzeroFloat64) }

func (r *Run) stats(label string, low, high float64) Stats {
	s := Stats{Label: label}
	var wait, spread, gap, ping mean
	count := func(t *match.Ticket, left time.Time) bool {
		if t.Rating() < low || t.Rating() >= high {
			return false
		}
		seconds := left.Sub(t.Since()).Seconds()
		s.waits = append(s.waits, seconds)
		wait.add(seconds, 1)
		return true
	}
	for _, m := range r.Matches {
		for _, e := range m.Entries {
			if !count(e.Ticket, epoch.Add(m.At)) {
				continue
			}
			spread.add(m.Spread, 1/float64(len(m.Entries)))
			gap.add(m.TeamGap, 1/float64(len(m.Entries)))
			if ms, ok := arrivalOf(e.Ticket).Request.Latency[m.Region]; ok {
				ping.add(ms, 1)
			}
		}
	}
	for _, e := range r.Expired {
		if count(e.Ticket, e.Ticket.Expires()) {
			s.Expired++
		}
	}
	if s.Tickets = len(s.waits); s.Tickets > 0 {
		slices.Sort(s.waits)
		s.WaitMean, s.WaitMedian, s.WaitP99 = wait.value(), s.waits[s.Tickets/2], s.waits[s.Tickets*99/100]
		s.Spread, s.TeamGap, s.Ping, s.HasPing = spread.value(), gap.value(), ping.value(), ping.weight > 0
	}
	return s
}

var columns = []string{"tickets", "expired", "mean wait", "median", "p99", "spread", "team gap", "ping"}

// cells spells s under columns.
func (s *Stats) cells() []string {
	spread, gap, ping := "-", "-", "-"
	if s.Expired < s.Tickets {
		spread, gap = rating(s.Spread), rating(s.TeamGap)
	}
	if s.HasPing {
		ping = milliseconds(s.Ping)
	}
	return []string{fmt.Sprint(s.Tickets), fmt.Sprint(s.Expired), seconds(s.WaitMean), seconds(s.WaitMedian), seconds(s.WaitP99), spread, gap, ping}
}

func seconds(v float64) string      { return fmt.Sprintf("%.2f s", v) }
func milliseconds(v float64) string { return fmt.Sprintf("%.0f ms", v) }

func rating(v float64) string {
	if v < 1 {
		return fmt.Sprintf("%.2g", v)
	}
	return fmt.Sprintf("%.1f", v)
}

func (r *Run) headline() string {
	return fmt.Sprintf("%d matches from %d tickets, target wait %v", len(r.Matches), len(r.arrivals), r.Mode.Rules.TargetWait)
}

// notes tell what the figures leave out: refusals, custom rules that were not run, and why tickets expired.
func (r *Run) notes() []string {
	var notes []string
	if r.Refused > 0 {
		notes = append(notes, fmt.Sprintf("%d refused; the first: %v", r.Refused, r.Refusal))
	}
	for _, plugin := range r.Mode.Rules.Plugins {
		if plugin.Rule == nil {
			notes = append(notes, fmt.Sprintf("the custom rule %q is not part of this program, and was not applied", plugin.Name))
		}
	}
	// Explanations of one kind differ only in their figures.
	withoutFigures := strings.NewReplacer("0", "", "1", "", "2", "", "3", "", "4", "", "5", "", "6", "", "7", "", "8", "", "9", "", ".", "", "-", "")
	kinds := map[string][]string{}
	for _, e := range r.Expired {
		kind := withoutFigures.Replace(e.Why.Detail)
		kinds[kind] = append(kinds[kind], e.Why.Detail)
	}
	commonest := slices.SortedFunc(maps.Values(kinds), func(a, b []string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a[0], b[0])
	})
	for _, details := range commonest[:min(3, len(commonest))] {
		notes = append(notes, fmt.Sprintf("%d expired like this: %s", len(details), details[0]))
	}
	return notes
}

// WriteSummary prints each run's figures, overall and by rating band.
func WriteSummary(w io.Writer, runs []*Run) error {
	var text strings.Builder
	for i, r := range runs {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "%s: %s\n", r.Mode.Name, r.headline())
		rows := "rating\t" + strings.Join(columns, "\t") + "\t\n"
		for _, s := range append(r.ByBand(), r.Overall()) {
			rows += s.Label + "\t" + strings.Join(s.cells(), "\t") + "\t\n"
		}
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
		_, _ = io.WriteString(table, rows) // a strings.Builder cannot fail
		_ = table.Flush()
		for _, note := range r.notes() {
			fmt.Fprintf(&text, "  %s\n", note)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
