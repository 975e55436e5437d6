package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Servers describes every server that is registered or still has a match, in no order.
func (r *Registry) Servers() []*musterv1.ServerStatus {
	all := make([]*musterv1.ServerStatus, 0, len(r.servers))
	for _, s := range r.servers {
		if lifecycle.Needed(s.record) {
			all = append(all, s.status())
		}
	}
	return all
}

func (s *server) status() *musterv1.ServerStatus {
	record, beat := s.record, s.beat.Load()
	status := &musterv1.ServerStatus{
		Id: s.id, Role: musterv1.ServerRole(record.Role), State: musterv1.ServerState_SERVER_STATE_OPEN,
		Address: record.Address, Region: record.Region, Build: record.Build, Private: record.Private, Modes: record.Modes,
		Population: beat.GetPopulation(), Capacity: record.Capacity, Used: int32(len(record.Holds)), OnDemand: record.OnDemand,
	}
	if record.Role != wirev1.Role_ROLE_ARENA {
		status.Used = lifecycle.Taken(record, beat)
	}
	if !s.fresh || record.GoneAt != 0 {
		status.State = musterv1.ServerState_SERVER_STATE_SILENT
	} else if record.Draining {
		status.State = musterv1.ServerState_SERVER_STATE_DRAINING
	}
	return status
}

// Summarise adds up servers by role, region, build and state.
func Summarise(servers []*musterv1.ServerStatus) []*musterv1.FleetStatus {
	type key struct {
		role          musterv1.ServerRole
		region, build string
		state         musterv1.ServerState
	}
	groups := map[key]*musterv1.FleetStatus{}
	for _, s := range servers {
		k := key{s.Role, s.Region, s.Build, s.State}
		g := groups[k]
		if g == nil {
			g = &musterv1.FleetStatus{Role: s.Role, Region: s.Region, Build: s.Build, State: s.State}
			groups[k] = g
		}
		g.Servers, g.Population, g.Used = g.Servers+1, g.Population+s.Population, g.Used+s.Used
		if s.Address != "" {
			g.Capacity += s.Capacity
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *musterv1.FleetStatus) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Region, b.Region), cmp.Compare(a.Build, b.Build), cmp.Compare(a.State, b.State))
	})
}
