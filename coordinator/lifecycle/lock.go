package lifecycle

import (
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// lockRequestLife outlasts a joining server's wait for a lock.
	lockRequestLife = 20 * time.Second
	// maxLockRequests bounds a server's record. Further requests are made when their servers ask again.
	maxLockRequests = 2 * wire.MaxMatchPlayers
)

// Lock takes, renews or releases a player's session lock for one run of a server's agent.
func (s *Step) Lock(server string, instance uint64, req *wirev1.Lock) *wirev1.LockView {
	key := record.LockKey(req.PlayerId)
	lock := record.Get[*storev1.Lock](s.Tx, key)
	own := lock.GetServer() == server && lock.GetInstance() == instance
	switch {
	case (req.Fence != 0 || req.Release) && (!own || lock.Fence != req.Fence):
		return &wirev1.LockView{}
	case req.Release:
		s.Tx.Edit(key).(*storev1.Lock).Server = ""
		s.answerLockRequests(server, req.PlayerId)
		return &wirev1.LockView{}
	case !own && s.held(lock):
		s.Tx.Confirm(key)
		s.requestLock(lock.Server, server, req.PlayerId)
		return &wirev1.LockView{}
	}
	lock = s.Tx.Edit(key).(*storev1.Lock)
	if !own {
		// Starting from the time keeps the numbers rising after the record has been forgotten.
		lock.Server, lock.Instance, lock.Fence = server, instance, max(lock.Fence+1, s.Now)
	}
	return &wirev1.LockView{Held: true, Fence: lock.Fence}
}

// held reports whether the run of the agent that took a lock is still there.
func (s *Step) held(lock *storev1.Lock) bool {
	if lock.GetServer() == "" || s.gone(lock.Server) {
		return false
	}
	s.Tx.Confirm(record.ServerKey(lock.Server))
	return s.server(lock.Server).Instance == lock.Instance
}

// requestLock notes the request in the holder's record, where it finds it even without the hint.
func (s *Step) requestLock(holder, asker, player string) {
	current, asked := 0, false
	for _, request := range s.server(holder).LockRequests {
		if request.Until > s.Now {
			current, asked = current+1, asked || request.Player == player && request.Server == asker
		}
	}
	if asked || current >= maxLockRequests {
		return
	}
	server := s.editServer(holder)
	server.LockRequests = slices.DeleteFunc(server.LockRequests, func(request *storev1.LockRequest) bool { return request.Until <= s.Now })
	server.LockRequests = append(server.LockRequests, &storev1.LockRequest{Player: player, Server: asker, Until: s.after(lockRequestLife)})
	s.hintServer(holder)
}

func (s *Step) answerLockRequests(holder, player string) {
	forPlayer := func(request *storev1.LockRequest) bool { return request.Player == player }
	if !slices.ContainsFunc(s.server(holder).GetLockRequests(), forPlayer) {
		return
	}
	server := s.editServer(holder)
	for _, request := range server.LockRequests {
		if forPlayer(request) {
			s.hintServer(request.Server)
		}
	}
	server.LockRequests = slices.DeleteFunc(server.LockRequests, forPlayer)
}
