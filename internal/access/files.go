package access

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/nats-io/nkeys"
)

// key is a key pair, which a file holds as its seed.
type key struct{ nkeys.KeyPair }

func newKey(kind nkeys.PrefixByte) key {
	pair, _ := nkeys.CreatePair(kind) // The kind is a constant, and crypto/rand does not fail.
	return key{pair}
}

func (k key) public() string {
	public, _ := k.PublicKey() // The seed was checked when the pair was made.
	return public
}

func (k key) MarshalText() ([]byte, error) { return k.Seed() }

func (k *key) UnmarshalText(seed []byte) (err error) {
	k.KeyPair, err = nkeys.FromSeed(seed)
	return err
}

func createExclusive(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and is never overwritten", path)
	}
	return file, err
}

func fill(file *os.File, data []byte) error {
	_, err := file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}

// create writes a new file that only its owner can read.
func create(path string, data []byte) error {
	file, err := createExclusive(path)
	if err != nil {
		return err
	}
	if err := fill(file, data); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func createJSON(path string, value any) error { return create(path, marshal(value)) }

func marshal(value any) []byte {
	data, _ := json.MarshalIndent(value, "", "  ") // These values are only strings and keys.
	return append(data, '\n')
}

// readJSON leaves out the parser's message, which can quote a secret.
func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if json.Unmarshal(data, value) != nil {
		return notOurs(path)
	}
	return nil
}

func notOurs(path string) error {
	return fmt.Errorf("%s is damaged, or is the wrong kind of file", path)
}
