package feed

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/mustermm/muster/internal/wire"
)

// Cursor is a reader's place. The zero Cursor is the empty one that a game starts with.
type Cursor struct {
	run  uint64 // the feed that issued it
	next uint64 // the number of the next entry
	// While a catch-up takes several replies: which one it is, and how much of it has been read.
	catchUp, read uint64
}

const cursorBytes = 4 * 8

var cursorEncoding = base64.RawURLEncoding.Strict()

// String is the form that games see.
func (c Cursor) String() string {
	raw := make([]byte, 0, cursorBytes)
	for _, field := range [...]uint64{c.run, c.next, c.catchUp, c.read} {
		raw = binary.LittleEndian.AppendUint64(raw, field)
	}
	return cursorEncoding.EncodeToString(raw)
}

// ParseCursor reverses String.
func ParseCursor(text string) (Cursor, error) {
	if text == "" {
		return Cursor{}, nil
	}
	raw, err := cursorEncoding.DecodeString(text)
	if err != nil || len(raw) != cursorBytes {
		return Cursor{}, wire.Invalid("cursor", "did not come from Poll; send the cursor of the last reply, or an empty one")
	}
	field := func(i int) uint64 { return binary.LittleEndian.Uint64(raw[8*i:]) }
	return Cursor{field(0), field(1), field(2), field(3)}, nil
}
