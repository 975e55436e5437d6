package coordinator

import (
	"context"
	"time"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// scanEvery is how often every server's record is read, in case news of it was lost.
const scanEvery = 10 * time.Second

func (c *Coordinator) watchServers(ctx context.Context) {
	scans := make(chan map[string]*storev1.Server)
	defer close(scans)
	c.background.Go(func() { c.endOrphans(ctx, scans) })
	for pause := scanEvery; ctxtime.Sleep(ctx, pause); {
		servers, err := c.scanServers(ctx)
		if pause = scanEvery; err != nil {
			pause = time.Second
			continue
		}
		select {
		case scans <- servers:
		default: // It is still busy with the last.
		}
	}
}

// scanServers reads every server's record and hands them to the loop.
func (c *Coordinator) scanServers(ctx context.Context) (map[string]*storev1.Server, error) {
	ctx, cancel := context.WithTimeout(ctx, scanEvery/2)
	defer cancel()
	began := c.clock.millis()
	ids, found, err := c.readAll(ctx, record.Server, "")
	if err != nil {
		return nil, err
	}
	servers := make(map[string]*storev1.Server, len(found))
	for id, stored := range found {
		servers[id] = new(storev1.Server)
		if err := servers[id].UnmarshalVT(stored.Data); err != nil {
			return nil, err
		}
	}
	c.inbox.post(func() {
		for _, id := range ids {
			if server := servers[id]; server != nil {
				c.committer.Learn(id, server, found[id].Revision)
			}
		}
		for _, id := range c.fleet.Retain(ids, began) {
			c.committer.Evict(id)
		}
		c.loop.scanned = began
	})
	return servers, nil
}

// readAll reads the records of a kind, or one lobby's tickets. One that is listed may be gone when it is read.
func (c *Coordinator) readAll(ctx context.Context, kind record.Kind, lobby string) (ids []string, byID map[string]store.Stored, err error) {
	floor, err := c.store.Records.Fence(ctx)
	if err != nil {
		return nil, nil, err
	}
	if ids, err = c.store.Records.List(ctx, kind, lobby); err != nil {
		return nil, nil, err
	}
	subjects, idOf := make([]string, len(ids)), make(map[string]string, len(ids))
	for i, id := range ids {
		subjects[i] = store.Subject(record.Key{Kind: kind, Lobby: lobby, ID: id})
		idOf[subjects[i]] = id
	}
	found, err := c.store.Records.Read(ctx, subjects, floor)
	byID = make(map[string]store.Stored, len(found))
	for _, stored := range found {
		byID[idOf[stored.Subject]] = stored
	}
	return ids, byID, err
}
