package fleet

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mustermm/muster/coordinator/shard"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Registry is one coordinator's picture of the registered servers, and the Allocator that uses them.
// It may be out of date: a server's record decides. Only Beat is safe for concurrent use.
type Registry struct {
	self    string
	members []string

	mu      sync.RWMutex // guards changes to servers against Beat
	servers map[string]*server

	arenas         map[string][]*arenaGroup // by region
	lobbies, halls rotation
	// borrowed is the arena of another coordinator that last took a match from here.
	borrowed *server
	// target is the build that an operator wants players on, if any.
	target string

	swept    int64
	gotRoom  bool
	departed []string
	openings map[string]Opening // changed since they were last asked for
}

type server struct {
	id     string
	record *storev1.Server
	// home is whether this coordinator keeps the server's timers. It also fills such servers first,
	// so that coordinators seldom write the same record.
	home bool

	heard atomic.Int64 // when its agent last gave a sign of life, or when it was first seen
	beat  atomic.Pointer[wirev1.Beat]
	// proven is false for a server that is known only from an old record, until it beats.
	proven bool
	fresh  bool // it has beaten lately, so it may be chosen

	due, oldest int64 // the earliest of its holds' times

	// offered is the record whose openings have been reported, or nil.
	offered *storev1.Server

	promised int // slots reserved in memory and not yet written
	group    *arenaGroup
	used     int // as its group has it
}

// NewRegistry makes an empty Registry for the coordinator with the given id.
func NewRegistry(self string) *Registry {
	return &Registry{self: self, members: []string{self}, servers: map[string]*server{}, arenas: map[string][]*arenaGroup{}, openings: map[string]Opening{}}
}

// Observe takes a server's latest record, or nil if it has none.
func (r *Registry) Observe(id string, record *storev1.Server, now int64) {
	s := r.servers[id]
	if s == nil && record == nil {
		return
	}
	if s == nil {
		s = &server{id: id, home: shard.Home(id, r.members) == r.self}
		r.mu.Lock()
		r.servers[id] = s
		r.mu.Unlock()
	}
	old := s.record
	s.record = record
	wasHere, isHere := old != nil && old.GoneAt == 0, record != nil && record.GoneAt == 0
	if isHere && (!wasHere || old.Instance != record.Instance) {
		s.heard.Store(now)
		s.beat.Store(nil)
		s.proven = now-record.Written < freshFor.Milliseconds()
		s.fresh = s.proven
	}
	if wasHere && !isHere {
		r.departed = append(r.departed, id)
	}

	r.lobbies.update(s, old, wirev1.Role_ROLE_LOBBY)
	r.halls.update(s, old, wirev1.Role_ROLE_HALL)

	s.due, s.oldest = math.MaxInt64, record.GetWritten()
	for _, hold := range record.GetHolds() {
		if s.oldest = min(s.oldest, hold.Written); hold.Due != 0 {
			s.due = min(s.due, hold.Due)
		}
	}
	r.index(s)
	if record == nil {
		r.mu.Lock()
		delete(r.servers, id)
		r.mu.Unlock()
	}
}

// Beat notes a server's heartbeat.
func (r *Registry) Beat(id string, beat *wirev1.Beat, now int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if s := r.servers[id]; s != nil {
		s.beat.Store(beat)
		s.heard.Store(now)
	}
}

// SetMembers names the live coordinators, which share the servers between them.
func (r *Registry) SetMembers(members []string) {
	if slices.Equal(members, r.members) {
		return
	}
	r.members = members
	for _, s := range r.servers {
		s.home = shard.Home(s.id, members) == r.self
		r.index(s)
	}
}

// Retain forgets the servers that a scan, begun at the given time, did not find, and returns their ids.
func (r *Registry) Retain(sorted []string, began int64) (forgotten []string) {
	for id, s := range r.servers {
		if _, found := slices.BinarySearch(sorted, id); !found && s.record.Written < began-freshFor.Milliseconds() {
			r.Observe(id, nil, began)
			forgotten = append(forgotten, id)
		}
	}
	return forgotten
}

// Live returns the record of a server that has beaten lately, or nil.
func (r *Registry) Live(id string) *storev1.Server {
	if s := r.servers[id]; s != nil && s.fresh {
		return s.record
	}
	return nil
}

// Lobbies counts the lobbies that are known.
func (r *Registry) Lobbies() int { return len(r.lobbies.servers) }

// SetTarget names the build that moved players must land on, and that new matches prefer. It may be empty.
func (r *Registry) SetTarget(build string) { r.target = build }

// GotRoom reports whether an arena has gained room since the last call.
func (r *Registry) GotRoom() bool {
	got := r.gotRoom
	r.gotRoom = false
	return got
}

// Departed returns the servers that have left since the last call.
func (r *Registry) Departed() []string {
	departed := r.departed
	r.departed = nil
	return departed
}
