package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
)

var (
	eu = fleet.Need{Mode: "duel", Region: "eu"}
	us = fleet.Need{Mode: "duel", Region: "us"}
)

// rig is an Allocator on a fake clock. Its provider takes 100 ms a call, and acts by the match's name.
type rig struct {
	*remote.Allocator
	t    *testing.T
	stop context.CancelFunc

	mu    sync.Mutex
	calls []string
}

func inRig(t *testing.T, spec remote.Spec, test func(t *testing.T, r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		r := &rig{t: t, stop: stop}
		r.Allocator = remote.NewAllocator(ctx, r, remote.Options{
			Spec: spec, Logger: slog.New(slog.DiscardHandler), Timeout: func(string) time.Duration { return time.Minute },
			Ready: func(ctx context.Context, req remote.Request, _ string) error {
				if req.Match == "unready" {
					<-ctx.Done()
				}
				return ctx.Err()
			},
		})
		test(t, r)
		stop()
		r.Wait()
	})
}

func (r *rig) note(call string) {
	time.Sleep(100 * time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, call)
}

func (r *rig) Allocate(ctx context.Context, req remote.Request) (string, error) {
	r.note("allocate " + req.Match)
	switch kind, _, _ := strings.Cut(req.Match, "-"); kind {
	case "full":
		return "", fleet.ErrNoServer
	case "hang":
		<-ctx.Done()
		return "", ctx.Err()
	case "nameless":
		return "", nil
	}
	return "server-" + req.Match, nil
}

func (r *rig) Release(_ context.Context, req remote.Request, server string) error {
	time.Sleep(time.Second)
	r.note(strings.TrimSpace("release " + req.Match + " " + server))
	return nil
}

// saw checks every call so far, once all that are coming have come.
func (r *rig) saw(want ...string) {
	r.t.Helper()
	time.Sleep(10 * time.Second)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.calls, want) {
		r.t.Fatalf("the provider saw %q, want %q", r.calls, want)
	}
}

type answer struct {
	server string
	err    error
}

func (r *rig) reserve(match string, need fleet.Need) <-chan answer {
	answers := make(chan answer, 1)
	r.Reserve(match, need, func(server string, err error) { answers <- answer{server, err} })
	return answers
}

func (r *rig) refused(answers <-chan answer) {
	r.t.Helper()
	if got := <-answers; got.server != "" || !errors.Is(got.err, fleet.ErrNoServer) {
		r.t.Fatalf("got %v, want no server", got)
	}
}

func TestAMatchHasOneRequestHoweverOftenItIsReserved(t *testing.T) {
	inRig(t, remote.Spec{}, func(t *testing.T, r *rig) {
		first, second := r.reserve("m", eu), r.reserve("m", eu)
		for _, got := range []answer{<-first, <-second, <-r.reserve("m", eu)} {
			if got != (answer{server: "server-m"}) {
				t.Fatalf("got %v", got)
			}
		}
		for _, taken := range []bool{false, true, false} {
			r.Settle("m", "server-m", taken)
		}
		r.saw("allocate m")
	})
}

func TestAReleaseEndsBeforeTheMatchAllocatesAgain(t *testing.T) {
	inRig(t, remote.Spec{}, func(_ *testing.T, r *rig) {
		r.Settle("m", (<-r.reserve("m", eu)).server, false)
		r.Settle("m", (<-r.reserve("m", eu)).server, true)
		r.saw("allocate m", "release m server-m", "allocate m")
	})
}

func TestAServerThatIsNeverReadyIsReleasedOnlyOnceTheMatchIsOver(t *testing.T) {
	for taken, want := range map[bool][]string{false: {"allocate unready", "release unready server-unready"}, true: {"allocate unready"}} {
		inRig(t, remote.Spec{}, func(t *testing.T, r *rig) {
			began := time.Now()
			r.refused(r.reserve("unready", eu))
			if waited := time.Since(began); waited != time.Minute || r.HasRoom(eu) {
				t.Errorf("waited %s; room: %v", waited, r.HasRoom(eu))
			}
			r.saw("allocate unready")
			r.Settle("unready", "", taken)
			r.saw(want...)
		})
	}
}

func TestAnUnknownOutcomeIsRetriedAndThenReleased(t *testing.T) {
	for _, match := range []string{"hang", "nameless"} {
		inRig(t, remote.Spec{}, func(_ *testing.T, r *rig) {
			r.refused(r.reserve(match, eu))
			r.Settle(match, "", false)
			r.saw("allocate "+match, "allocate "+match, "allocate "+match, "release "+match)
		})
	}
}

func TestRetriesEndWithTheReserveTimeout(t *testing.T) {
	inRig(t, remote.Spec{RequestTimeout: 25 * time.Second, Attempts: 10}, func(t *testing.T, r *rig) {
		began := time.Now()
		r.refused(r.reserve("hang", eu))
		if waited := time.Since(began); waited != time.Minute {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestAFullRegionRestsLongerEachTimeAndIsProbedByOneMatch(t *testing.T) {
	inRig(t, remote.Spec{}, func(t *testing.T, r *rig) {
		for _, seconds := range []time.Duration{1, 2, 4, 8, 8} {
			// Two that fail together count once.
			first, second := r.reserve("full-1", eu), r.reserve("full-2", eu)
			if seconds > 1 && r.HasRoom(eu) {
				t.Fatal("there is room while a probe is out")
			}
			r.refused(first)
			r.refused(second)
			r.Settle("full-1", "", false)
			r.Settle("full-2", "", false)
			time.Sleep(seconds*time.Second - time.Millisecond)
			if r.HasRoom(eu) || !r.HasRoom(us) {
				t.Fatalf("during a rest of %d s: eu %v, us %v", seconds, r.HasRoom(eu), r.HasRoom(us))
			}
			if time.Sleep(time.Millisecond); !r.HasRoom(eu) {
				t.Fatalf("still no room after %d s", seconds)
			}
		}
		<-r.reserve("m", eu)
		if r.reserve("n", eu); !r.HasRoom(eu) {
			t.Error("a region that gave a server still takes one match at a time")
		}
		time.Sleep(10 * time.Second)
		r.mu.Lock()
		defer r.mu.Unlock()
		if slices.ContainsFunc(r.calls, func(call string) bool { return strings.HasPrefix(call, "release") }) {
			t.Errorf("released what was never allocated: %q", r.calls)
		}
	})
}

func TestThereIsNoRoomAtTheBoundOrWithoutAnEndpoint(t *testing.T) {
	inRig(t, remote.Spec{Concurrency: 2, Regions: map[string]remote.Endpoint{"eu": {}}}, func(t *testing.T, r *rig) {
		r.refused(r.reserve("far", us))
		<-r.reserve("a", eu)
		if !r.HasRoom(eu) || r.HasRoom(us) {
			t.Fatalf("eu %v, us %v", r.HasRoom(eu), r.HasRoom(us))
		}
		if <-r.reserve("b", eu); r.HasRoom(eu) {
			t.Fatal("there is room at the bound")
		}
		r.refused(r.reserve("c", eu))
		r.Settle("c", "", false)
		r.Settle("a", "server-a", true)
		if r.saw("allocate a", "allocate b"); !r.HasRoom(eu) {
			t.Error("a settled match keeps its place")
		}
	})
}

func TestAStoppingCoordinatorLeavesItsServersToTheNext(t *testing.T) {
	inRig(t, remote.Spec{}, func(_ *testing.T, r *rig) {
		answers := r.reserve("unready", eu)
		r.saw("allocate unready")
		r.stop()
		r.refused(answers)
		r.Wait()
		r.saw("allocate unready")
	})
}
