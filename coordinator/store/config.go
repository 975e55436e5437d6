package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go/jetstream"
)

// MaxConfigBytes is the largest configuration that can be stored.
const MaxConfigBytes = 512 << 10

const (
	configKey = "config"
	// startKey is in the stream's metadata, where it takes up no version.
	startKey = "muster.started_with"
)

// ConfigBucket holds the configuration's text. Its revision is its version.
type ConfigBucket struct {
	kv       jetstream.KeyValue
	js       jetstream.JetStream
	settings jetstream.StreamConfig // as they were when it was opened
}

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

// StartedWith reports whether this text was the last to be given to SetStartedWith before the store was opened.
func (c *ConfigBucket) StartedWith(text []byte) bool {
	return c.settings.Metadata[startKey] == digest(text)
}

// SetStartedWith notes the text that a coordinator was started with, whatever is applied later.
func (c *ConfigBucket) SetStartedWith(ctx context.Context, text []byte) error {
	settings := c.settings
	settings.Metadata = maps.Clone(settings.Metadata)
	settings.Metadata[startKey] = digest(text)
	_, err := c.js.UpdateStream(ctx, settings)
	return err
}

func digest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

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
