package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/mustermm/muster/internal/agent/teleport"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Server is the public methods that both agents have. They embed it. It is safe for concurrent use.
type Server struct{ core *Core }

// Public needs no mutex.
func (c *Core) Public() Server { return Server{c} }

// Run registers the server, trying through any outage, and works until the server has closed. Then it takes
// the server out of the fleet and returns nil. The end of ctx is a SIGTERM: it starts a close with the grace
// for its deadline, and the agent's methods keep working until Run returns. Run returns an error if the
// registration is refused, or if another agent takes over the server's id.
func (s Server) Run(ctx context.Context) error { return s.core.run(ctx) }

// Stop makes Run take the server out of the fleet and return now, whatever is under way. It moves nobody.
func (s Server) Stop() { s.core.haltOnce.Do(func() { close(s.core.halted) }) }

// Ready is closed once the server is registered and the work of any earlier run has been taken up.
func (s Server) Ready() <-chan struct{} { return s.core.ready }

// Check is for a readiness probe. It is nil while the server is registered and a coordinator has answered lately.
func (s Server) Check() error { return s.core.check() }

// Register changes what the options say about this server.
func (s Server) Register(ctx context.Context, req *musterv1.RegisterRequest) (*musterv1.RegisterResponse, error) {
	c := s.core
	_, err := Method[*musterv1.RegisterRequest, struct{}]{
		Check: c.checkRegister,
		Start: func(req *musterv1.RegisterRequest, reply *Reply[struct{}]) {
			c.session.proposals = append(c.session.proposals, proposal{req, reply})
		},
	}.One(ctx, c, cmp.Or(req.CloneVT(), &musterv1.RegisterRequest{}))
	if err != nil {
		return nil, err
	}
	return &musterv1.RegisterResponse{ServerId: c.config.ID}, nil
}

// checkRegister needs no mutex.
func (c *Core) checkRegister(req *musterv1.RegisterRequest) error {
	switch arena := c.config.Role == wirev1.Role_ROLE_ARENA; {
	case arena && req.Capacity != nil:
		return wire.Invalid("capacity", "is for a lobby or a hall; an arena's room is its slots")
	case !arena && req.Slots != nil:
		return wire.Invalid("slots", "is for an arena; this server's room is its capacity")
	case !arena && len(req.Modes) > 0:
		return wire.Invalid("modes", "is for an arena; this server hosts no matches")
	}
	return wire.CheckRegister(changed(&wirev1.Register{Role: c.config.Role}, req))
}

// ReportPresence says who has joined or left. A player in both lists left and then came back.
func (s Server) ReportPresence(
	_ context.Context, req *musterv1.ReportPresenceRequest,
) (*musterv1.ReportPresenceResponse, error) {
	if err := checkPresence(req); err != nil {
		return nil, httpapi.Error(err)
	}
	c := s.core
	c.lock()
	defer c.unlock()
	c.gameAlive()
	if c.stopErr != nil {
		return nil, httpapi.Error(c.stopErr)
	}
	if !req.GetComplete() && c.Presence.Population()+len(req.GetJoined()) > wire.MaxCapacity && len(req.GetJoined()) > 0 {
		return nil, httpapi.Error(wire.Invalid("joined", "would put more than %d players on this server", wire.MaxCapacity))
	}
	c.playersLeft(req.GetLeft())
	c.playersJoining(req.GetJoined())
	if req.GetComplete() {
		c.playersLeft(c.Presence.Replace(req.GetJoined()))
	} else {
		for _, player := range req.GetJoined() {
			c.Presence.Join(player)
		}
	}
	for _, party := range req.GetParties() {
		c.Presence.Group(party.GetPlayerIds())
	}
	return &musterv1.ReportPresenceResponse{Population: int32(c.Presence.Population())}, nil
}

func (c *Core) playersLeft(players []string) {
	for _, player := range players {
		c.Tracker.Left(c.Now, player)
		c.Presence.Leave(player)
		c.ForgetMigrant(player)
	}
}

func checkPresence(req *musterv1.ReportPresenceRequest) error {
	for i, party := range req.GetParties() {
		if err := checkPlayers(fmt.Sprintf("parties[%d].playerIds", i), party.GetPlayerIds(), wire.MaxMatchPlayers); err != nil {
			return err
		}
	}
	return cmp.Or(checkPlayers("joined", req.GetJoined(), wire.MaxCapacity), checkPlayers("left", req.GetLeft(), wire.MaxCapacity))
}

func checkPlayers(field string, players []string, most int) error {
	if len(players) > most {
		return wire.Invalid(field, "has %d players; the limit is %d", len(players), most)
	}
	for i, player := range players {
		if wire.CheckID(field, player) != nil {
			return wire.CheckID(fmt.Sprintf("%s[%d]", field, i), player)
		}
	}
	return nil
}

// ReportTeleport says how an order went. A report that comes too late to matter is accepted and changes nothing.
func (s Server) ReportTeleport(
	_ context.Context, req *musterv1.ReportTeleportRequest,
) (*musterv1.ReportTeleportResponse, error) {
	err := cmp.Or(wire.CheckID("orderId", req.GetOrderId()), checkPlayers("playerIds", req.GetPlayerIds(), teleport.GroupSize))
	if _, known := musterv1.TeleportResult_name[int32(req.GetResult())]; !known || req.GetResult() == 0 {
		err = cmp.Or(err, wire.Invalid("result", "must say how the teleport went, such as TELEPORT_RESULT_FAILED"))
	}
	if err != nil {
		return nil, httpapi.Error(err)
	}
	c := s.core
	c.lock()
	defer c.unlock()
	c.gameAlive()
	if c.stopErr != nil {
		return nil, httpapi.Error(c.stopErr)
	}
	c.Tracker.Report(c.Now, req.OrderId, req.PlayerIds, req.Result)
	return &musterv1.ReportTeleportResponse{}, nil
}
