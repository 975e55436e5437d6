package agent_test

import (
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const readyModes = `
modes:
  duel: {teams: {count: 2, size: 1}, ready_check: {timeout: 20s, cooldown: 1m}}
  pairs: {teams: {count: 2, size: 2}, ready_check: {timeout: 20s}}
`

// prompt waits until a ticket's ready check shows this many acceptances.
func (l lobby) prompt(id string, accepted int32) *musterv1.ReadyPrompt {
	l.t.Helper()
	return next(l.game, func(event *musterv1.Event) *musterv1.ReadyPrompt {
		if prompt := event.GetReadyCheck(); prompt.GetTicketId() == id && prompt.Accepted == accepted {
			return prompt
		}
		return nil
	})
}

func (l lobby) answer(id, match string, accept bool, players ...string) *musterv1.Ticket {
	return must(l.agent.AnswerReadyCheck(l.t.Context(), &musterv1.AnswerReadyCheckRequest{
		TicketId: id, MatchId: match, PlayerIds: players, Accept: &accept,
	})).Ticket
}

func TestNoServerIsReservedUntilEveryoneHasAccepted(t *testing.T) {
	bothWaysWith(t, readyModes, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana+ben", "cho+dee")
		match := l.prompt("ana+ben", 0).MatchId
		_, err := l.agent.AnswerReadyCheck(t.Context(), &musterv1.AnswerReadyCheckRequest{TicketId: "ana+ben", MatchId: match})
		wantCode(t, err, connect.CodeInvalidArgument, "accept")
		_, err = l.agent.AnswerReadyCheck(t.Context(), &musterv1.AnswerReadyCheckRequest{
			TicketId: "ana+ben", MatchId: match, PlayerIds: []string{"cho"}, Accept: new(true),
		})
		wantCode(t, err, connect.CodeInvalidArgument, "not a player of ticket")
		l.answer("cho+dee", match, true)
		l.answer("ana+ben", match, true, "ana")
		l.prompt("cho+dee", 3)
		a.hears(3 * time.Second)

		l.cursor, l.unread = "", nil
		if prompt := l.prompt("ana+ben", 3); prompt.Players != 4 || prompt.RemainingSeconds > 17 || !slices.Equal(prompt.Unanswered, []string{"ben"}) {
			t.Fatal(prompt)
		}
		l.answer("ana+ben", match, true, "ben")
		if got := l.send(a.game, "ana", "ben", "cho", "dee").MatchId; got != match {
			t.Fatal(got)
		}
	})
}

func TestOnePlayerWhoNeverAcceptsEndsThatTicketAndTheOthersKeepTheirPlace(t *testing.T) {
	bothWaysWith(t, readyModes, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana")
		time.Sleep(30 * time.Second)
		l.enqueue("ben")
		first := l.prompt("ana", 0).MatchId
		l.answer("ana", first, true)
		l.told("ben", failed, musterv1.Reason_REASON_NOT_ACCEPTED)
		if ticket := l.told("ana", queued, musterv1.Reason_REASON_MATCH_DISSOLVED); ticket.WaitSeconds < 30 {
			t.Fatal(ticket)
		}
		again := request("ben")
		again.TicketId = "again"
		_, err := l.agent.Enqueue(t.Context(), again)
		wantCode(t, err, connect.CodeResourceExhausted, "failed a ready check")

		l.enqueue("cho")
		second := l.prompt("ana", 0).MatchId
		if ticket := l.answer("ana", first, false); ticket.MatchId != second {
			t.Fatalf("an answer for an earlier match changed %v", ticket)
		}
		l.answer("ana", second, true)
		l.answer("cho", second, true)
		l.send(a.game, "ana", "cho")
	})
}

func TestADeclineEndsTheWholePartysTicket(t *testing.T) {
	bothWaysWith(t, readyModes, func(_ *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana+ben", "cho+dee")
		l.answer("ana+ben", l.prompt("ana+ben", 0).MatchId, false, "ben")
		l.told("ana+ben", failed, musterv1.Reason_REASON_DECLINED)
		l.told("cho+dee", queued, musterv1.Reason_REASON_MATCH_DISSOLVED)
		a.hears(10 * time.Second)
	})
}

func TestACloseTakesATicketOutOfItsReadyCheck(t *testing.T) {
	bothWaysWith(t, readyModes, func(_ *testing.T, f *fleet) {
		l, _ := f.pair()
		old := f.old()
		old.enqueue("ana")
		l.enqueue("ben")
		old.prompt("ana", 0)
		old.close()
		old.send(l.game, "ana")
		l.told("ben", queued, musterv1.Reason_REASON_MATCH_DISSOLVED)
		l.told("ana", queued, moved)
		l.prompt("ana", 0)
	})
}
