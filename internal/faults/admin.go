package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/mustermm/muster/internal/faults/rig"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// holders are the coordinators that hold a shard.
func (s *suite) holders(ctx context.Context) (holders []*rig.Process, err error) {
	err = rig.Retry(ctx, func(ctx context.Context) error {
		status, err := s.coordinators[0].Admin().GetStatus(ctx, &musterv1.GetStatusRequest{})
		if err != nil {
			return fmt.Errorf("GetStatus: %w", err)
		}
		holders = slices.DeleteFunc(slices.Clone(s.coordinators), func(p *rig.Process) bool {
			return !slices.ContainsFunc(status.Shards, func(shard *musterv1.ShardStatus) bool { return shard.Coordinator == p.ID() })
		})
		if len(holders) == 0 {
			return errors.New("no running coordinator holds a shard")
		}
		return nil
	})
	return holders, err
}

// awaitEmptyCluster waits until every coordinator says that no ticket waits and nothing is reserved.
func (s *suite) awaitEmptyCluster(ctx context.Context) error {
	for _, p := range s.coordinators {
		if err := rig.Retry(ctx, func(ctx context.Context) error { return s.checkEmpty(ctx, p) }); err != nil {
			return fmt.Errorf("after the run, by %s: %w", p.Name, err)
		}
	}
	return nil
}

func (s *suite) checkEmpty(ctx context.Context, coordinator *rig.Process) error {
	status, err := coordinator.Admin().GetStatus(ctx, &musterv1.GetStatusRequest{})
	if err != nil {
		return err
	}
	fleet, err := coordinator.Admin().ListServers(ctx, &musterv1.ListServersRequest{})
	if err != nil {
		return err
	}
	for _, shard := range status.Shards {
		if n := shard.Depth.GetTickets(); n > 0 {
			err = errors.Join(err, fmt.Errorf("%d tickets wait in shard %s", n, shard.Name))
		}
	}
	for _, server := range fleet.Servers {
		if server.Role == musterv1.ServerRole_SERVER_ROLE_ARENA && server.Used > 0 {
			err = errors.Join(err, fmt.Errorf("%d slots of %s are still reserved", server.Used, server.Id))
		}
	}
	for _, p := range slices.Concat(s.lobbies, s.arenas) {
		if !slices.ContainsFunc(fleet.Servers, func(server *musterv1.ServerStatus) bool {
			return server.Id == p.Name && server.State == musterv1.ServerState_SERVER_STATE_OPEN
		}) {
			err = errors.Join(err, fmt.Errorf("%s is not back in the fleet", p.Name))
		}
	}
	return err
}
