package coordinator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const maxServersPage = 10_000

// GetStatus describes the whole cluster, from the cluster record and this coordinator's memory.
func (a Admin) GetStatus(ctx context.Context, req *musterv1.GetStatusRequest) (*musterv1.GetStatusResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.GetStatusResponse) error {
		servers, err := onLoop(ctx, a.c, a.c.fleet.Servers)
		cluster, rules := a.c.members.cluster(), a.c.rules.Load()
		out.Coordinator, out.ConfigVersion, out.Fleet = a.c.opts.ID, int32(rules.version), fleet.Summarise(servers)
		out.Migration, out.TargetBuild, out.Rollout = cluster.Tallies.GetMigration(), cluster.TargetBuild, cluster.Rollout
		out.Streams, out.Shards = *a.c.streams.Load(), shardStatuses(cluster, rules.shards)
		out.Coordinators, out.Modes = memberStatuses(cluster), modeStatuses(cluster, rules.names, out.Shards)
		if out.Time = timestamppb.Now(); req.Samples {
			out.Samples = a.c.members.samples()
		}
		return err
	})
}

func shardStatuses(cluster *storev1.Cluster, shards []shard.Shard) []*musterv1.ShardStatus {
	leases := make(map[string]*storev1.Lease, len(cluster.Leases))
	for _, lease := range cluster.Leases {
		leases[lease.Shard] = lease
	}
	statuses := make([]*musterv1.ShardStatus, len(shards))
	for i, s := range shards {
		name := s.Name()
		statuses[i] = &musterv1.ShardStatus{
			Name: name, Mode: s.Mode, Region: s.Region, From: int32(s.From * shard.CellWidth), To: int32(s.To * shard.CellWidth),
			Coordinator: leases[name].GetHolder(), Load: float64(leases[name].GetLoad()), Depth: cmp.Or(leases[name].GetDepth(), &musterv1.Depth{}),
		}
	}
	return statuses
}

func memberStatuses(cluster *storev1.Cluster) (statuses []*musterv1.CoordinatorStatus) {
	for _, member := range cluster.Members {
		status := &musterv1.CoordinatorStatus{Id: member.Id, ConfigVersion: int32(member.Config)}
		if silence := time.Duration(cluster.Now-member.Renewed) * time.Millisecond; silence > 2*shard.RenewEvery {
			status.SilentSeconds = silence.Seconds()
		}
		for _, lease := range cluster.Leases {
			if lease.Holder == member.Id {
				status.Shards, status.Load = status.Shards+1, status.Load+float64(lease.Load)
			}
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func modeStatuses(cluster *storev1.Cluster, modes []string, shards []*musterv1.ShardStatus) (statuses []*musterv1.ModeStatus) {
	depths := make(map[string]*musterv1.Depth, len(modes))
	for _, mode := range modes {
		depths[mode] = &musterv1.Depth{}
		statuses = append(statuses, &musterv1.ModeStatus{
			Mode: mode, Paused: slices.Contains(cluster.PausedModes, mode), Depth: depths[mode],
			Tally: cmp.Or(cluster.Tallies.GetModes()[mode], &musterv1.Tally{}),
		})
	}
	for _, s := range shards {
		sum := depths[s.Mode]
		sum.Tickets, sum.Players = sum.Tickets+s.Depth.Tickets, sum.Players+s.Depth.Players
		sum.OldestSeconds = max(sum.OldestSeconds, s.Depth.OldestSeconds)
		sum.NoCapacity = sum.NoCapacity || s.Depth.NoCapacity && s.Depth.Tickets > 0
	}
	return statuses
}

// GetDemand says, by region, how many players wait and how many slots are free.
func (a Admin) GetDemand(ctx context.Context, _ *musterv1.GetDemandRequest) (*musterv1.GetDemandResponse, error) {
	status, err := a.GetStatus(ctx, &musterv1.GetStatusRequest{})
	if err != nil {
		return nil, err
	}
	out := &musterv1.GetDemandResponse{}
	for _, region := range a.c.rules.Load().Regions {
		demand := &musterv1.Demand{Region: region}
		for _, s := range status.Shards {
			if s.Region == region {
				if demand.PlayersWaiting += s.Depth.Players; s.Depth.NoCapacity {
					demand.PlayersWithoutCapacity += s.Depth.Players
				}
			}
		}
		for _, group := range status.Fleet {
			open := group.Role == musterv1.ServerRole_SERVER_ROLE_ARENA && group.State == musterv1.ServerState_SERVER_STATE_OPEN
			if open && group.Region == region && !wire.Simulated(group.Build) {
				demand.FreeSlots += max(0, group.Capacity-group.Used)
			}
		}
		out.Regions = append(out.Regions, demand)
	}
	return out, nil
}

// ListServers lists the fleet, or the part of it that a server browser should show.
func (a Admin) ListServers(ctx context.Context, req *musterv1.ListServersRequest) (*musterv1.ListServersResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.ListServersResponse) error {
		servers, err := onLoop(ctx, a.c, a.c.fleet.Servers)
		servers = slices.DeleteFunc(servers, func(s *musterv1.ServerStatus) bool {
			public := s.Role == musterv1.ServerRole_SERVER_ROLE_LOBBY && s.State == musterv1.ServerState_SERVER_STATE_OPEN && !s.Private &&
				s.Address != "" && !wire.Simulated(s.Build)
			return s.Id <= req.After || req.Public && !public ||
				cmp.Or(req.Role, s.Role) != s.Role || cmp.Or(req.Region, s.Region) != s.Region || cmp.Or(req.Build, s.Build) != s.Build
		})
		slices.SortFunc(servers, func(x, y *musterv1.ServerStatus) int { return cmp.Compare(x.Id, y.Id) })
		out.Servers, out.More = servers[:min(len(servers), maxServersPage)], len(servers) > maxServersPage
		return err
	})
}
