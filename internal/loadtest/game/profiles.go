package game

import (
	"sync"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// saveTime is how long a save takes to reach the store. A lock that is handed on too soon overtakes it.
const saveTime = 5 * time.Millisecond

// profiles is a studio's store of player data, of which only the fencing matters here.
type profiles struct {
	mu      sync.Mutex
	highest map[string]int64
}

// use reads or writes a profile, and is refused under a lower fence than the store has seen.
func (p *profiles) use(player string, fence int64) (accepted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.highest[player] = max(p.highest[player], fence)
	return p.highest[player] == fence
}

// load takes a player's lock and reads the profile. Without it the player cannot stay.
func (v *Venue) load(player string) error {
	resp, err := Call(v.ctx, v.api.AcquireSession, &musterv1.AcquireSessionRequest{PlayerId: player})
	if err != nil {
		return err
	}
	t := v.town
	t.Audit.Acquired(player, resp.Fence)
	t.profiles.use(player, resp.Fence)
	t.mu.Lock()
	defer t.mu.Unlock()
	v.sessions[player] = resp.Fence
	return nil
}

// unload saves a profile and gives up the lock: the one with this fence, or with 0 whichever is held.
func (v *Venue) unload(player string, fence int64) {
	t := v.town
	t.mu.Lock()
	held := v.sessions[player]
	if held == 0 || fence != 0 && fence != held {
		t.mu.Unlock()
		return
	}
	delete(v.sessions, player)
	t.mu.Unlock()

	time.Sleep(saveTime)
	t.Audit.Saved(player, held, t.profiles.use(player, held))
	_, err := Call(v.ctx, v.api.ReleaseSession, &musterv1.ReleaseSessionRequest{PlayerId: player, Fence: held})
	v.check("ReleaseSession", err)
}
