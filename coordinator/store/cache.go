package store

import (
	"sync"
	"time"

	"github.com/mustermm/muster/coordinator/record"
)

// cacheAge is how long a generation of the cache takes new records, so none is used beyond twice that.
// An old copy is safe, since its write would fail, but that failure costs the whole group a retry.
const cacheAge = time.Second

// entry is what a Committer knows about one record. Its three values are successive, and a value
// never changes once it has stopped being the draft.
type entry struct {
	key     record.Key
	subject string

	value    record.Value // as stored; nil if absent
	revision uint64
	sent     record.Value // as in the batch that is in flight
	draft    record.Value // with the changes of the group that is being prepared

	known   bool   // false until it has been read
	wanted  bool   // to be read before the group runs again
	confirm uint64 // the last round in which it was read past a fence
	changed uint64 // the last read that found a new revision
	// rivalled is when another coordinator was last seen to change a server that was known here.
	rivalled time.Time
}

// base is what the record will be once the batch in flight has landed.
func (e *entry) base() record.Value {
	if e.sent != nil {
		return e.sent
	}
	return e.value
}

// cache holds recent records, and every server, since other coordinators report changes to those.
// One goroutine changes it. It takes mu to do so, and others take mu to read.
type cache struct {
	mu         sync.RWMutex
	young, old map[record.Key]*entry
	servers    map[record.Key]*entry
	rotated    time.Time
	// last is the owner's latest find of each kind. A step asks for the same few records many times.
	last [8]*entry
}

func newCache() *cache {
	return &cache{young: map[record.Key]*entry{}, old: map[record.Key]*entry{}, servers: map[record.Key]*entry{}, rotated: time.Now()}
}

func (c *cache) lookUp(key record.Key) *entry {
	if key.Kind == record.Server {
		return c.servers[key]
	}
	if e := c.young[key]; e != nil {
		return e
	}
	return c.old[key]
}

// find is lookUp for the goroutine that owns the cache.
func (c *cache) find(key record.Key) *entry {
	last := &c.last[int(key.Kind)%len(c.last)]
	if *last == nil || (*last).key != key {
		*last = c.lookUp(key)
	}
	return *last
}

// keep adds an entry or renews it. The caller holds mu.
func (c *cache) keep(e *entry) {
	if e.key.Kind == record.Server {
		c.servers[e.key] = e
	} else {
		c.young[e.key] = e
	}
}

// drop forgets an entry. The caller holds mu.
func (c *cache) drop(key record.Key) {
	clear(c.last[:])
	if key.Kind == record.Server {
		delete(c.servers, key)
		return
	}
	delete(c.young, key)
	delete(c.old, key)
}

func (c *cache) due() bool { return time.Since(c.rotated) >= cacheAge }

// rotate forgets the older generation.
func (c *cache) rotate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.old, c.young = c.young, make(map[record.Key]*entry, len(c.young))
	if time.Since(c.rotated) >= 2*cacheAge {
		c.old = map[record.Key]*entry{}
	}
	clear(c.last[:])
	c.rotated = time.Now()
}

// Get is for the goroutine that owns the cache.
func (c *cache) Get(key record.Key) record.Value {
	if e := c.find(key); e != nil {
		return e.value
	}
	return nil
}

// peek is a Reader for other goroutines. It notes whether it was asked for something that it does not have.
type peek struct {
	cache  *cache
	missed bool
}

func (p *peek) Get(key record.Key) record.Value {
	if e := p.cache.lookUp(key); e != nil && e.value != nil {
		return e.value
	}
	p.missed = true
	return nil
}
