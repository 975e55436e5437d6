// Package record names what the coordinator stores. It is the seam between the state machine, which
// decides, and the store, which makes the decision stick. It does no I/O.
package record

import (
	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Kind is the first token of a key.
type Kind byte

// The kinds of record.
const (
	Ticket    Kind = 't'
	Player    Kind = 'p'
	Match     Kind = 'm'
	Server    Kind = 's'
	Lock      Kind = 'l'
	InTransit Kind = 'i'
)

// Key names one record. Only a ticket has a Lobby.
type Key struct {
	Kind  Kind
	Lobby string
	ID    string
}

// TicketKey names a ticket. Each lobby has its own ids, so none can name another's ticket.
func TicketKey(lobby, id string) Key { return Key{Kind: Ticket, Lobby: lobby, ID: id} }

// PlayerKey names a player's pointer to their latest ticket.
func PlayerKey(id string) Key { return Key{Kind: Player, ID: id} }

// MatchKey names a match or a move.
func MatchKey(id string) Key { return Key{Kind: Match, ID: id} }

// ServerKey names a server.
func ServerKey(id string) Key { return Key{Kind: Server, ID: id} }

// LockKey names a player's session lock.
func LockKey(player string) Key { return Key{Kind: Lock, ID: player} }

// InTransitKey names a player's admission to a transit hall.
func InTransitKey(player string) Key { return Key{Kind: InTransit, ID: player} }

// Append appends the key as the bucket spells it. With an empty ID that is the prefix of its kind.
func (k Key) Append(dst []byte) []byte {
	dst = append(dst, byte(k.Kind), '.')
	if k.Kind == Ticket {
		dst = append(wire.AppendToken(dst, k.Lobby), '.')
	}
	return wire.AppendToken(dst, k.ID)
}

func (k Key) String() string { return string(k.Append(nil)) }

// Value is the content of a record.
type Value interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVT([]byte) error
	CloneMessageVT() proto.Message
}

// New returns an empty value of the kind.
func (k Kind) New() Value {
	switch k {
	case Ticket:
		return new(storev1.Ticket)
	case Player:
		return new(storev1.Player)
	case Match:
		return new(storev1.Match)
	case Lock:
		return new(storev1.Lock)
	case InTransit:
		return new(storev1.InTransit)
	default:
		return new(storev1.Server)
	}
}

// Reader gives records that must not be changed. An absent one is nil.
type Reader interface {
	Get(Key) Value
}

// Tx is a transaction. It commits only if no record that it writes has changed since it was read.
// A record that it only reads may be a little old, unless it is confirmed.
//
// A transaction can run several times, so it must do nothing but read and write records.
// One that returns an error stores nothing, and is cheapest if it has not written.
type Tx interface {
	Reader
	// Edit returns a record to change in place, and makes an empty one if there is none.
	Edit(Key) Value
	// Confirm asks that the record be as new as the transaction itself.
	Confirm(Key)
	// Log adds to the history, in the same write as the records.
	Log(*musterv1.HistoryEvent)
}

// Get reads a record as its own type.
func Get[V Value](r Reader, key Key) V {
	value, _ := r.Get(key).(V)
	return value
}
