package agent

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Config is what both agents' options come down to. The public Options document the fields.
type Config struct {
	Role                       wirev1.Role
	ID, Address, Region, Build string
	Capacity                   int
	Modes                      []string
	Private, OnDemand          bool
	Shutdown                   Shutdown

	GameTimeout, TeleportTimeout, OrderTimeout time.Duration
	TeleportAttempts                           int
	Logger                                     *slog.Logger
}

// Shutdown holds the options of a soft shutdown. Its zero value is right for production.
type Shutdown struct {
	// Disabled is for local development: a close moves nobody and finishes at once, and Migrate is refused.
	Disabled bool
	// NoDirectHop sends players through a transit hall even when a public server has room for them.
	NoDirectHop bool
	// NextBuild is the build that players must land on, unless the call names one. If it is empty they land on
	// the cluster's target build, or with no target on any open public server.
	NextBuild string
	// Grace is how long the server has left after SIGTERM, 30 s by default. Teleports start in its first five sixths.
	Grace time.Duration
	// LeadTime is how long before an announced restart the players are migrated. Zero leaves that to the game.
	LeadTime time.Duration
}

const (
	defaultRegion           = "default"
	defaultGameTimeout      = 15 * time.Second
	defaultTeleportAttempts = 3
	defaultTeleportTimeout  = 30 * time.Second
	defaultOrderTimeout     = 10 * time.Second
	defaultGrace            = 30 * time.Second
)

func (c Config) withDefaults() Config {
	c.Region = cmp.Or(c.Region, defaultRegion)
	c.GameTimeout = cmp.Or(c.GameTimeout, defaultGameTimeout)
	c.TeleportAttempts = cmp.Or(c.TeleportAttempts, defaultTeleportAttempts)
	c.OrderTimeout = cmp.Or(c.OrderTimeout, defaultOrderTimeout)
	c.TeleportTimeout = cmp.Or(c.TeleportTimeout, max(defaultTeleportTimeout, c.OrderTimeout))
	c.Shutdown.Grace = cmp.Or(c.Shutdown.Grace, defaultGrace)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) check() error {
	return cmp.Or(
		wire.CheckID("ID", c.ID),
		wire.CheckRegister(c.registration()),
		Positive("GameTimeout", c.GameTimeout),
		Positive("TeleportAttempts", c.TeleportAttempts),
		Positive("TeleportTimeout", c.TeleportTimeout),
		Positive("OrderTimeout", c.OrderTimeout),
		c.Shutdown.check(),
	)
}

func (s Shutdown) check() error {
	if s.LeadTime < 0 {
		return wire.Invalid("Shutdown.LeadTime", "must not be negative, not %v", s.LeadTime)
	}
	return cmp.Or(
		Positive("Shutdown.Grace", s.Grace),
		wire.CheckText("Shutdown.NextBuild", s.NextBuild, wire.MaxIDBytes),
	)
}

// Positive refuses an option that is zero or less.
func Positive[T int | time.Duration](field string, value T) error {
	if value <= 0 {
		return wire.Invalid(field, "must be positive, not %v", value)
	}
	return nil
}

func (c Config) registration() *wirev1.Register {
	return &wirev1.Register{
		Role: c.Role, Address: c.Address, Region: c.Region, Build: c.Build, Modes: c.Modes,
		Private: c.Private, OnDemand: c.OnDemand,
		Capacity: int32(max(math.MinInt32, min(c.Capacity, math.MaxInt32))),
	}
}
