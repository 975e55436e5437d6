package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// MaxConfigBytes is the largest configuration that can be stored.
const MaxConfigBytes = 512 << 10

const configKey = "config"

// ConfigBucket holds the configuration's text. Its revision is its version.
type ConfigBucket struct{ kv jetstream.KeyValue }

// Get returns version zero if there is no configuration yet.
func (c *ConfigBucket) Get(ctx context.Context) (text []byte, version uint64, err error) {
	entry, err := c.kv.Get(ctx, configKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	return entry.Value(), entry.Revision(), nil
}

// Replace stores the version after the given one, or returns ErrConflict.
func (c *ConfigBucket) Replace(ctx context.Context, text []byte, version uint64) (uint64, error) {
	if len(text) > MaxConfigBytes {
		return 0, fmt.Errorf("the configuration is %d bytes; the limit is %d", len(text), MaxConfigBytes)
	}
	version, err := c.kv.Update(ctx, configKey, text, version)
	if errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return 0, ErrConflict
	}
	return version, err
}
