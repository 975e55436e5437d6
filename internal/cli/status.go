package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// recentSeconds is the stretch of time that the status sums up.
const recentSeconds = 60

type statusCmd struct {
	reportFlags
	Shards bool `env:"-" help:"List every shard too."`
}

func (c *statusCmd) Run(out io.Writer) error {
	status, err := c.client().GetStatus(context.Background(), &musterv1.GetStatusRequest{Samples: !c.JSON})
	if err != nil {
		return err
	}
	return c.show(out, status, func(s *sheet) {
		s.line("Configuration %d, as coordinator %s sees the cluster.", status.ConfigVersion, status.Coordinator)
		describeModes(s, status)
		describeRecent(s, status)
		if c.Shards {
			describeShards(s, status.Shards)
		}
		describeCoordinators(s, status.Coordinators)
		describeFleet(s, status)
		s.table("STREAM", "SIZE", "LIMIT", "MESSAGES")
		for _, stream := range status.Streams {
			s.row(stream.Name, humanize.IBytes(uint64(stream.Bytes)), humanize.IBytes(uint64(stream.LimitBytes)), int64(stream.Messages))
		}
	})
}

func describeModes(s *sheet, status *musterv1.GetStatusResponse) {
	s.table("MODE", "TICKETS", "PLAYERS", "OLDEST", "STATE")
	for _, mode := range status.Modes {
		state := "matching"
		if mode.Paused {
			state = "paused"
		} else if mode.Depth.GetNoCapacity() {
			state = "no server has room"
		}
		s.row(mode.Mode, mode.Depth.GetTickets(), mode.Depth.GetPlayers(), oldestWait(mode.Depth), state)
	}
}

func oldestWait(depth *musterv1.Depth) string {
	if depth.GetTickets() == 0 {
		return ""
	}
	return timeSpan(depth.OldestSeconds)
}

func describeRecent(s *sheet, status *musterv1.GetStatusResponse) {
	first, seconds := len(status.Samples), 0.0
	for first > 0 && seconds+status.Samples[first-1].Seconds/2 < recentSeconds {
		first--
		seconds += status.Samples[first].Seconds
	}
	if seconds == 0 {
		return
	}
	s.table(fmt.Sprintf("LAST %.0fs", seconds), "QUEUED", "ASSIGNED", "ARRIVED", "REQUEUED", "CANCELLED", "EXPIRED", "FAILED", "WAIT", "SPREAD")
	for _, mode := range status.Modes {
		sum := func(count func(*musterv1.Tally) float64) (total float64) {
			for _, sample := range status.Samples[first:] {
				total += count(sample.Tallies[mode.Mode])
			}
			return total
		}
		type tally = *musterv1.Tally
		cells := []any{mode.Mode}
		for _, count := range []func(tally) float64{
			tally.GetQueued, tally.GetAssigned, tally.GetArrived, tally.GetReturned, tally.GetCancelled, tally.GetExpired, tally.GetFailed,
		} {
			cells = append(cells, int64(sum(count)))
		}
		var wait, spread string
		if matches := sum(tally.GetMatches); matches > 0 {
			wait, spread = timeSpan(sum(tally.GetWaitSeconds)/sum(tally.GetAssigned)), fmt.Sprintf("%.0f", sum(tally.GetSpread)/matches)
		}
		s.row(append(cells, wait, spread)...)
	}
}

func describeShards(s *sheet, shards []*musterv1.ShardStatus) {
	s.table("MODE", "REGION", "RATINGS", "COORDINATOR", "TICKETS/S", "TICKETS", "OLDEST")
	for _, shard := range shards {
		s.row(shard.Mode, shard.Region, fmt.Sprintf("%d to %d", shard.From, shard.To), shard.Coordinator,
			fmt.Sprintf("%.1f", shard.Load), shard.Depth.GetTickets(), oldestWait(shard.Depth))
	}
}

func describeCoordinators(s *sheet, coordinators []*musterv1.CoordinatorStatus) {
	s.table("COORDINATOR", "CONFIGURATION", "SHARDS", "TICKETS/S", "STATE")
	for _, c := range coordinators {
		state := "working"
		if c.SilentSeconds > 0 {
			state = "silent for " + timeSpan(c.SilentSeconds)
		}
		s.row(c.Id, c.ConfigVersion, c.Shards, fmt.Sprintf("%.1f", c.Load), state)
	}
}

func describeFleet(s *sheet, status *musterv1.GetStatusResponse) {
	if len(status.Fleet) == 0 {
		s.line("")
		s.line("No game server is registered.")
	} else {
		s.table("ROLE", "REGION", "BUILD", "STATE", "SERVERS", "PLAYERS", "USED")
	}
	for _, group := range status.Fleet {
		s.row(wire.Words(group.Role), group.Region, group.Build, wire.Words(group.State), group.Servers, group.Population, usedOf(group.Used, group.Capacity))
	}
	if status.TargetBuild != "" || status.Rollout != nil {
		s.line("")
	}
	if status.TargetBuild != "" {
		s.line("Moved players land on build %s.", status.TargetBuild)
	}
	if r := status.Rollout; r != nil {
		age := status.Time.AsTime().Sub(r.Updated.AsTime())
		s.line("Rollout of %s, %s ago: %s. %d of %d servers, %d players migrated, %d dropped.",
			r.Build, timeSpan(max(0, age.Seconds())), joinSet(", ", wire.Words(r.State), r.Detail), r.ServersDone, r.Servers, r.Migrated, r.Dropped)
	}
}

func usedOf(used, capacity int32) string { return fmt.Sprintf("%d/%d", used, capacity) }

type serversCmd struct {
	reportFlags
	Role   string `env:"-" help:"Only this role: lobby, arena or hall."`
	Region string `env:"-" help:"Only this region."`
	Build  string `env:"-" help:"Only this build."`
}

func (c *serversCmd) Run(out io.Writer) (err error) {
	req, all := &musterv1.ListServersRequest{Region: c.Region, Build: c.Build}, &musterv1.ListServersResponse{}
	if c.Role != "" {
		if req.Role, err = fromWords[musterv1.ServerRole]("--role", c.Role); err != nil {
			return err
		}
	}
	for {
		page, err := c.client().ListServers(context.Background(), req)
		if err != nil {
			return err
		}
		if all.Servers = append(all.Servers, page.Servers...); !page.More {
			break
		}
		req.After = page.Servers[len(page.Servers)-1].Id
	}
	return c.show(out, all, func(s *sheet) {
		if len(all.Servers) == 0 {
			s.line("No such server is registered.")
			return
		}
		s.row("SERVER", "ROLE", "STATE", "REGION", "BUILD", "PLAYERS", "USED", "ADDRESS", "MODES")
		for _, server := range all.Servers {
			role := wire.Words(server.Role)
			if server.Private {
				role = "private " + role
			}
			s.row(server.Id, role, wire.Words(server.State), server.Region, server.Build, server.Population,
				usedOf(server.Used, server.Capacity), server.Address, strings.Join(server.Modes, ","))
		}
	})
}
