package store

import (
	"sync"
	"time"

	"github.com/mustermm/muster/coordinator/record"
)

// cacheAge is how long a generation of the cache takes new records, so none is used beyond twice that.
// An old copy is safe, since its write would fail, but that failure costs the whole group a retry.
const cacheAge = time.Second

// entry is what a Committer knows about one record.
type entry struct {
	key      record.Key
	subject  string
	value    record.Value // as stored; nil if absent. It never changes in place.
	revision uint64
	known    bool // false until it has been read

	draft   record.Value // with this group's changes
	wanted  bool         // to be read before the group runs again
	confirm uint64       // the last round in which it was read past a fence
	changed uint64       // the last read that found a new revision
}

// cache holds recent records, and every server, since other coordinators report changes to those.
// One goroutine changes it. It takes mu to do so, and others take mu to read.
type cache struct {
	mu         sync.RWMutex
	young, old map[record.Key]*entry
	servers    map[record.Key]*entry
	rotated    time.Time
}

func newCache() *cache {
	return &cache{young: map[record.Key]*entry{}, old: map[record.Key]*entry{}, servers: map[record.Key]*entry{}, rotated: time.Now()}
}

func (c *cache) find(key record.Key) *entry {
	if key.Kind == record.Server {
		return c.servers[key]
	}
	if e := c.young[key]; e != nil {
		return e
	}
	return c.old[key]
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
	if key.Kind == record.Server {
		delete(c.servers, key)
		return
	}
	delete(c.young, key)
	delete(c.old, key)
}

// rotate forgets the older generation when its time is up, and reports whether it was.
func (c *cache) rotate() bool {
	age := time.Since(c.rotated)
	if age < cacheAge {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.old, c.young = c.young, make(map[record.Key]*entry, len(c.young))
	if age >= 2*cacheAge {
		c.old = map[record.Key]*entry{}
	}
	c.rotated = time.Now()
	return true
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
	value := p.cache.Get(key)
	p.missed = p.missed || value == nil
	return value
}
