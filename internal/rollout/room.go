package rollout

import (
	"cmp"
	"fmt"
	"slices"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	lobby = musterv1.ServerRole_SERVER_ROLE_LOBBY
	arena = musterv1.ServerRole_SERVER_ROLE_ARENA
	hall  = musterv1.ServerRole_SERVER_ROLE_HALL

	open     = musterv1.ServerState_SERVER_STATE_OPEN
	draining = musterv1.ServerState_SERVER_STATE_DRAINING
	silent   = musterv1.ServerState_SERVER_STATE_SILENT

	// partyRoom is the fewest free seats on one lobby that count, since a party is never split to use them up.
	partyRoom = 5
)

type server = musterv1.ServerStatus

// room is what a build can still take, after everyone who is already being moved.
type room struct {
	build   string
	seats   int32 // in all regions
	regions map[string]*regionRoom
}

type regionRoom struct {
	seats, slots int32
	// public is whether the region has a public lobby of any build. If not, its players go to other regions.
	public          bool
	lobbies, arenas []*server // those of the build that can be sent players
}

func roomOn(build string, fleet []*server) *room {
	r := &room{build: build, regions: map[string]*regionRoom{}}
	for _, s := range fleet {
		region, public := r.region(s.Region), s.Role == lobby && !s.Private
		region.public = region.public || public
		if s.Build != build || s.State != open || s.Address == "" {
			continue
		}
		free := max(0, s.Capacity-s.Used)
		if s.Role == arena {
			region.arenas, region.slots = append(region.arenas, s), region.slots+free
		} else if public {
			if region.lobbies = append(region.lobbies, s); free >= min(partyRoom, s.Capacity) {
				region.seats, r.seats = region.seats+free, r.seats+free
			}
		}
	}
	for _, s := range fleet {
		if s.State == draining || s.State == open && s.Role == hall {
			r.take(s)
		}
	}
	return r
}

func (r *room) region(name string) *regionRoom {
	if r.regions[name] == nil {
		r.regions[name] = &regionRoom{}
	}
	return r.regions[name]
}

// players counts those who will need a seat when a server closes, the ones on their way to it included.
func players(s *server) int32 {
	if s.Role == arena {
		return s.Population
	}
	return s.Used
}

func (r *room) take(s *server) {
	region := r.region(s.Region)
	region.seats, r.seats = region.seats-players(s), r.seats-players(s)
	if needsSuccessor(s) {
		region.slots -= s.Used
	}
}

// needsSuccessor is true of an arena, even an idle one, unless its host starts one for each match.
func needsSuccessor(s *server) bool { return s.Role == arena && !s.OnDemand }

// lacks says why an open server cannot be drained yet, or is empty.
func (r *room) lacks(s *server) string {
	if s.Role == hall { // Its players have been counted, and it goes last.
		return ""
	}
	region, seats := r.region(s.Region), r.seats
	if region.public {
		seats = min(seats, region.seats)
	}
	switch {
	case s.Role == lobby && region.public && len(region.lobbies) == 0:
		return fmt.Sprintf("no public lobby of build %q is open in region %q", r.build, s.Region)
	case players(s) > max(0, seats):
		return fmt.Sprintf("%q has %d players, and build %q has seats for %d", s.Id, players(s), r.build, max(0, seats))
	case !needsSuccessor(s):
		return ""
	case len(region.arenas) == 0:
		return fmt.Sprintf("no arena of build %q is open in region %q", r.build, s.Region)
	case s.Used > max(0, region.slots):
		return fmt.Sprintf("%q has %d matches, and build %q has slots for %d", s.Id, s.Used, r.build, max(0, region.slots))
	}
	for _, mode := range s.Modes {
		if !slices.ContainsFunc(region.arenas, func(a *server) bool { return len(a.Modes) == 0 || slices.Contains(a.Modes, mode) }) {
			return fmt.Sprintf("no arena of build %q hosts mode %q in region %q", r.build, mode, s.Region)
		}
	}
	return ""
}

// fill picks up to size of the candidates that fit together, in their order. If none does, it says why.
func (r *room) fill(candidates []*server, size int) (wave []*server, lack string) {
	for _, s := range candidates {
		if why := r.lacks(s); why != "" {
			lack = cmp.Or(lack, why)
			continue
		}
		if s.Role != hall {
			r.take(s)
		}
		if wave = append(wave, s); len(wave) == size {
			break
		}
	}
	return wave, lack
}
