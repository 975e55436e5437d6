package match

import (
	"math/bits"
	"strings"
)

// A bound is a sum over a match's tickets that no legal match exceeds, such as "players who will not
// heal". It lets a search refuse a ticket as it is picked, long before teams are formed, and see at a
// glance that a crowd lacks what a match needs. Bounds only prune: the rules decide.
type bound struct {
	rule *Constraint // nil for a bound on party sizes
	// lacking names the players that a crowd is short of when it fails the bound.
	lacking string
	// demand is a ticket's share of the sum.
	demand func(t *Ticket) int
	// limits gives the most that the sum may be, and how many players must add nothing to it.
	limits func(w waits) (room, others int)
}

// demand is a ticket's share of one bound.
type demand struct{ bound, amount int32 }

func (m *Mode) makeBounds() []bound {
	bounds := m.packingBounds()
	for i := range m.Constraints {
		c := &m.Constraints[i]
		if c.Nested {
			continue
		}
		switch c.Kind {
		case Require:
			bounds = append(bounds, m.requireBound(c))
		case Count:
			bounds = append(bounds, m.countBounds(c)...)
		case Roles:
			bounds = append(bounds, m.roleBounds(c)...)
		default:
		}
	}
	return bounds
}

// packingBounds catch parties that cannot be packed into the teams. Each weighs a party by a
// superadditive function of its size, so a team's parties never outweigh the team.
func (m *Mode) packingBounds() []bound {
	var bounds []bound
	add := func(weigh func(size int) int) {
		room := 0
		for _, team := range m.Teams {
			room += weigh(team.Size)
		}
		bounds = append(bounds, bound{
			demand: func(t *Ticket) int { return weigh(t.Players()) },
			limits: func(waits) (int, int) { return room, 0 },
		})
	}
	for k := 2; k <= min(m.largestTeam, 4); k++ {
		add(func(size int) int { return size / k })
		if 2*k > m.largestTeam+1 {
			continue
		}
		add(func(size int) int {
			switch {
			case size < k:
				return 0
			case size > m.largestTeam-k: // it leaves no room for a party of k
				return m.largestTeam
			default:
				return size
			}
		})
	}
	return bounds
}

// scope is the number of groups that c applies to, and the seats outside them.
func (m *Mode) scope(c *Constraint) (groups, elsewhere int) {
	if !c.PerTeam {
		return 1, 0
	}
	for k, team := range m.Teams {
		if c.covers(k) {
			groups++
		} else {
			elsewhere += team.Size
		}
	}
	return groups, elsewhere
}

func (m *Mode) requireBound(c *Constraint) bound {
	_, elsewhere := m.scope(c)
	return bound{
		rule: c, lacking: "players who meet it",
		demand: func(t *Ticket) int {
			if c.admits(nil, t, 0, waits{}) {
				return 0
			}
			return t.Players()
		},
		limits: func(w waits) (room, others int) {
			for k := range m.Teams {
				if c.covers(k) {
					others += m.minSize(k, w)
				}
			}
			return elsewhere, others
		},
	}
}

func (m *Mode) countBounds(c *Constraint) []bound {
	groups, elsewhere := m.scope(c)
	return []bound{{
		rule: c, lacking: "players whom it counts",
		demand: func(t *Ticket) int { return t.Players() - int(c.of(t).number) },
		limits: func(w waits) (int, int) {
			least := groups * c.Min.least(w)
			return m.maxPlayers - least, least
		},
	}, {
		rule: c, lacking: "players whom it does not count",
		demand: func(t *Ticket) int { return int(c.of(t).number) },
		limits: func(w waits) (int, int) {
			return elsewhere + groups*int(min(c.Max.most(w), float64(m.maxPlayers))), 0
		},
	}}
}

// roleBounds are Hall's condition: any set of roles needs as many willing players as it has seats.
// Small sets come first, so that a shortage is named as narrowly as it can be.
func (m *Mode) roleBounds(c *Constraint) []bound {
	groups, _ := m.scope(c)
	var bounds []bound
	for size := 1; size <= len(c.Roles); size++ {
		for set := range uint(1) << len(c.Roles) {
			if bits.OnesCount(set) == size {
				bounds = append(bounds, m.roleBound(c, uint8(set), groups))
			}
		}
	}
	return bounds
}

func (m *Mode) roleBound(c *Constraint, set uint8, teams int) bound {
	seats := 0
	var names []string
	for r, role := range c.Roles {
		if set&(1<<r) != 0 {
			seats += teams * role.Seats
			names = append(names, role.Name)
		}
	}
	return bound{
		rule: c, lacking: "players for " + strings.Join(names, " or "),
		demand: func(t *Ticket) (unwilling int) {
			for _, accepts := range c.of(t).roles {
				if accepts&set == 0 {
					unwilling++
				}
			}
			return unwilling
		},
		limits: func(waits) (int, int) { return m.maxPlayers - seats, seats },
	}
}

func (m *Mode) demands(t *Ticket) []demand {
	var demands []demand
	for i := range m.bounds {
		if amount := m.bounds[i].demand(t); amount > 0 {
			demands = append(demands, demand{int32(i), int32(amount)})
		}
	}
	return demands
}
