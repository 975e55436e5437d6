package coordinator

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/fleet/remote/agones"
	"github.com/mustermm/muster/coordinator/fleet/remote/webhook"
	"github.com/mustermm/muster/coordinator/lifecycle"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// hallTimeout is how long a transit hall has to start.
	hallTimeout = 2 * time.Minute
	// hallPause follows each request for a hall, so that moves which no hall can take do not start one each.
	hallPause = 5 * time.Second
	// forgetRefusals is how often refusals are dropped. The pools then repeat those that still matter.
	forgetRefusals = time.Minute
)

// sources are what a coordinator is started with to find servers.
type sources struct {
	secrets    remote.Secrets
	allocators map[string]fleet.Allocator
	providers  map[string]remote.Provider
}

// check reports a name that means no allocator, or more than one.
func (s sources) check(specs map[string]remote.Spec, used []string) error {
	names := slices.Concat([]string{remote.Registered},
		slices.Collect(maps.Keys(specs)), slices.Collect(maps.Keys(s.allocators)), slices.Collect(maps.Keys(s.providers)))
	slices.Sort(names)
	for i, name := range names[1:] {
		if name == names[i] {
			return fmt.Errorf("allocators: two are named %q", name)
		}
	}
	for _, name := range used {
		if name != "" && !slices.Contains(names, name) {
			return fmt.Errorf("allocator: there is none named %q; the allocators are %q", name, names)
		}
	}
	return nil
}

// checkFiles reports a secret that this coordinator cannot read.
func (s sources) checkFiles(specs map[string]remote.Spec) error {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		if err := specs[name].CheckFiles(s.secrets); err != nil {
			return fmt.Errorf("allocators.%s.%w", name, err)
		}
	}
	return nil
}

// allocatorHost is what the allocators need of the loop.
type allocatorHost struct {
	registered fleet.Allocator
	// live is the record of a server that has beaten lately, or nil.
	live           func(server string) *storev1.Server
	reserveTimeout func(mode string) time.Duration
	// post runs a function on the loop.
	post       func(func())
	background *sync.WaitGroup
	log        *slog.Logger
}

// allocators are the sources of servers, by name. The loop owns them.
type allocators struct {
	allocatorHost
	ctx     context.Context
	secrets remote.Secrets
	byName  map[string]*namedAllocator
	awaited map[*awaitedServer]struct{}
	// nextHall is, by region, when another hall may be asked for.
	nextHall map[string]time.Time
	forgot   time.Time
}

// namedAllocator remembers what it refused, so that the tickets can be woken when that changes.
type namedAllocator struct {
	fleet.Allocator
	refused map[fleet.Need]struct{}
	// spec is nil unless the configuration defines it.
	spec  *remote.Spec
	close func()
}

// awaitedServer has been named by a provider, and is not ready yet.
type awaitedServer struct {
	remote.Request
	id    string
	ready chan error
}

// newAllocators makes the allocators that need no configuration. Their requests end with the context.
func newAllocators(ctx context.Context, given sources, host allocatorHost) *allocators {
	a := &allocators{
		allocatorHost: host, ctx: ctx, secrets: given.secrets, byName: map[string]*namedAllocator{},
		awaited: map[*awaitedServer]struct{}{}, nextHall: map[string]time.Time{},
	}
	for name, allocator := range given.allocators {
		a.add(name, allocator, func() {})
	}
	for name, provider := range given.providers {
		adapted := a.adapt(name, provider, remote.Spec{})
		a.add(name, adapted, adapted.Wait)
	}
	return a
}

func (a *allocators) add(name string, allocator fleet.Allocator, closer func()) *namedAllocator {
	a.byName[name] = &namedAllocator{Allocator: allocator, refused: map[fleet.Need]struct{}{}, close: closer}
	return a.byName[name]
}

func (a *allocators) adapt(name string, provider remote.Provider, spec remote.Spec) *remote.Allocator {
	timeout := func(mode string) time.Duration {
		if mode == "" {
			return hallTimeout
		}
		return a.reserveTimeout(mode)
	}
	return remote.NewAllocator(a.ctx, provider, remote.Options{Spec: spec, Ready: a.await, Timeout: timeout, Logger: a.log.With("allocator", name)})
}

// configure takes up a configuration's allocators. One that is changed or gone first finishes its requests.
func (a *allocators) configure(specs map[string]remote.Spec) {
	for name, old := range a.byName {
		if old.spec != nil && !reflect.DeepEqual(*old.spec, specs[name]) {
			delete(a.byName, name)
			a.background.Go(old.close)
		}
	}
	for name, spec := range specs {
		if a.byName[name] != nil {
			continue
		}
		client := remote.NewClient(spec.Regions, a.secrets)
		var provider remote.Provider
		if spec.Agones != nil {
			provider = agones.New(*spec.Agones, client)
		} else {
			provider = webhook.New(*spec.Webhook, client, a.secrets)
		}
		adapted := a.adapt(name, provider, spec)
		a.add(name, adapted, func() { adapted.Wait(); client.Close() }).spec = &spec
	}
}

// close follows the end of the context.
func (a *allocators) close() {
	for _, named := range a.byName {
		a.background.Go(named.close)
	}
}

// named finds an allocator. Any name that check did not see, such as none, means the registered servers.
func (a *allocators) named(name string) fleet.Allocator {
	if named := a.byName[name]; named != nil {
		return named
	}
	return a.registered
}

func (n *namedAllocator) HasRoom(need fleet.Need) bool {
	room := n.Allocator.HasRoom(need)
	if !room {
		n.refused[need] = struct{}{}
	}
	return room
}

// tend answers for the awaited servers that have registered, and reports whether an allocator may have room that it refused.
func (a *allocators) tend() (gotRoom bool) {
	for server := range a.awaited {
		if ready, err := readiness(a.live(server.id), server.Request); ready || err != nil {
			server.ready <- err
			delete(a.awaited, server)
		}
	}
	forget := time.Since(a.forgot) > forgetRefusals
	if forget {
		a.forgot = time.Now()
	}
	for _, named := range a.byName {
		for need := range named.refused {
			if forget || named.Allocator.HasRoom(need) {
				gotRoom = true
				delete(named.refused, need)
			}
		}
	}
	return gotRoom
}

// await is the only method that other goroutines call.
func (a *allocators) await(ctx context.Context, req remote.Request, id string) error {
	server := &awaitedServer{Request: req, id: id, ready: make(chan error, 1)}
	a.post(func() { a.awaited[server] = struct{}{} })
	select {
	case err := <-server.ready:
		return err
	case <-ctx.Done():
		a.post(func() { delete(a.awaited, server) })
		return errors.New("no agent with that id registered an address and a free slot in time")
	}
}

// readiness reports whether a server can take a request now, or an error if it never will.
func readiness(server *storev1.Server, req remote.Request) (bool, error) {
	role := wirev1.Role_ROLE_ARENA
	if req.Hall() {
		role = wirev1.Role_ROLE_HALL
	}
	switch {
	case server == nil || server.GoneAt != 0:
		return false, nil
	case lifecycle.Holds(server, req.Match):
		return true, nil // another coordinator has put the match there
	case server.Draining:
		return false, errors.New("it is draining")
	case !lifecycle.Open(server):
		return false, nil
	case server.Role != role:
		return false, fmt.Errorf("it registered as %s, not %s", server.Role, role)
	case server.Region != req.Region:
		return false, fmt.Errorf("it is in region %q, not %q", server.Region, req.Region)
	case req.Hall():
		return true, nil
	case req.Build != "" && server.Build != req.Build:
		return false, fmt.Errorf("it runs build %q, not %q", server.Build, req.Build)
	case len(server.Modes) > 0 && !slices.Contains(server.Modes, req.Mode):
		return false, fmt.Errorf("it does not host mode %q", req.Mode)
	}
	return len(server.Holds) < int(server.Capacity), nil
}

// wantHall asks the named allocator for a transit hall, unless the region is getting one. The move
// that found no room is tried again by its server, and finds the hall once that has registered.
func (a *allocators) wantHall(name, region string) {
	named, need := a.byName[name], fleet.Need{Region: region}
	if named == nil || time.Now().Before(a.nextHall[region]) || !named.Allocator.HasRoom(need) {
		return
	}
	maps.DeleteFunc(a.nextHall, func(_ string, next time.Time) bool { return time.Now().After(next) })
	a.nextHall[region] = time.Now().Add(hallTimeout + hallPause)
	id := "hall-" + rand.Text()[:16]
	named.Reserve(id, need, func(server string, err error) {
		a.post(func() {
			a.nextHall[region] = time.Now().Add(hallPause)
			named.Settle(id, server, err == nil)
		})
	})
}
