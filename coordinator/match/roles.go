package match

import "github.com/mustermm/muster/internal/wire"

// casting gives a team's players their roles: a maximum bipartite matching, by augmenting paths.
type casting struct {
	players int
	accepts [wire.MaxMatchPlayers]uint8
	plays   [wire.MaxMatchPlayers]uint8 // a role's index plus one, or zero
	open    [MaxRoles]int
	visited uint8
}

// fill casts the players of group and of extra, which may be nil, and returns how many seats stay open.
func (s *casting) fill(c *Constraint, group []*Ticket, extra *Ticket) (open int) {
	for r, role := range c.Roles {
		s.open[r] = role.Seats
		open += role.Seats
	}
	for _, t := range group {
		s.players += copy(s.accepts[s.players:], c.of(t).roles)
	}
	if extra != nil {
		s.players += copy(s.accepts[s.players:], c.of(extra).roles)
	}
	for player := 0; player < s.players && open > 0; player++ {
		if s.visited = 0; s.place(player, len(c.Roles)) {
			open--
		}
	}
	return open
}

func (s *casting) place(player, roles int) bool {
	for r := range uint8(roles) {
		if s.accepts[player]&^s.visited&(1<<r) == 0 {
			continue
		}
		s.visited |= 1 << r
		if s.vacate(r, roles) {
			s.plays[player] = r + 1
			return true
		}
	}
	return false
}

// vacate finds a seat in a role, if need be by moving one of its players to another.
func (s *casting) vacate(role uint8, roles int) bool {
	if s.open[role] > 0 {
		s.open[role]--
		return true
	}
	for other := range s.players {
		if s.plays[other] == role+1 && s.place(other, roles) {
			return true
		}
	}
	return false
}

// assignRoles sets the roles of one team's entries, which hold the tickets of group.
func (c *Constraint) assignRoles(group []*Ticket, entries []Entry) {
	var cast casting
	cast.fill(c, group, nil)
	names := make([]string, cast.players)
	for i := range names {
		if role := cast.plays[i]; role > 0 {
			names[i] = c.Roles[role-1].Name
		}
	}
	for i, t := range group {
		n := t.Players()
		entries[i].Roles, names = names[:n:n], names[n:]
	}
}
