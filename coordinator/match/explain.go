package match

import (
	"fmt"
	"math"
	"math/bits"
	"strings"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// stage is how far a search got before something stopped it. The furthest is the one to report.
type stage int

const (
	stageNone stage = iota
	stageSpread
	stagePing
	stageBound // party sizes, or a rule's bound
	stageRule
	stageSupply // the neighbourhood as a whole fails a bound
	stageTeamRule
	stagePartyGap
	stageTeamGap
	stagePlugin
)

type obstacle struct {
	stage stage
	rule  *Constraint
	about string // the players who are lacking, or the plug-in
}

func (o *obstacle) raise(other obstacle) {
	if other.stage > o.stage {
		*o = other
	}
}

func (s *search) blame(o obstacle) { s.obstacle.raise(o) }

func (b *bound) obstacle(at stage) obstacle { return obstacle{at, b.rule, b.lacking} }

func waiting(cause musterv1.WaitingFor, format string, args ...any) *musterv1.Waiting {
	return &musterv1.Waiting{Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// Explain says what holds a ticket back and, if there is anything to go on, for how much longer. It costs
// a few ordinary searches, and changes no match.
func (p *Pool) Explain(t *Ticket, now time.Time) *musterv1.Waiting {
	if !p.holds(t) {
		return &musterv1.Waiting{}
	}
	at := min(now.UnixNano(), t.expires-1)
	if t.queue == &p.lapsed {
		return t.verdict
	}
	s, open := &p.search, p.openRegions(t)
	if s.run(t, at, open, &usualEffort, wantAny) {
		why := waiting(musterv1.WaitingFor_WAITING_FOR_BETTER_MATCH,
			"a match is possible, and the target wait of %v leaves time to look for a better one", p.mode.TargetWait)
		why.EstimatedSeconds = new(0.0)
		if !s.run(t, at, open, &usualEffort, wantDue) && s.due != never {
			why.EstimatedSeconds = new(time.Duration(s.due - at).Seconds())
		}
		return why
	}
	why := p.diagnose(t, at)
	if why.Cause != musterv1.WaitingFor_WAITING_FOR_CAPACITY && open != 0 {
		why.EstimatedSeconds = p.estimate(t, at)
	}
	return why
}

func (t *Ticket) allLanes() uint64 { return 1<<t.lanes - 1 }

// diagnose explains a ticket that has no match where there is room.
func (p *Pool) diagnose(t *Ticket, now int64) *musterv1.Waiting {
	const rule = musterv1.WaitingFor_WAITING_FOR_RULE
	m, s, wait := p.mode, &p.search, t.wait(now)
	if s.run(t, now, t.allLanes(), &usualEffort, wantAny) {
		if closed := t.allLanes() &^ p.openRegions(t); closed != 0 {
			return p.noRoom(t, closed)
		}
		return waiting(musterv1.WaitingFor_WAITING_FOR_BETTER_MATCH, "a match was possible, but the matcher was not run in time")
	}
	need, nearby := m.minPlayers(waits{wait, wait}), 0
	for i := range int(t.lanes) {
		nearby = max(nearby, t.lane(i).players)
	}
	switch {
	case t.lanes == 0:
		return waiting(rule, "ping: the best is %g ms, to %s, and the limit is %g ms so far", t.pings[0].ms, t.Region(), m.Ping.after(wait))
	case p.players < need:
		return waiting(musterv1.WaitingFor_WAITING_FOR_PLAYERS, "%d of the %d players needed are queued", p.players, need)
	case t.group.players < need:
		return waiting(rule, "%d of the %d players needed have the same %s", t.group.players, need, m.groupedBy())
	case nearby < need:
		return waiting(rule, "region: %d of the %d players needed can play in %s", nearby, need, p.regionNames(t, t.allLanes()))
	}
	switch o := s.obstacle; {
	case o.stage == stagePlugin:
		return waiting(rule, "the custom rule %q refuses the matches in reach", o.about)
	case o.stage == stageTeamGap:
		return waiting(rule, "team_gap: the players in reach make no teams within %.4g of each other", m.TeamGap.after(wait))
	case o.stage == stagePartyGap:
		return waiting(rule, "party_gap: no party of a like size is in reach for the other side")
	case o.stage == stagePing:
		return waiting(rule, "ping: the players in reach share no region within %g ms", m.Ping.after(wait))
	case o.stage <= stageSpread || o.stage == stageRule && s.inRange < need:
		if len(m.Spread.Stages) == 0 {
			return waiting(musterv1.WaitingFor_WAITING_FOR_PLAYERS, "fewer than the %d players needed stay queued long enough", need)
		}
		return waiting(rule, "spread: too few players are within %.4g of rating %.4g", m.Spread.after(wait), t.rating)
	case o.rule == nil:
		return waiting(rule, "teams: the parties in reach do not add up to teams of the right sizes")
	case o.about != "":
		return waiting(rule, "the rule %q needs more %s", o.rule.Name, o.about)
	default:
		return waiting(rule, "the rule %q keeps the players in reach apart", o.rule.Name)
	}
}

func (p *Pool) noRoom(t *Ticket, regions uint64) *musterv1.Waiting {
	build := ""
	if t.key.build != "" {
		build = fmt.Sprintf(" of build %q", t.key.build)
	}
	return waiting(musterv1.WaitingFor_WAITING_FOR_CAPACITY, "no server%s has room in %s", build, p.regionNames(t, regions))
}

// regionNames names the best few of t's regions in a set.
func (p *Pool) regionNames(t *Ticket, regions uint64) string {
	var names []string
	for ; regions != 0 && len(names) < 3; regions &= regions - 1 {
		names = append(names, p.mode.Regions[t.pings[bits.TrailingZeros64(regions)].region])
	}
	return strings.Join(names, " or ")
}

func (m *Mode) groupedBy() string {
	names := "build"
	for i := range m.Constraints {
		if c := &m.Constraints[i]; c.partitions() {
			names += " and " + m.Attributes[c.Attribute].Name
		}
	}
	return names
}

// estimate is the sooner of two guesses: when the limits will have widened enough for those who are
// queued now, and how long it takes for enough others to arrive.
func (p *Pool) estimate(t *Ticket, now int64) *float64 {
	const widenings = 6
	m, wait := p.mode, t.wait(now)
	seconds := p.arrivalEstimate(t, now)
	for at, i := m.nextWidening(wait), 0; i < widenings && t.since+int64(at) < t.expires && (at-wait).Seconds() < seconds; i++ {
		if p.search.run(t, t.since+int64(at), t.allLanes(), &usualEffort, wantAny) {
			seconds = (at - wait).Seconds()
		}
		at = m.nextWidening(max(at, wait+(at-wait)*3/2))
	}
	if math.IsInf(seconds, 1) {
		return nil
	}
	return &seconds
}

func (p *Pool) arrivalEstimate(t *Ticket, now int64) float64 {
	tr, wait := &t.lane(0).traffic, t.wait(now)
	if tr.matched == 0 || len(tr.recent) == 0 {
		return math.Inf(1)
	}
	tr.refresh()
	reach := p.mode.Spread.after(wait)
	from, to := tr.span(t.rating-reach, t.rating+reach)
	rate := tr.rate(now, p.patience.horizon) * float64(to-from) / float64(len(tr.sorted))
	missing := max(1, p.mode.minPlayers(waits{wait, wait})-t.lane(0).players)
	if seconds := max(tr.meanWait, float64(missing)/rate); seconds < time.Hour.Seconds() {
		return seconds
	}
	return math.Inf(1)
}
