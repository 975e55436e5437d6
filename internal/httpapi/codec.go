package httpapi

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// message is what every generated type of Muster's offers.
type message interface {
	proto.Message
	MarshalVT() ([]byte, error)
	UnmarshalVT([]byte) error
}

// maxShallowBytes is too small to hold nesting that would exhaust the stack. The generated decoder is the
// faster one, but only the library's own limits depth.
const maxShallowBytes = 256 << 10

// BinaryCodec is protobuf by the generated methods. Go clients can use it too, with connect.WithCodec.
type BinaryCodec struct{}

// Name implements connect.Codec.
func (BinaryCodec) Name() string { return "proto" }

// Marshal implements connect.Codec.
func (BinaryCodec) Marshal(v any) ([]byte, error) {
	if m, ok := v.(message); ok {
		return m.MarshalVT()
	}
	return proto.Marshal(v.(proto.Message)) // Connect's own gRPC status
}

// Unmarshal implements connect.Codec.
func (BinaryCodec) Unmarshal(data []byte, v any) error {
	if m, ok := v.(message); ok && len(data) <= maxShallowBytes {
		return m.UnmarshalVT(data)
	}
	return proto.Unmarshal(data, v.(proto.Message))
}

// strictJSON differs from Connect's codec in that an unknown field is an error, and no body is an empty message.
type strictJSON struct {
	name    string
	replies protojson.MarshalOptions
}

func (c strictJSON) Name() string { return c.name }

func (c strictJSON) Marshal(v any) ([]byte, error) { return c.replies.Marshal(v.(proto.Message)) }

func (strictJSON) Unmarshal(data []byte, v any) error {
	if len(data) == 0 {
		return nil
	}
	if err := protojson.Unmarshal(data, v.(proto.Message)); err != nil {
		return fmt.Errorf("JSON body: %w", err)
	}
	return nil
}
