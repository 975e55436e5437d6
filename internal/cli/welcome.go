package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mustermm/muster/internal/config"
)

// welcome says where everything is, and what to try first.
func (c *devCmd) welcome(out io.Writer, cfg *config.Config, natsURL string, admin, lobby, transit *listener) {
	modes := slices.Sorted(maps.Keys(cfg.Modes))
	fmt.Fprintf(out, `
Muster is running.

  lobby-agent    http://%s
  transit-agent  http://%s
  admin          http://%s
  NATS           %s
  data           %s
  modes          %s
`, lobby.addr, transit.addr, admin.addr, natsURL, c.Data, strings.Join(modes, ", "))
	if c.Bots > 0 {
		fmt.Fprintf(out, "  bots           %d, who play only each other\n", c.Bots)
	}

	mode, region, auth := "duel", "", ""
	if cfg.Modes[mode] == nil {
		mode = modes[0]
	}
	if len(cfg.Regions) > 1 {
		region = fmt.Sprintf(`"region":%q,`, devRegion(cfg))
	}
	if c.Token != "" {
		auth = ` -H "Authorization: Bearer $MUSTER_TOKEN"`
	}
	curl := func(l *listener, call, body string) {
		fmt.Fprintf(out, "  curl%s -H 'Content-Type: application/json' %s/muster.v1.%s -d '%s'\n", auth, l.addr, call, body)
	}
	fmt.Fprintln(out, "\nQueue two players:")
	for i, player := range []string{"ana", "ben"} {
		curl(lobby, "LobbyService/Enqueue",
			fmt.Sprintf(`{"ticketId":"t%d","mode":%q,%s"players":[{"id":%q,"rating":1500}]}`, i+1, mode, region, player))
	}
	if check := cfg.Modes[mode].ReadyCheck; check > 0 {
		fmt.Fprintf(out, "Accept within %s, with the matchId of the last reply:\n", check)
		for i := range 2 {
			curl(lobby, "LobbyService/AnswerReadyCheck", fmt.Sprintf(`{"ticketId":"t%d","matchId":"MATCH","accept":true}`, i+1))
		}
	}
	fmt.Fprintln(out, "Get their teleport order, with an access code each:")
	curl(lobby, "LobbyService/Poll", `{"cursor":""}`)
	fmt.Fprintln(out, "Arrive at the arena, with ana's code:")
	curl(transit, "TransitService/Admit", `{"playerId":"ana","accessCode":"CODE"}`)
	fmt.Fprintln(out, "See that the ticket has arrived:")
	curl(lobby, "LobbyService/GetTicket", `{"ticketId":"t1"}`)
	fmt.Fprintln(out)
}
