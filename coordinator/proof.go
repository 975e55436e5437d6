package coordinator

import (
	"errors"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	proofAudience = "muster"
	// maxProofLife keeps a lobby that has seen a proof from using it for a later match.
	maxProofLife = 5 * time.Minute
	// proofLeeway allows for the difference between the login service's clock and this machine's.
	proofLeeway   = time.Minute
	maxProofBytes = 8 << 10
)

// proofClaims say that the studio's login service vouches for a player's wish to rejoin.
type proofClaims struct {
	jwt.RegisteredClaims
	// Lobby, if set, is the only server that may present the proof.
	Lobby string `json:"lobby"`
}

// checkProof keeps a lobby from asking for the seat of a player who is not there. It returns when the proof expires.
func (r *rules) checkProof(req *wirev1.Rejoin, lobby string) (expiry int64, err error) {
	if len(r.rejoinKeys.Keys) == 0 {
		return 0, wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "proof: the configuration has no rejoin_keys")
	}
	if err := wire.CheckText("proof", req.Proof, maxProofBytes); err != nil {
		return 0, err
	}
	var claims proofClaims
	_, err = jwt.ParseWithClaims(req.Proof, &claims, func(*jwt.Token) (any, error) { return r.rejoinKeys, nil },
		jwt.WithValidMethods([]string{"EdDSA", "ES256", "RS256"}), jwt.WithAudience(proofAudience), jwt.WithSubject(req.PlayerId),
		jwt.WithExpirationRequired(), jwt.WithLeeway(proofLeeway))
	switch {
	case err != nil:
	case time.Until(claims.ExpiresAt.Time) > maxProofLife+proofLeeway:
		err = errors.New("it must expire within " + maxProofLife.String())
	case claims.Lobby != "" && claims.Lobby != lobby:
		err = errors.New("it is for another lobby")
	default:
		return claims.ExpiresAt.Unix(), nil
	}
	return 0, wire.Errorf(wirev1.Fault_FAULT_DENIED, "proof: %v", err)
}
