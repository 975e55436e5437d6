package agent

import (
	"github.com/mustermm/muster/internal/agent/link"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// recoveryWindow bounds the looks that a game's own call has to wait behind after a restart.
const recoveryWindow = 500

// RecoverTickets calls look for each ticket that the store has for this server, and done once each has called back.
func (c *Core) RecoverTickets(look func(id string, looked func()), done func()) {
	c.recoverAfter("", look, done)
}

func (c *Core) recoverAfter(after string, look func(string, func()), done func()) {
	c.Link.Submit(&link.Op{Policy: link.Owed, Done: func(answer link.Answer) {
		page := answer.Result.GetTicketIds()
		if len(page) == 0 {
			if answer.Err != nil {
				c.Log.Error("could not list the tickets of an earlier run", "error", answer.Err)
			}
			done()
			return
		}
		begun, open := min(recoveryWindow, len(page)), len(page)
		var looked func()
		looked = func() {
			if open--; begun < len(page) {
				begun++
				look(page[begun-1], looked)
			} else if open == 0 {
				c.recoverAfter(page[len(page)-1], look, done)
			}
		}
		for _, id := range page[:begun] {
			look(id, looked)
		}
	}}, &wirev1.Op{Kind: &wirev1.Op_ListTickets{ListTickets: &wirev1.ListTickets{After: after}}})
}
