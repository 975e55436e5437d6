package load

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// proofLife is the longest that Muster accepts, so that a proof outlasts an outage.
const proofLife = 5 * time.Minute

// Login is the studio's login service.
type Login struct{ key ed25519.PrivateKey }

// NewLogin makes one with a key of its own.
func NewLogin() Login {
	_, key, _ := ed25519.GenerateKey(nil) // The system's random source does not fail.
	return Login{key}
}

// Config is the configuration that the cluster must have.
func (l Login) Config() []byte {
	public, _ := x509.MarshalPKIXPublicKey(l.key.Public()) // It fails only on an unknown type of key, as does signing.
	return fmt.Appendf(nil, "rejoin_keys: [%q]\n%s", pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), modes)
}

func (l Login) proof(player string) string {
	claims := jwt.MapClaims{"sub": player, "aud": "muster", "exp": time.Now().Add(proofLife).Unix()}
	proof, _ := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims).SignedString(l.key)
	return proof
}
