package coordinator

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// movePolicy times the trips that belong to no mode. Its TicketTTL also keeps a session lock's record
// for twice the minute in which its holder renews it.
var movePolicy = lifecycle.Policy{
	TicketTTL: 2 * time.Minute, ArrivalTimeout: 45 * time.Second, LoadTimeout: 2 * time.Minute, StartTimeout: 2 * time.Minute,
}

// rules are one version of the configuration, ready for use. They never change, and are a lifecycle.Env.
type rules struct {
	*config.Config
	version  uint64
	names    []string
	policies map[string]lifecycle.Policy
	fallback lifecycle.Policy
	shards   []shard.Shard
	// rejoinKeys are the public keys of the studio's login service.
	rejoinKeys jwt.VerificationKeySet
	// longest is how long a live ticket can go without being written.
	longest time.Duration
}

func (c *Coordinator) compile(text []byte, version uint64) (*rules, error) {
	parsed, err := config.Parse(text)
	if err != nil {
		return nil, err
	}
	if err := parsed.Bind(c.opts.Rules); err != nil {
		return nil, err
	}
	used := []string{parsed.TransitAllocator}
	for _, mode := range parsed.Modes {
		used = append(used, mode.Allocator)
	}
	if err := c.sources.check(parsed.Allocators, used); err != nil {
		return nil, err
	}
	r := &rules{Config: parsed, version: version, names: slices.Sorted(maps.Keys(parsed.Modes)), policies: map[string]lifecycle.Policy{}}
	patient := func(p lifecycle.Policy) lifecycle.Policy {
		p.ArrivalTimeout, p.StartTimeout = max(p.ArrivalTimeout, c.opts.MinTravelTimeout), max(p.StartTimeout, c.opts.MinTravelTimeout)
		r.longest = max(r.longest, p.Longest())
		return p
	}
	for _, key := range parsed.RejoinKeys {
		r.rejoinKeys.Keys = append(r.rejoinKeys.Keys, key)
	}
	r.fallback = patient(movePolicy)
	for _, name := range r.names {
		mode := parsed.Modes[name]
		seats := map[string]int{}
		for _, team := range mode.Rules.Teams {
			seats[team.Name] = team.Size
		}
		r.policies[name] = patient(lifecycle.Policy{
			TicketTTL: mode.TicketTTL, ReserveTimeout: mode.ReserveTimeout, ArrivalTimeout: mode.ArrivalTimeout,
			LoadTimeout: mode.LoadTimeout, StartTimeout: mode.StartTimeout, MaxRequeues: mode.MaxRequeues,
			ReadyCheck: mode.ReadyCheck, Cooldown: mode.Cooldown, Backfill: mode.Rules.Backfill != match.NoBackfill, AutoBackfill: mode.AutoBackfill,
			Seats: seats, RatingAttribute: mode.Rules.Rating, Rejoin: len(parsed.RejoinKeys) > 0,
		})
		for _, region := range parsed.Regions {
			r.shards = append(r.shards, shard.Split(name, region, mode.Bands)...)
		}
	}
	return r, nil
}

// checkConfig says why this coordinator could not run a configuration that is about to be stored.
func (c *Coordinator) checkConfig(text []byte) error {
	r, err := c.compile(text, 0)
	if err != nil {
		return err
	}
	return c.sources.checkFiles(r.Allocators)
}

// storeInitialConfig gives a new cluster its configuration. After that the cluster's is the one that counts.
func (c *Coordinator) storeInitialConfig(ctx context.Context) error {
	stored, version, err := c.store.Config.Get(ctx)
	if err != nil {
		return err
	}
	// A restart with the same file must not undo what was applied since, and fail the tickets that rest on it.
	edited := c.opts.ReplaceConfig && c.opts.Config != nil && !c.store.Config.StartedWith(c.opts.Config)
	switch {
	case version != 0 && (c.opts.Config == nil || bytes.Equal(stored, c.opts.Config)):
	case version != 0 && !edited:
		c.log.Warn("using the cluster's configuration, which differs from the one given; change it with `muster apply`", "config", version)
	default:
		_, err = c.store.Config.Replace(ctx, c.initialConfig(), version)
	}
	if err != nil || !edited {
		return err
	}
	return c.store.Config.SetStartedWith(ctx, c.opts.Config)
}

// refreshRules takes up a newer configuration. A coordinator that cannot read it must stop, not disagree.
func (c *Coordinator) refreshRules(ctx context.Context) (*rules, error) {
	text, version, err := c.store.Config.Get(ctx)
	if err != nil {
		return nil, err
	}
	if current := c.rules.Load(); current != nil && current.version >= version {
		return current, nil
	}
	r, err := c.compile(text, version)
	if err != nil {
		return nil, fmt.Errorf("%w: version %d of its configuration: %w", store.ErrUnusable, version, err)
	}
	if c.rules.Swap(r) != nil {
		c.log.Info("configuration changed", "config", version)
	}
	return r, nil
}

// ticket checks a request against its mode and makes the matcher's form of it.
func (r *rules) ticket(req *musterv1.EnqueueRequest, since, expires time.Time) (*match.Ticket, error) {
	mode, err := r.mode(req.Mode)
	if err != nil {
		return nil, err
	}
	return mode.Rules.NewTicket(req.TicketId, req, since, expires)
}

func (r *rules) mode(name string) (*config.Mode, error) {
	if mode := r.Modes[name]; mode != nil {
		return mode, nil
	}
	return nil, wire.Invalid("mode", "there is no mode %q; the modes are %s", name, strings.Join(r.names, ", "))
}

// checkArena refuses an arena that no match could ever be placed on, which is nearly always a typo.
func (r *rules) checkArena(reg *wirev1.Register) error {
	if !slices.Contains(r.Regions, reg.Region) {
		return wire.Invalid("region", "there is no region %q; the regions are %s", reg.Region, strings.Join(r.Regions, ", "))
	}
	if len(reg.Modes) > 0 && !slices.ContainsFunc(reg.Modes, func(name string) bool { return r.Modes[name] != nil }) {
		return wire.Invalid("modes", "none of %q is a mode; the modes are %s", reg.Modes, strings.Join(r.names, ", "))
	}
	return nil
}

func (r *rules) Policy(mode string) lifecycle.Policy {
	if policy, ok := r.policies[mode]; ok {
		return policy
	}
	return r.fallback
}

func (r *rules) Version() uint64 { return r.version }

func (r *rules) Refuses(t *storev1.Ticket) error {
	_, err := r.ticket(t.Request, time.UnixMilli(t.Since), time.UnixMilli(t.Deadline))
	return err
}

func (*rules) Secret() string { return rand.Text() }
