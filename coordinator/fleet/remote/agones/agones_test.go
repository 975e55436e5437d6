package agones_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/fleet/remote/agones"
	"github.com/mustermm/muster/coordinator/fleet/remote/remotetest"
)

func forBothAPIs(t *testing.T, test func(t *testing.T, host *remotetest.Host, provider func() *agones.Provider)) {
	for _, api := range []string{remote.KubernetesAPI, remote.AllocatorService} {
		t.Run(api, func(t *testing.T) {
			dir := t.TempDir()
			host := remotetest.New(t, api, dir)
			test(t, host, func() *agones.Provider {
				return agones.New(*host.Spec.Agones, remote.NewClient(host.Spec.Regions, remote.Secrets(dir)))
			})
		})
	}
}

func request(match, build string) remote.Request {
	return remote.Request{Match: match, Need: fleet.Need{Mode: "duel", Region: "default", Build: build}}
}

func TestAMatchKeepsItsServerUntilItIsReleased(t *testing.T) {
	forBothAPIs(t, func(t *testing.T, host *remotetest.Host, provider func() *agones.Provider) {
		host.Add("a", nil)
		host.Add("b", nil)
		for _, want := range []string{"a", "b"} {
			for range 2 {
				if got, err := provider().Allocate(t.Context(), request("M", "")); got != want {
					t.Fatalf("got %q, %v; want %s", got, err, want)
				}
			}
			// The second finds nothing to release, and must not take a free server instead.
			for range 2 {
				if err := provider().Release(t.Context(), request("M", ""), ""); err != nil || host.Held() != nil {
					t.Fatalf("%v; still held: %v", err, host.Held())
				}
			}
		}
	})
}

func TestContentionIsRetriedAndAFullFleetIsNot(t *testing.T) {
	forBothAPIs(t, func(t *testing.T, host *remotetest.Host, provider func() *agones.Provider) {
		host.Break(remotetest.Contend, 1)
		for _, full := range []bool{false, true} {
			if _, err := provider().Allocate(t.Context(), request("M", "")); err == nil || errors.Is(err, fleet.ErrNoServer) != full {
				t.Errorf("full %v: got %v", full, err)
			}
		}
	})
}

func TestSelectorsAreTriedInOrderWithTheModeAndBuild(t *testing.T) {
	forBothAPIs(t, func(t *testing.T, host *remotetest.Host, provider func() *agones.Provider) {
		spec := host.Spec.Agones
		spec.ModeLabel, spec.BuildLabel = "mode", "build"
		spec.Selectors = slices.Insert(spec.Selectors, 0, map[string]string{"agones.dev/fleet": "canary"})
		host.Add("other-mode", map[string]string{"mode": "race", "build": "2"})
		host.Add("old", map[string]string{"mode": "duel", "build": "1"})
		host.Add("new", map[string]string{"mode": "duel", "build": "2"})
		host.Add("canary", map[string]string{"mode": "duel", "build": "2", "agones.dev/fleet": "canary"})
		p := provider()
		for _, c := range []struct{ match, build, want string }{{"A", "2", "canary"}, {"B", "2", "new"}, {"C", "2", ""}, {"D", "", "old"}} {
			if got, err := p.Allocate(t.Context(), request(c.match, c.build)); got != c.want {
				t.Errorf("%v: got %q, %v", c, got, err)
			}
		}
	})
}

func TestBothSidesMustProveWhoTheyAre(t *testing.T) {
	forBothAPIs(t, func(t *testing.T, host *remotetest.Host, provider func() *agones.Provider) {
		host.Add("a", nil)
		good := host.Spec.Regions["default"]
		anonymous, distrustful := remote.Endpoint{URL: good.URL, CAFile: good.CAFile}, good
		distrustful.CAFile = ""
		for _, endpoint := range []remote.Endpoint{anonymous, distrustful} {
			host.Spec.Regions["default"] = endpoint
			if _, err := provider().Allocate(t.Context(), request("M", "")); err == nil || errors.Is(err, fleet.ErrNoServer) {
				t.Errorf("%+v: got %v", endpoint, err)
			}
		}
	})
}
