package coordinator

import (
	"log/slog"
	"sync"
	"testing"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
)

func TestOnlyTheAllocatorsThatChangedAreReplaced(t *testing.T) {
	var background sync.WaitGroup
	defer background.Wait()
	a := newAllocators(t.Context(), sources{}, allocatorHost{registered: fleet.NewRegistry("self"), background: &background, log: slog.Default()})
	hook := func(key string) remote.Spec { return remote.Spec{Webhook: &remote.WebhookSpec{SecretFile: key}} }
	a.configure(map[string]remote.Spec{"same": hook("a"), "changed": hook("a"), "gone": hook("a")})
	same, changed := a.named("same"), a.named("changed")
	a.configure(map[string]remote.Spec{"same": hook("a"), "changed": hook("b")})
	if a.named("same") != same || a.named("changed") == changed || a.named("changed") == a.registered || a.named("gone") != a.registered {
		t.Errorf("the allocators are %v", a.byName)
	}
}
