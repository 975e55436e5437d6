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

	GameTimeout, TeleportTimeout, OrderTimeout time.Duration
	TeleportAttempts                           int
	Logger                                     *slog.Logger
}

const (
	defaultRegion           = "default"
	defaultGameTimeout      = 15 * time.Second
	defaultTeleportAttempts = 3
	defaultTeleportTimeout  = 30 * time.Second
	defaultOrderTimeout     = 10 * time.Second
)

func (c Config) withDefaults() Config {
	c.Region = cmp.Or(c.Region, defaultRegion)
	c.GameTimeout = cmp.Or(c.GameTimeout, defaultGameTimeout)
	c.TeleportAttempts = cmp.Or(c.TeleportAttempts, defaultTeleportAttempts)
	c.OrderTimeout = cmp.Or(c.OrderTimeout, defaultOrderTimeout)
	c.TeleportTimeout = cmp.Or(c.TeleportTimeout, max(defaultTeleportTimeout, c.OrderTimeout))
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c
}

func (c Config) check() error {
	return cmp.Or(
		wire.CheckID("ID", c.ID),
		wire.CheckRegister(c.registration()),
		positive("GameTimeout", c.GameTimeout),
		positive("TeleportAttempts", c.TeleportAttempts),
		positive("TeleportTimeout", c.TeleportTimeout),
		positive("OrderTimeout", c.OrderTimeout),
	)
}

func positive[T int | time.Duration](field string, value T) error {
	if value <= 0 {
		return wire.Invalid(field, "must be positive, not %v", value)
	}
	return nil
}

func (c Config) registration() *wirev1.Register {
	return &wirev1.Register{
		Role: c.Role, Address: c.Address, Region: c.Region, Build: c.Build, Modes: c.Modes,
		Capacity: int32(max(math.MinInt32, min(c.Capacity, math.MaxInt32))),
	}
}
