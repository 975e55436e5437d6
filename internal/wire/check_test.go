package wire_test

import (
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestABadTicketIsRefusedByField(t *testing.T) {
	attribute := func(value *structpb.Value) func(*musterv1.EnqueueRequest) {
		return func(r *musterv1.EnqueueRequest) { r.Players[1].Attributes = map[string]*structpb.Value{"x": value} }
	}
	list := func(value *structpb.Value) *structpb.Value {
		return structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value}})
	}
	deep := structpb.NewNumberValue(1)
	for range 40 {
		deep = list(deep)
	}
	for _, tc := range []struct {
		field string
		spoil func(*musterv1.EnqueueRequest)
	}{
		{"ticketId", func(r *musterv1.EnqueueRequest) { r.TicketId = "" }},
		{"ticketId", func(r *musterv1.EnqueueRequest) { r.TicketId = strings.Repeat("x", 129) }},
		{"mode", func(r *musterv1.EnqueueRequest) { r.Mode = "\xff" }},
		{"players", func(r *musterv1.EnqueueRequest) { r.Players = nil }},
		{"players[1].id", func(r *musterv1.EnqueueRequest) { r.Players[1] = nil }},
		{"players[1].id", func(r *musterv1.EnqueueRequest) { r.Players[1].Id = "ana" }},
		{"players[0].rating", func(r *musterv1.EnqueueRequest) { r.Players[0].Rating = math.NaN() }},
		{"players[0].rating", func(r *musterv1.EnqueueRequest) { r.Players[0].Rating = math.Inf(-1) }},
		{`latency["eu"]`, func(r *musterv1.EnqueueRequest) { r.Latency = map[string]float64{"eu": -1} }},
		{"players[1].attributes", attribute(structpb.NewStringValue(strings.Repeat("x", 4000)))},
		{"players[1].attributes.x", attribute(nil)},
		{"players[1].attributes.x", attribute(list(structpb.NewNumberValue(math.NaN())))},
		{"players[1].attributes.x", attribute(structpb.NewStringValue("\xff"))},
		{"players[1].attributes.x", attribute(deep)},
	} {
		req := &musterv1.EnqueueRequest{TicketId: "t1", Mode: "duel", Players: []*musterv1.Player{{Id: "ana"}, {Id: "ben"}}}
		if err := wire.CheckEnqueue(req); err != nil {
			t.Fatal(err)
		}
		tc.spoil(req)
		if err := wire.CheckEnqueue(req); wire.FaultOf(err) != wirev1.Fault_FAULT_INVALID || !strings.HasPrefix(err.Error(), tc.field+": ") {
			t.Errorf("for %s: %v", tc.field, err)
		}
	}
}
