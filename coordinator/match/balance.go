package match

import (
	"math"
	"slices"
)

// balanced is a copy of the split in hand, improved by swapping parties of one size between the
// strongest or weakest team and another. Such swaps leave every size as it was.
func (s *seating) balanced() []side {
	sides := s.spare
	for k, side := range s.sides {
		side.tickets = append(sides[k].tickets[:0], side.tickets...)
		sides[k] = side
	}
	for range 2 * len(sides) {
		weakest, strongest := 0, 0
		for k := range sides {
			if sides[k].mean() < sides[weakest].mean() {
				weakest = k
			}
			if sides[k].mean() > sides[strongest].mean() {
				strongest = k
			}
		}
		gap := sides[strongest].mean() - sides[weakest].mean()
		if s.mode.gapWeight*gap <= s.mode.negligible/2 && s.mode.TeamGap.allows(gap, s.waits) {
			break
		}
		if lowered, raised := s.swapFrom(sides, strongest), s.swapFrom(sides, weakest); !lowered && !raised {
			break
		}
	}
	return sides
}

// swapFrom makes the legal swap that brings team k and another closest to the mean, if one helps.
func (s *seating) swapFrom(sides []side, k int) bool {
	a := &sides[k]
	closest, bestI, bestOther, bestJ := math.Abs(a.mean()), -1, 0, 0
	for other := range sides {
		b := &sides[other]
		for i, x := range a.tickets {
			for j, y := range b.tickets {
				if other == k || x.players != y.players {
					continue
				}
				shift := (y.rating - x.rating) * float64(x.players)
				worse := max(math.Abs(a.lean+shift)/float64(a.players), math.Abs(b.lean-shift)/float64(b.players))
				if worse < closest && s.takes(sides, k, i, y) && s.takes(sides, other, j, x) {
					closest, bestI, bestOther, bestJ = worse, i, other, j
				}
			}
		}
	}
	s.steps += len(a.tickets) * len(s.order) / 16
	if bestI < 0 {
		return false
	}
	b := &sides[bestOther]
	x, y := a.tickets[bestI], b.tickets[bestJ]
	shift := (y.rating - x.rating) * float64(x.players)
	a.tickets[bestI], b.tickets[bestJ] = y, x
	a.lean += shift
	b.lean -= shift
	return true
}

// takes reports whether team k's rules hold with t in place of its i-th ticket.
func (s *seating) takes(sides []side, k, i int, t *Ticket) bool {
	side := &sides[k]
	t, side.tickets[i] = side.tickets[i], t
	broken := slices.ContainsFunc(s.mode.teamRules[k], func(c *Constraint) bool { return !c.holds(side.tickets, side.most, s.waits) })
	side.tickets[i] = t
	return !broken
}
