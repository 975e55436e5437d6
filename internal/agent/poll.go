package agent

import (
	"context"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent/feed"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	defaultWait = 20 * time.Second
	maxWait     = time.Minute
)

// Emit adds an event to the feed. The event must not change afterwards.
func (c *Core) Emit(event *musterv1.Event) { c.add(feed.Entry{Event: event}) }

func (c *Core) add(entry feed.Entry) {
	c.feed.Add(entry)
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

type feedSource struct{ c *Core }

func (s feedSource) Give(orderID string) *musterv1.Teleport {
	return s.c.Tracker.Give(s.c.Now, orderID)
}

func (s feedSource) Outstanding() (entries []feed.Entry) {
	c := s.c
	for _, event := range slices.Concat(c.closingEvents(), c.restartEvents(), c.role.Outstanding(), c.lockEvents()) {
		entries = append(entries, feed.Entry{Event: event})
	}
	for _, id := range c.Tracker.Orders() {
		entries = append(entries, feed.Entry{OrderID: id})
	}
	return entries
}

// Poll waits for events, and is the game's heartbeat. The events are shared, so do not change them.
func (s Server) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	cursor, err := feed.ParseCursor(req.GetCursor())
	if err != nil {
		return nil, httpapi.Error(err)
	}
	wait := defaultWait
	if req != nil && req.WaitSeconds != nil {
		asked := *req.WaitSeconds
		if !(asked >= 0 && asked <= maxWait.Seconds()) {
			return nil, httpapi.Error(wire.Invalid("waitSeconds", "must be between 0 and %g, not %g", maxWait.Seconds(), asked))
		}
		wait = seconds(asked)
	}
	page, err := s.core.poll(ctx, cursor, wait)
	if err != nil {
		return nil, httpapi.Error(err)
	}
	return &musterv1.PollResponse{Cursor: page.Next.String(), Events: page.Events, Resumed: page.Resumed}, nil
}

// poll needs no mutex.
func (c *Core) poll(ctx context.Context, cursor feed.Cursor, wait time.Duration) (feed.Page, error) {
	c.lock()
	c.gameAlive()
	c.session.polls++
	c.session.polled = true
	defer func() {
		c.session.polls--
		if c.session.polledAt = c.Now; ctx.Err() != nil {
			c.session.polledAt = time.Time{}
		}
		c.gameAlive()
		c.unlock()
	}()

	var timeout <-chan time.Time
	for resumed := false; ; {
		// An order counts as given once it is read, so read nothing for a game that has hung up.
		if err := ctx.Err(); err != nil {
			return feed.Page{}, err
		}
		if c.stopErr != nil {
			return feed.Page{}, c.stopErr
		}
		page := c.feed.Read(cursor)
		// A game whose cursor is stale must hear so at once, to resend its roster. One that is starting knows.
		stale := page.Resumed && cursor != feed.Cursor{}
		resumed = resumed || page.Resumed
		if len(page.Events) > 0 || stale || wait == 0 {
			page.Resumed = resumed
			c.delivered(page.Events)
			return page, nil
		}
		cursor = page.Next
		if timeout == nil {
			timer := time.NewTimer(wait)
			defer timer.Stop()
			timeout = timer.C
		}
		if c.changed == nil {
			c.changed = make(chan struct{})
		}
		changed := c.changed
		c.unlock()
		select {
		case <-changed:
		case <-timeout:
			wait = 0
		case <-ctx.Done():
		case <-c.stopped:
		}
		c.lock()
	}
}
