package agent

import (
	"context"
	"time"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// restart is the latest announcement, whether the game or an operator made it.
type restart struct {
	announcement *musterv1.Announcement // nil if there is none
	at           time.Time

	seen       bool  // a view of the server has come
	operatorID int64 // in the newest
}

// Announce plans a restart in place of any earlier plan, or withdraws the plan.
func (s Server) Announce(ctx context.Context, req *musterv1.AnnounceRequest) (*musterv1.AnnounceResponse, error) {
	return Acknowledge[musterv1.AnnounceResponse](Method[*musterv1.Announcement, struct{}]{
		Check: wire.CheckAnnouncement,
		Start: func(announcement *musterv1.Announcement, reply *Reply[struct{}]) {
			s.core.announce(announcement)
			reply.Set(struct{}{}, nil)
		},
	}.One(ctx, s.core, req.GetAnnouncement().CloneVT()))
}

func (c *Core) sawAnnouncement(server *wirev1.ServerView) {
	r := &c.restart
	// What was withdrawn before this run does not withdraw what its game has announced.
	if server.AnnouncementId > r.operatorID && (r.seen || server.Announcement != nil) {
		c.announce(server.Announcement)
	}
	r.seen, r.operatorID = true, max(r.operatorID, server.AnnouncementId)
}

func (c *Core) announce(announcement *musterv1.Announcement) {
	r := &c.restart
	had := r.announcement != nil
	r.announcement, r.at = announcement, c.Now.Add(seconds(announcement.GetInSeconds()))
	if announcement != nil {
		c.Emit(c.restartEvents()[0])
		c.tickRestart()
	} else if had {
		c.Emit(&musterv1.Event{Kind: &musterv1.Event_AnnouncementWithdrawn{AnnouncementWithdrawn: &musterv1.AnnouncementWithdrawn{}}})
	}
}

func (c *Core) restartEvents() []*musterv1.Event {
	announcement := c.restart.announcement.CloneVT()
	if announcement == nil {
		return nil
	}
	announcement.InSeconds = c.SecondsUntil(c.restart.at)
	return []*musterv1.Event{{Kind: &musterv1.Event_Announcement{Announcement: announcement}}}
}

func (c *Core) tickRestart() {
	options := c.config.Shutdown
	if c.restart.announcement != nil && options.LeadTime > 0 && !options.Disabled && !c.Draining() &&
		c.reached(c.restart.at.Add(-options.LeadTime)) {
		c.Log.Info("migrating ahead of an announced restart", "players", c.Presence.Population())
		c.drain()
	}
}
