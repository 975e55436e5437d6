package agent_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/golang-jwt/jwt/v5"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// login is a studio's login service.
type login struct{ key ed25519.PrivateKey }

func newLogin() login {
	_, key, _ := ed25519.GenerateKey(nil)
	return login{key}
}

func (s login) config() string {
	public := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(s.key.Public()))})
	return fmt.Sprintf("rejoin_keys: [%q]\n%s", public, modes)
}

func (s login) proof(player string) string {
	claims := jwt.MapClaims{"sub": player, "aud": "muster", "exp": time.Now().Add(time.Minute).Unix()}
	return must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(s.key))
}

func (l lobby) rejoin(player, proof string) (string, error) {
	reply, err := l.agent.Rejoin(l.t.Context(), &musterv1.RejoinRequest{PlayerId: player, Proof: proof})
	return reply.GetMatchId(), err
}

func TestAnyLobbySendsAPlayerWithProofBackToTheirMatch(t *testing.T) {
	studio := newLogin()
	bothWaysWith(t, studio.config(), func(t *testing.T, f *fleet) {
		_, a, match := playing(f)
		time.Sleep(20 * time.Minute)
		a.leave("ana")
		other := f.fresh()
		for _, proof := range []string{newLogin().proof("ana"), studio.proof("ben"), "text"} {
			_, err := other.rejoin("ana", proof)
			wantCode(t, err, connect.CodePermissionDenied, "proof")
		}
		_, err := other.rejoin("stranger", studio.proof("stranger"))
		wantCode(t, err, connect.CodeNotFound, "no seat")
		other.hears(time.Second)

		if got := must(other.rejoin("ana", studio.proof("ana"))); got != match {
			t.Fatal(got)
		}
		first := other.order("ana")
		other.report(first, tpFull)
		next(other.game, (*musterv1.Event).GetMoveFailed)
		time.Sleep(time.Second)
		must(other.rejoin("ana", studio.proof("ana")))
		_, err = a.tryAdmit(first)
		wantCode(t, err, connect.CodePermissionDenied, "")
		if admitted := other.send(a.game, "ana"); admitted.MatchId != match || !admitted.Reconnected || first.MatchId != match {
			t.Fatal(admitted)
		}

		time.Sleep(time.Minute)
		a.end(match)
		_, err = other.rejoin("ana", studio.proof("ana"))
		wantCode(t, err, connect.CodeNotFound, "no seat")
		if population := other.leave(); population != 0 {
			t.Fatal(population)
		}
	})
}

func TestARepeatedOrDelayedRejoinLeavesTheNewestCodeGood(t *testing.T) {
	studio := newLogin()
	withModes(t, studio.config(), func(t *testing.T, f *fleet) {
		l, a, _ := playing(f)
		older := studio.proof("ana")
		time.Sleep(time.Second)
		newer, other := studio.proof("ana"), f.fresh()
		must(other.rejoin("ana", newer))
		back := other.order("ana")
		must(l.rejoin("ana", newer))
		must(l.rejoin("ana", older))
		if admitted := a.admit(back); !admitted.Reconnected {
			t.Fatal(admitted)
		}
	})
}

func TestAPlayerWhosePartnerNeverCameCanRejoin(t *testing.T) {
	studio := newLogin()
	withModes(t, studio.config(), func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana+ben", "cho+dee")
		match := l.send(a.game, "ana", "cho", "dee").MatchId
		l.report(l.order("ben"), tpHopeless)
		l.told("ana+ben", failed, musterv1.Reason_REASON_PARTY_SPLIT)
		a.start(match)
		time.Sleep(20 * time.Minute)
		if got := must(l.rejoin("ana", studio.proof("ana"))); got != match {
			t.Fatal(got)
		}
		_, err := l.rejoin("ben", studio.proof("ben"))
		wantCode(t, err, connect.CodeNotFound, "no seat")
	})
}
