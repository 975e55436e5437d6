package shard

import (
	"cmp"
	"slices"
	"time"

	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// RenewEvery is how often a coordinator renews its membership.
	RenewEvery = time.Second
	// LeaseTime is how long a silent coordinator keeps its shards, in cluster time.
	LeaseTime = 7 * time.Second

	// tolerance is how far above the mean a member's load may be before shards move.
	tolerance = 1.3
	// idleLoad is what a shard weighs with no tickets, so that quiet shards are spread too and a
	// trickle of tickets moves none.
	idleLoad = 20
)

// Renewal is one coordinator's turn at the cluster record.
type Renewal struct {
	Member *storev1.Member
	// Leaving gives up the membership and its shards.
	Leaving bool
	// Shards are those of the member's configuration, in order.
	Shards []Shard
	// Load is the tickets a second in the shards that the member holds, by name.
	Load map[string]float32
	// Depth is what waits in them.
	Depth map[string]*musterv1.Depth
}

// Renew records a member as alive at cluster.Now, drops those that are not, and gives every shard a holder.
// It reports whether a shard or a member came, went or moved.
func Renew(cluster *storev1.Cluster, r Renewal) (changed bool) {
	before := len(cluster.Members)
	wasMember := false
	cluster.Members = slices.DeleteFunc(cluster.Members, func(m *storev1.Member) bool {
		wasMember = wasMember || m.Id == r.Member.Id
		return m.Id == r.Member.Id || cluster.Now-m.Renewed > LeaseTime.Milliseconds()
	})
	if !r.Leaving {
		r.Member.Renewed = cluster.Now
		cluster.Members = append(cluster.Members, r.Member)
		slices.SortFunc(cluster.Members, func(a, b *storev1.Member) int { return cmp.Compare(a.Id, b.Id) })
	}
	changed = len(cluster.Members) != before || wasMember == r.Leaving

	// Only a member with the newest configuration knows which shards there are.
	if slices.ContainsFunc(cluster.Members, func(m *storev1.Member) bool { return m.Config > r.Member.Config }) {
		return changed
	}
	old := make(map[string]*storev1.Lease, len(cluster.Leases))
	for _, lease := range cluster.Leases {
		old[lease.Shard] = lease
	}
	leases := make([]*storev1.Lease, len(r.Shards))
	for i, s := range r.Shards {
		name := s.Name()
		leases[i] = &storev1.Lease{Shard: name, Holder: old[name].GetHolder(), Load: old[name].GetLoad(), Depth: old[name].GetDepth()}
		if leases[i].Holder != r.Member.Id {
			continue
		}
		if load, ok := r.Load[name]; ok {
			leases[i].Load += (load - leases[i].Load) / 4
		}
		leases[i].Depth = r.Depth[name]
	}
	newBalance(r.Shards, leases, cluster.Members).run()
	changed = changed || !SameHolders(leases, cluster.Leases)
	cluster.Leases = leases
	return changed
}

// SameHolders reports whether two sets of leases differ in nothing but load.
func SameHolders(x, y []*storev1.Lease) bool {
	return slices.EqualFunc(x, y, func(a, b *storev1.Lease) bool { return a.Shard == b.Shard && a.Holder == b.Holder })
}

// balance moves as few shards as it takes to even out the load, and keeps neighbouring bands together where it can.
type balance struct {
	shards  []Shard
	leases  []*storev1.Lease
	members []string
	load    map[string]float64
	mean    float64
}

func newBalance(shards []Shard, leases []*storev1.Lease, members []*storev1.Member) *balance {
	b := &balance{shards: shards, leases: leases, load: map[string]float64{}}
	for _, m := range members {
		b.members = append(b.members, m.Id)
		b.load[m.Id] = 0
	}
	for i, lease := range leases {
		b.mean += b.weight(i) / float64(max(len(members), 1))
		if _, alive := b.load[lease.Holder]; alive {
			b.load[lease.Holder] += b.weight(i)
		} else {
			lease.Holder = ""
		}
	}
	return b
}

func (b *balance) weight(i int) float64 { return idleLoad + float64(b.leases[i].Load) }

func (b *balance) run() {
	if len(b.members) == 0 {
		return
	}
	for i, lease := range b.leases {
		if lease.Holder != "" {
			continue
		}
		heir := slices.MinFunc(b.members, b.compareLoad)
		for _, member := range b.members {
			if b.neighbours(i, member) > 0 && b.load[member]+b.weight(i) <= b.mean*tolerance {
				heir = member
			}
		}
		b.move(i, heir)
	}
	// Each move lowers the sum of the squared loads, and one pass over the shards is plenty for a second.
	for range b.leases {
		if !b.relieve() {
			return
		}
	}
}

// relieve moves one shard to the idlest member, from the busiest that has one worth moving.
func (b *balance) relieve() bool {
	slices.SortStableFunc(b.members, b.compareLoad)
	to := b.members[0]
	for _, from := range slices.Backward(b.members[1:]) {
		if b.load[from] <= b.mean*tolerance && b.load[to] >= b.mean/tolerance {
			return false
		}
		best, bestScore := -1, 0.0
		for i, lease := range b.leases {
			// A move must close the gap by a clear margin, or noise would send the shard back.
			if lease.Holder != from || b.load[to]+b.weight(i) > b.load[from]*0.9 {
				continue
			}
			// Keeping bands together counts first, then taking the most load.
			score := float64(3+b.neighbours(i, to)-b.neighbours(i, from)) + b.weight(i)/b.load[from]
			if score > bestScore {
				best, bestScore = i, score
			}
		}
		if best >= 0 {
			b.move(best, to)
			return true
		}
	}
	return false
}

func (b *balance) compareLoad(x, y string) int { return cmp.Compare(b.load[x], b.load[y]) }

// neighbours counts the bands next to shard i that the member holds.
func (b *balance) neighbours(i int, member string) (n int) {
	for _, j := range []int{i - 1, i + 1} {
		if j >= 0 && j < len(b.shards) && b.leases[j].Holder == member && b.shards[i].Borders(b.shards[j]) {
			n++
		}
	}
	return n
}

func (b *balance) move(i int, to string) {
	if from := b.leases[i].Holder; from != "" {
		b.load[from] -= b.weight(i)
	}
	b.leases[i].Holder = to
	b.load[to] += b.weight(i)
}
