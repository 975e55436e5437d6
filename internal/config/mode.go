package config

import (
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/match"
)

func (r *reader) config(root *node) *Config {
	c := &Config{Regions: r.names(root.get("regions")), Modes: map[string]*Mode{}}
	if len(c.Regions) == 0 {
		c.Regions = []string{"default"}
	}
	c.Allocators, c.RejoinKeys = r.allocators(root.get("allocators"), c.Regions), r.rejoinKeys(root.get("rejoin_keys"))
	c.TransitAllocator = r.allocatorName(root.get("transit").get("allocator"), c.Allocators)
	for _, n := range root.get("modes").all() {
		c.Modes[n.key] = r.mode(n, c.Regions)
		c.Modes[n.key].Allocator = r.allocatorName(n.get("allocator"), c.Allocators)
	}
	return c
}

func (r *reader) names(n *node) []string {
	var names []string
	for _, item := range n.list() {
		if slices.Contains(names, item.text()) {
			r.fail(item, "keep one of them", "%q is listed twice", item.text())
		}
		names = append(names, item.text())
	}
	return names
}

// pick is the index of a setting's word among its choices, the first by default.
func pick[T ~int](n *node, choices []string) T { return T(max(0, slices.Index(choices, n.text()))) }

func (r *reader) mode(n *node, regions []string) *Mode {
	timeout := func(key string, fallback time.Duration) time.Duration {
		return r.duration(n.get(key), fallback, time.Millisecond)
	}
	m := &Mode{
		Name:           n.key,
		TicketTTL:      timeout("ticket_ttl", 2*time.Minute),
		ArrivalTimeout: timeout("arrival_timeout", 45*time.Second),
		LoadTimeout:    timeout("load_timeout", 2*time.Minute),
		StartTimeout:   timeout("start_timeout", 2*time.Minute),
		ReserveTimeout: timeout("reserve_timeout", time.Minute),
		MaxRequeues:    n.get("max_requeues").intOr(2),
		MaxTickets:     n.get("max_tickets").intOr(500_000),
		Bands:          r.bands(n.get("bands")),
	}
	if check := n.get("ready_check"); check != nil {
		m.ReadyCheck, m.Cooldown = r.duration(check.get("timeout"), 0, time.Second), r.duration(check.get("cooldown"), 0, 0)
	}
	spec := match.Spec{
		Regions:     regions,
		Spread:      r.limit(n.get("spread"), rises),
		TeamGap:     r.limit(n.get("team_gap"), rises),
		PartyGap:    r.limit(n.get("party_gap"), rises),
		Ping:        r.limitBy(n.get("ping"), rises, match.Own),
		PartyRating: pick[match.Aggregate](n.get("party_rating"), aggregates),
		TargetWait:  r.duration(n.get("target_wait"), 0, 0),
	}
	if fill := n.get("backfill"); fill != nil {
		m.AutoBackfill = fill.get("when").text() != "requested"
		spec.Backfill = match.BackfillFirst + pick[match.Backfill](fill.get("order"), backfillOrders)
	}
	if spec.TargetWait >= m.TicketTTL {
		r.fail(n.get("target_wait"), "lower it, or raise ticket_ttl", "must be shorter than a ticket's life of %v", m.TicketTTL)
	}
	for _, name := range r.names(n.get("custom")) {
		spec.Plugins = append(spec.Plugins, match.Plugin{Name: name})
	}
	teamsByName := r.teams(n, &spec)
	r.rules(n, &spec, teamsByName)
	if r.problem == nil {
		m.Rules = match.Compile(spec)
	}
	return m
}

func (r *reader) bands(n *node) []int {
	if n == nil {
		return []int{1200, 1500, 1800}
	}
	bands := []int{}
	for i, item := range n.children {
		if bands = append(bands, item.intOr(0)); i > 0 && bands[i] <= bands[i-1] {
			r.fail(item, "list the borders in ascending order", "%d is not above %d", bands[i], bands[i-1])
		}
	}
	return bands
}
