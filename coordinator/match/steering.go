package match

import "time"

// aim is the share of the target wait that is steered for, so that chance leaves the mean under it.
const aim = 0.9

// Limits on the steering. They keep a spell in which the target cannot be met, or costs nothing to meet,
// from being paid for long afterwards.
const (
	minMemory, maxMemory = 400, 5000
	maxDebt, maxCredit   = 0.6, 0.35
	minLevel, maxLevel   = -2, 4
)

// steering is a proportional-integral controller on the total wait. It knows nothing of ratings or
// regions, and a new one starts near where most modes settle.
type steering struct {
	target float64 // seconds
	// debt is the waiting done beyond what was allowed, in target waits.
	debt float64
	// level moves until the debt is repaid.
	level float64
	// memory is the number of tickets over which a correction is spread. It grows with seen, the tickets
	// of about the last hour: a new or quiet pool adapts fast, and a busy one is not shaken by chance.
	memory, seen float64
	// share is this pool's part of the mode's tickets. Together the pools have the memory of one.
	share float64
}

func newSteering(target time.Duration) steering {
	return steering{target: target.Seconds(), level: -0.18, memory: minMemory, share: 1}
}

// leniency is the logarithm of the factor by which to relax the standard for a match.
func (s *steering) leniency() float64 { return s.level + s.correction() }

// correction grows faster than the debt, so that chance moves it little and a real change moves it a lot.
func (s *steering) correction() float64 {
	x := s.debt / s.memory
	return x/2 + 20*x*x*x
}

// accrue counts waiting as it happens, so that a pool that stalls is noticed before anyone leaves it.
func (s *steering) accrue(tickets int, elapsed time.Duration) {
	if s.target > 0 {
		s.debt = min(maxDebt*s.memory, s.debt+float64(tickets)*elapsed.Seconds()/s.target)
		s.seen /= 1 + elapsed.Hours()
	}
}

// leave credits the wait that a departing ticket was allowed; n is -1 for one that comes back.
func (s *steering) leave(n float64, waiting int) {
	s.seen = max(0, s.seen+n)
	// A correction shows only once the pool has turned over, so a large pool is steered more gently.
	s.memory = max(min(minMemory*s.share+0.4*s.seen, maxMemory*s.share), 8*float64(waiting), s.memory-1)
	s.debt = min(max(s.debt-n*aim, -maxCredit*s.memory), maxDebt*s.memory)
	s.level = min(max(s.level+n*s.correction()/(1.5*s.memory), minLevel), maxLevel)
}
