// Package remote gets servers from outside Muster. A Provider makes the blocking calls to a host, and
// an Allocator runs them for the coordinator, whose loop must never wait.
package remote

import (
	"context"

	"github.com/mustermm/muster/coordinator/fleet"
)

// Request asks for one server.
type Request struct {
	// Match is the match's id, or a made-up one for a hall. It is the same on every retry, from any coordinator.
	Match string
	// Need has no Mode when a transit hall is wanted.
	fleet.Need
}

// Hall reports whether the request is for a transit hall, not an arena.
func (r Request) Hall() bool { return r.Mode == "" }

// Provider is a host of game servers. Its methods are called concurrently, and must return when the context ends.
type Provider interface {
	// Allocate returns the id under which the server's agent has registered, or will. Until the match is
	// released it returns the same one. It fails with fleet.ErrNoServer if the region is full; any
	// other error is retried.
	Allocate(ctx context.Context, req Request) (server string, err error)
	// Release gives back what the match was allocated, if anything. Server is empty if no reply ever named one.
	// A coordinator that dies releases nothing, so a server that stays unused must also end by itself.
	Release(ctx context.Context, req Request, server string) error
}
