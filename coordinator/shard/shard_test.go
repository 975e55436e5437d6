package shard_test

import (
	"fmt"
	"testing"

	"github.com/mustermm/muster/coordinator/shard"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

func TestEveryRatingHasACell(t *testing.T) {
	for rating, want := range map[float64]int{-1e9: 0, 0: 0, 99.9: 0, 1499: 14, 1500: 15, 1e9: shard.Cells - 1} {
		if got := shard.CellIndex(rating); got != want {
			t.Errorf("rating %v is in cell %d, want %d", rating, got, want)
		}
	}
}

// cluster renews its members once a second, each reporting the load of the shards that it holds.
type cluster struct {
	storev1.Cluster
	shards []shard.Shard
	load   map[string]float32
}

func newCluster(modes int, load func(band int) float32) *cluster {
	c := &cluster{load: map[string]float32{}}
	for mode := range modes {
		for band, s := range shard.Split(fmt.Sprint("mode", mode), "eu", []int{1000, 1200, 1400, 1500, 1600, 1800, 2000}) {
			c.shards, c.load[s.Name()] = append(c.shards, s), load(band)
		}
	}
	return c
}

// run returns how many times a shard changed hands.
func (c *cluster) run(seconds int, members ...string) (moves int) {
	for range seconds {
		c.Now += 1000
		for _, id := range members {
			before := c.Leases
			shard.Renew(&c.Cluster, shard.Renewal{Member: &storev1.Member{Id: id}, Shards: c.shards, Load: c.load})
			for i, lease := range before {
				if c.Leases[i].Holder != lease.Holder {
					moves++
				}
			}
		}
	}
	return moves
}

func (c *cluster) loadOf() map[string]float32 {
	loads := map[string]float32{}
	for _, lease := range c.Leases {
		loads[lease.Holder] += c.load[lease.Shard]
	}
	return loads
}

func TestLoadSpreadsWithFewMovesAndThenRests(t *testing.T) {
	c := newCluster(2, func(band int) float32 { return []float32{50, 110, 210, 130, 130, 210, 110, 50}[band] })
	members := []string{"m1"}
	c.run(20, members...)
	for n := 2; n <= 8; n++ {
		members = append(members, fmt.Sprint("m", n))
		if moves := c.run(20, members...); moves > 2*len(c.shards)/n {
			t.Errorf("member %d moved %d of %d shards", n, moves, len(c.shards))
		}
		loads := c.loadOf()
		for _, id := range members {
			if mean := 2000 / float32(n); loads[id] == 0 || loads[id] > 1.6*mean {
				t.Errorf("with %d members the loads are %v", n, loads)
			}
		}
		if moves := c.run(20, members...); moves != 0 {
			t.Errorf("with %d members, %d shards moved for no reason", n, moves)
		}
	}
}

func TestNeighbouringBandsStayTogether(t *testing.T) {
	c := newCluster(2, func(int) float32 { return 0 })
	c.run(5, "a", "b", "c", "d")
	borders := 0
	for i := 1; i < len(c.shards); i++ {
		if c.shards[i].Borders(c.shards[i-1]) && c.Leases[i].Holder != c.Leases[i-1].Holder {
			borders++
		}
	}
	if borders > 4 {
		t.Errorf("%d borders lie between members: %v", borders, c.Leases)
	}
}

func TestOnlyASilentMembersShardsMove(t *testing.T) {
	c := newCluster(2, func(int) float32 { return 1 })
	c.run(5, "a", "b", "c", "d")
	theirs := int(c.loadOf()["d"])
	if moves := c.run(6, "a", "b", "c"); moves != 0 {
		t.Errorf("%d shards moved before the lease ran out", moves)
	}
	if moves := c.run(3, "a", "b", "c"); moves != theirs || c.loadOf()["d"] != 0 {
		t.Errorf("%d shards moved, and it had %d", moves, theirs)
	}
}

func TestAMemberWithAnOldConfigurationLeavesTheLeasesAlone(t *testing.T) {
	var c storev1.Cluster
	shard.Renew(&c, shard.Renewal{Member: &storev1.Member{Id: "new", Config: 2}, Shards: shard.Split("duel", "eu", []int{1500})})
	shard.Renew(&c, shard.Renewal{Member: &storev1.Member{Id: "old", Config: 1}, Shards: shard.Split("duel", "eu", nil)})
	if len(c.Leases) != 2 || len(c.Members) != 2 {
		t.Errorf("got %v", &c)
	}
}

func TestServersSpreadEvenlyAndMoveOnlyToANewMember(t *testing.T) {
	count := map[string]int{}
	for i := range 4000 {
		id := fmt.Sprint("arena-", i)
		before, after := shard.Home(id, []string{"c1", "c2", "c3"}), shard.Home(id, []string{"c1", "c2", "c3", "c4"})
		if count[after]++; after != before && after != "c4" {
			t.Fatalf("%s moved from %s to %s", id, before, after)
		}
	}
	for member, n := range count {
		if n < 850 || n > 1150 {
			t.Errorf("%s has %d of 4000 servers", member, n)
		}
	}
}
