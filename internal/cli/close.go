package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"connectrpc.com/connect"
	"github.com/alecthomas/kong"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// closeCmd is for a Kubernetes preStop hook: a sidecar gets its SIGTERM only once the game has exited, and the
// image has no curl.
type closeCmd struct {
	Lobby struct {
		Agent string `default:"${lobby}" placeholder:"ADDRESS" help:"The agent's --listen."`
	} `cmd:"" help:"Start the soft shutdown of a local lobby-agent."`
	Transit struct {
		Agent string `default:"${transit}" placeholder:"ADDRESS" help:"The agent's --listen."`
	} `cmd:"" help:"Start the soft shutdown of a local transit-agent."`

	Token    string        `placeholder:"TOKEN" help:"The agent's bearer token."`
	Deadline time.Duration `help:"How long the server has left (default: the agent's grace, after an arena's matches have ended)."`
}

func (c *closeCmd) Run(command *kong.Context) error {
	address, procedure := c.Lobby.Agent, musterv1connect.LobbyServiceCloseProcedure
	if command.Selected().Name == "transit" {
		address, procedure = c.Transit.Agent, musterv1connect.TransitServiceCloseProcedure
	}
	request := connect.NewRequest(&musterv1.CloseRequest{})
	if c.Deadline != 0 {
		request.Msg.DeadlineSeconds = new(c.Deadline.Seconds())
	}
	if c.Token != "" {
		request.Header().Set("Authorization", "Bearer "+c.Token)
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	client := connect.NewClient[musterv1.CloseRequest, musterv1.CloseResponse](http.DefaultClient, "http://"+address+procedure)
	if _, err := client.CallUnary(ctx, request); err != nil {
		return fmt.Errorf("close the agent at %s: %w", address, err)
	}
	return nil
}
