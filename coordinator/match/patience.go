package match

import (
	"math"
	"time"
)

// never is a time that does not come.
const never = math.MaxInt64

// patience decides how long a legal match is held back in the hope of a closer one.
//
// With r players a second arriving over a range of ratings w wide, waiting the target T gathers n players
// within about n·w/(r·T). That is the yardstick. A match is due once its cost falls under the yardstick,
// times a factor that grows with its tickets' wait, times a leniency that feedback steers.
type patience struct {
	steering
	mode    *Mode
	horizon time.Duration // over which arrival rates are taken
	// longestHold is the wait at which a ticket gets any legal match. It is longer where that puts more
	// players in a poor one.
	longestHold time.Duration
	// growth is the power of the wait with which the acceptable cost grows. A few players do best to take
	// a good match when they see one; a crowd does best to leave in waves.
	growth float64
	// localShare is the power with which the yardstick follows the local w/r rather than the usual one.
	// Where players are few, part of the difference is paid in spread and the rest in wait.
	localShare float64

	// usual is the logarithm of w/r for the pool's typical arrival.
	usual    float64
	arrivals int // since observed
	observed int64
	samples  float64
}

func newPatience(m *Mode) patience {
	p := patience{
		steering: newSteering(m.TargetWait), mode: m, horizon: max(5*m.TargetWait, 10*time.Second),
		longestHold: m.TargetWait * time.Duration(12+m.maxPlayers/4),
		growth:      min(0.6, 0.08+float64(m.maxPlayers)/200),
		localShare:  max(0.22, 0.5-float64(m.maxPlayers)/350),
	}
	// A pair is made by one arrival, so it gains least from waiting and most from knowing the local rate well.
	if m.maxPlayers == 2 {
		p.growth, p.localShare, p.horizon = 0.05, 0.57, max(12*m.TargetWait, p.horizon)
	}
	return p
}

// observe follows the usual w/r, given the traffic of an arrival's lane. It lags by some minutes, so that
// a passing rush or lull is shared between spread and wait too.
func (p *patience) observe(tr *traffic, now int64) {
	const every, memory, longest = 8, 200, 20 * time.Minute
	// In a flood, a few looks a second are plenty.
	if p.arrivals++; p.target == 0 || p.samples >= memory/4 && (p.arrivals < every || now-p.observed < int64(p.horizon)/1000) {
		return
	}
	age := float64(now-p.observed) / float64(longest)
	p.arrivals, p.observed = 0, now
	if tr.refresh(); tr.typical > 0 {
		p.samples = min(p.samples+0.25, memory)
		p.usual += (math.Log(tr.typical/tr.rate(now, p.horizon)) - p.usual) * min(1, max(1/p.samples, age))
	}
}

// yardstick is the cost that a match may have when its tickets have waited the target. rate is tr's.
func (p *patience) yardstick(tr *traffic, rate float64, g *tally, now int64) float64 {
	// A silence in which this many players were expected is no accident.
	const missed = 30
	silence := time.Duration(now - tr.last).Seconds()
	if rate == 0 || tr.players <= float64(g.players) || silence > p.target/2 && rate*silence > missed {
		return math.Inf(1) // nobody else seems to be coming
	}
	tr.refresh()
	width := max(tr.sparseness((g.low+g.high)/2), g.high-g.low)
	if width == 0 {
		width = p.mode.Spread.scale(200)
	}
	spacing := math.Log(width / rate)
	if p.samples > 0 {
		spacing = p.localShare*spacing + (1-p.localShare)*p.usual
	}
	// A match of more tickets ends more waiting, so it is worth more.
	const ticketShare = 0.4
	solos := math.Log(float64(g.tickets) / float64(g.players))
	return float64(p.mode.maxPlayers) / p.target * math.Exp(p.leniency()+spacing+ticketShare*solos)
}

// due is when a match stops being worth holding back.
func (p *patience) due(now int64, g *tally, cost, yardstick float64) int64 {
	hold := 0.0 // seconds from now
	if cost > p.mode.negligible {
		worth := p.target * math.Exp(math.Log(cost/yardstick)/p.growth)
		hold = min(worth-g.waited/float64(g.tickets), (p.longestHold - g.oldest).Seconds())
	}
	if g.players < p.mode.maxPlayers {
		hold = max(hold, (p.mode.TargetWait - g.oldest).Seconds())
	}
	return min(now+int64(math.Round(hold*float64(time.Second))), g.lastCall)
}
