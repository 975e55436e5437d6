package wire

import "time"

// Limits on what a game may send.
const (
	MaxIDBytes        = 128
	MaxAddressBytes   = 512
	MaxDetailBytes    = 256
	MaxAttributeBytes = 3 << 10 // of one player, the ticket's own included; a full roster must fit one NATS message
	MaxTicketBytes    = 64 << 10
	MaxResultBytes    = 16 << 10
	MaxMatchPlayers   = 200
	MaxRegions        = 64
	MaxModes          = 256
	MaxSlots          = 1000
	MaxCapacity       = 1_000_000
	MaxRating         = 1e9 // in either direction, so that sums and differences stay finite
)

// Limits on one Call, which keep it and its Reply under the 1 MB that NATS carries by default.
const (
	MaxCallOps   = 1000
	MaxCallBytes = 900 << 10
)

const (
	// BeatInterval is how often an agent whose game is alive sends a Beat.
	BeatInterval = 2 * time.Second
	// MaxAnnouncementAhead is how early a restart can be announced.
	MaxAnnouncementAhead = 30 * 24 * time.Hour
	// MaxCallLife is well beyond the time in which a call that got no answer can still take effect.
	MaxCallLife = 20 * time.Second
	// MaxCallAge is how far a Call's time may be from the cluster's. By then its agent has sent it again,
	// and a coordinator that worked through such calls would never catch up.
	MaxCallAge = 2500 * time.Millisecond
)
