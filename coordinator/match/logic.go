package match

import "slices"

// late reports whether c is a rule that admits can only prune for, and that a whole match must be judged by.
func (c *Constraint) late() bool { return c.Kind == Compare || c.Parts != nil }

// readsTeams reports whether c depends on who is in which team. Its parts have been linked.
func (c *Constraint) readsTeams() bool {
	return c.PerTeam || c.Comparison.Sides[0].readsTeams() || c.Comparison.Sides[1].readsTeams() || slices.ContainsFunc(c.parts, (*Constraint).readsTeams)
}

// tellsApart reports whether c treats two teams differently.
func (c *Constraint) tellsApart(j, k int) bool {
	left, right := &c.Comparison.Sides[0], &c.Comparison.Sides[1]
	return c.covers(j) != c.covers(k) || left.covers(j) != left.covers(k) || right.covers(j) != right.covers(k)
}

// partsAdmit is admits for Any, All and None. vetted says that c has admitted the group, which is not so of
// a part of Any: the group may have come this far through another.
func (c *Constraint) partsAdmit(group []*Ticket, t *Ticket, seats int, w waits, vetted bool) bool {
	vetted = vetted && c.Kind == All
	admits := func(part *Constraint) bool {
		switch {
		case part.Parts != nil:
			return part.partsAdmit(group, t, seats, w, vetted)
		case part.PerTeam && (part.Kind != Require || !part.everyTeam): // it says nothing until teams are formed
			return true
		default:
			return part.admits(group, t, seats, w) && (vetted || part.admitsAll(group, seats, w))
		}
	}
	switch {
	case c.Kind == None || c.dropped(w):
		return true
	case c.Kind == Any:
		return slices.ContainsFunc(c.parts, admits)
	default:
		return !slices.ContainsFunc(c.parts, func(part *Constraint) bool { return !admits(part) })
	}
}

// can reports whether c can come out as wanted for a match's tickets. While teams is nil, a rule that reads
// them can come out either way.
func (c *Constraint) can(wanted bool, tickets []*Ticket, teams [][]*Ticket, w waits) bool {
	switch {
	case c.dropped(w):
		return wanted
	case c.Parts != nil:
		// One part decides that Any holds, or that All or None does not. Otherwise it takes them all.
		oneDecides, partWanted := wanted == (c.Kind == Any), wanted != (c.Kind == None)
		return oneDecides == slices.ContainsFunc(c.parts, func(part *Constraint) bool { return part.can(partWanted, tickets, teams, w) == oneDecides })
	case teams == nil && c.readsTeams():
		return true
	case c.Kind == Compare && teams == nil:
		return c.compares([][]*Ticket{tickets}, w) == wanted
	case c.Kind == Compare:
		return c.compares(teams, w) == wanted
	case !c.PerTeam:
		return c.holds(tickets, headcount(tickets), w) == wanted
	}
	for k, team := range teams {
		if c.covers(k) && !c.holds(team, headcount(team), w) {
			return !wanted
		}
	}
	return wanted
}

// allowsSeat reports whether a running match, with t in one of its teams, obeys the rules that admits does
// not settle. It leaves out the minimum of a Count or Roles rule, which later seats may still reach.
func (m *Mode) allowsSeat(seated []seatedTeam, team int, t *Ticket, w waits) bool {
	if len(m.seatRules) == 0 {
		return true
	}
	teams := make([][]*Ticket, len(seated))
	for k := range seated {
		teams[k] = seated[k].tickets
	}
	teams[team] = append(slices.Clip(teams[team]), t)
	return firstBroken(m.seatRules, slices.Concat(teams...), teams, w) == nil
}

// firstBroken is the first of some rules that a match's teams break, or nil.
func firstBroken(rules []*Constraint, tickets []*Ticket, teams [][]*Ticket, w waits) *Constraint {
	for _, c := range rules {
		if !c.can(true, tickets, teams, w) {
			return c
		}
	}
	return nil
}
