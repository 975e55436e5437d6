package store

import (
	"errors"
	"testing"
)

func TestAnOldServerIsRefused(t *testing.T) {
	for version, refused := range map[string]bool{"2.9.25": true, "2.14.10": true, "2.15.0": false, "2.16.0-dev": false, "3.0.0": false} {
		if err := checkVersion(version); errors.Is(err, ErrUnusable) != refused {
			t.Errorf("version %s: %v", version, err)
		}
	}
}
