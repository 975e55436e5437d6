// Package fleet knows the servers: which are alive, which have room, and where a match should go.
package fleet

import "errors"

// ErrNoServer means that no server has room for the match.
var ErrNoServer = errors.New("no server has room")

// Need is what a match asks of a server.
type Need struct {
	Mode, Region string
	// Build is empty when any will do.
	Build string
}

// Allocator finds servers for matches. The coordinator calls it from one goroutine, and no method may block.
type Allocator interface {
	// HasRoom reports whether Reserve is worth calling. While it is not, tickets keep their place.
	HasRoom(Need) bool
	// Reserve calls done once, from any goroutine, with the id of a registered arena. If it does so
	// before it returns, the match is claimed and assigned in one write. It may be called again for the
	// same match, by another coordinator too, and should then give the same server.
	Reserve(match string, need Need, done func(server string, err error))
	// Settle follows every answer, with an empty server after a failure, and says whether the match has
	// a server now. One that the match did not take must be released.
	Settle(match, server string, taken bool)
}
